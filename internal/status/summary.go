package status

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/jackc/pgx/v5"
)

// summary is what "sherd status" prints of the parts that it reads.
type summary struct {
	Nodes []struct {
		NodeID, NodePort, Shards, Connections, Standbys int
		NodeName, Problem, Version                      string
		MaxConnections                                  int      `json:"max_connections"`
		ArchiveLag                                      *float64 `json:"archive_lag_seconds"`
		BackupProgress                                  *float64 `json:"backup_progress"`
	}
	Sessions []struct {
		State string
		Count int
	}
	LockWaits []struct {
		Waiting   int64  `json:"waiting_gpid"`
		Blocking  int64  `json:"blocking_gpid"`
		Statement string `json:"blocked_statement"`
		NodeID    int
		Seconds   float64
	} `json:"lock_waits"`
	Jobs []struct {
		ID                 int `json:"job_id"`
		State, Description string
		Progress           float64
	}
}

// Summarize prints the nodes, sessions, lock waits and jobs. It then fails if a node is out of reach.
func Summarize(ctx context.Context, conn *pgx.Conn, asJSON bool, out io.Writer) (err error) {
	parts := map[string]json.RawMessage{}
	for _, part := range []string{"nodes", "sessions", "lock_waits", "jobs"} {
		if parts[part], err = Read(ctx, conn, part); err != nil {
			return err
		}
	}
	var s summary
	text, err := json.MarshalIndent(parts, "", "  ")
	if err = cmp.Or(err, json.Unmarshal(text, &s)); err != nil {
		return err
	}
	if asJSON {
		_, err = fmt.Fprintf(out, "%s\n", text)
	} else {
		_, err = io.WriteString(out, s.String())
	}
	for _, n := range s.Nodes {
		if n.Problem != "" {
			err = errors.Join(err, fmt.Errorf("node %d is out of reach: %s", n.NodeID, n.Problem))
		}
	}
	return err
}

func (s summary) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) } // to memory
	line("NODE\tADDRESS\tSTATE\tSHARDS\tCONNECTIONS\tSTANDBYS\tPOSTGRESQL\tARCHIVE")
	for _, n := range s.Nodes {
		archive := "-"
		switch {
		case n.Problem != "":
			line("%d\t%s:%d\tDOWN\t%d\t-\t-\t-\t-", n.NodeID, n.NodeName, n.NodePort, n.Shards)
			continue
		case n.BackupProgress != nil:
			archive = fmt.Sprintf("backup at %.0f%%", 100**n.BackupProgress)
		case n.ArchiveLag != nil:
			archive = fmt.Sprintf("%.0f s behind", *n.ArchiveLag)
		}
		line("%d\t%s:%d\tup\t%d\t%d of %d\t%d\t%s\t%s", n.NodeID, n.NodeName, n.NodePort, n.Shards, n.Connections, n.MaxConnections, n.Standbys, n.Version, archive)
	}
	var states []string
	for _, sessions := range s.Sessions {
		states = append(states, fmt.Sprint(sessions.Count, " ", sessions.State))
	}
	line("\nSessions: %s", strings.Join(states, ", "))
	for _, w := range s.LockWaits {
		line("Lock wait: %d has waited %.1f s for %d on node %d, in %.80q", w.Waiting, w.Seconds, w.Blocking, w.NodeID, w.Statement)
	}
	for _, j := range s.Jobs {
		line("Job %d: %s, %s, %.0f%%", j.ID, j.Description, j.State, 100*j.Progress)
	}
	_ = table.Flush()
	return text.String()
}
