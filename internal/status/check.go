package status

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"sherd/internal/remote"
)

// Problem is what a check has found.
type Problem struct {
	Check   string `json:"check"`
	Object  string `json:"object"`
	Node    int    `json:"nodeid"`
	Problem string `json:"problem"`
}

// Findings are the outcome of Check.
type Findings struct {
	// Checks counts them by kind, one for each table on each node.
	Checks   map[string]int `json:"checks"`
	Problems []Problem      `json:"problems"`
}

// Check reads under one snapshot of all nodes, so that writes and moves can go on.
func Check(ctx context.Context, conn *pgx.Conn) (Findings, error) {
	const attempts = 20 // a move can get in the way of the snapshot
	for attempt := 1; ; attempt++ {
		found, err := check(ctx, conn)
		if !remote.Failed(err, pgerrcode.SerializationFailure) || attempt == attempts {
			return found, err
		}
	}
}

func check(ctx context.Context, conn *pgx.Conn) (Findings, error) {
	found := Findings{map[string]int{}, []Problem{}}
	err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_export_snapshot()"); err != nil {
			return err
		}
		var p Problem
		rows, _ := tx.Query(ctx, `SELECT "check", object, nodeid, coalesce(problem, '') FROM sherd.check_cluster() ORDER BY 1, 2, 3`) // the rows hold the error
		_, err := pgx.ForEachRow(rows, []any{&p.Check, &p.Object, &p.Node, &p.Problem}, func() error {
			if found.Checks[p.Check]++; p.Problem != "" {
				found.Problems = append(found.Problems, p)
			}
			return nil
		})
		return err
	})
	return found, err
}

// Print fails after it has printed problems.
func (f Findings) Print(asJSON bool, out io.Writer) (err error) {
	var text strings.Builder
	for _, p := range f.Problems {
		fmt.Fprintf(&text, "%s on node %d: %s.\n", cmp.Or(p.Object, "The schema"), p.Node, p.Problem)
	}
	if len(f.Problems) == 0 {
		fmt.Fprintf(&text, "Every row is on its owner (%d checks), reference tables are equal (%d), and the %d nodes' schemas agree.\n", f.Checks["placement"], f.Checks["copies"], f.Checks["schema"])
	}
	if asJSON {
		err = json.NewEncoder(out).Encode(f)
	} else {
		_, err = io.WriteString(out, text.String())
	}
	if len(f.Problems) > 0 {
		return fmt.Errorf("the check has found %s", english.Plural(len(f.Problems), "problem", ""))
	}
	return err
}
