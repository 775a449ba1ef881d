package placement

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/shard"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// Ahead is a copy of a range's rows in the target's open transaction, made while they are still being written.
//
// It has the old rows of one snapshot: those whose versions are older than every transaction that was
// then running and may write them. An old row that is there at the end has been there all along, so it need only be
// deleted on the source. One that is gone is deleted from the copy, and Carry takes all others.
type Ahead struct {
	Load
	cargo *Cargo
	// snapshot is a connection to the source that keeps the snapshot, and so the places of its rows.
	snapshot *node.Conn
	target   *catalog.Node
	old      []string // the condition for each table's old rows
	copied   []int64
}

// errMissed is for a writer that has got past the lanes, and for a change to the schema.
var errMissed = pgerr.New(pgerrcode.SerializationFailure, "the rows have changed since they were copied")

// horizonQuery gives the oldest transaction that is running, other than those that have long done so without writing
// the tables. Any of them would keep all later rows out of the copy. If one does write after all, Settle finds too many old rows.
const horizonQuery = `
	SELECT coalesce(min(x), min(pg_snapshot_xmax(s)))::xid FROM pg_current_snapshot() s LEFT JOIN pg_snapshot_xip(s) x ON NOT EXISTS (
		SELECT FROM pg_stat_activity a WHERE backend_xid = x::xid AND xact_start < now() - interval '3 s'
		  AND NOT EXISTS (SELECT FROM pg_locks l WHERE l.pid = a.pid AND relation = ANY ($1::regclass[]) AND mode <> 'AccessShareLock'))`

// CanCopyAhead reports whether the target's tables can be written without locking out their other writers.
func (g *Cargo) CanCopyAhead() bool {
	return !slices.ContainsFunc(g.Tables, func(t Table) bool {
		return t.table.Packed != nil || bytes.Contains(t.table.Switches, []byte(`: "A"`)) || bytes.Contains(t.table.Switches, []byte(`: "R"`))
	})
}

// CopyAhead leaves a transaction open on snapshot, an idle connection to the source, for the caller to end.
// The target's guard lets any row in until Guard is called.
func (g *Cargo) CopyAhead(c *cluster.Client, snapshot *node.Conn, target *catalog.Node, r shard.Range) (*Ahead, error) {
	everything := fmt.Sprintf(`{"%d": {"%d": "{[%d,%d]}"}}`, g.Tables[0].table.Group, target.ID, math.MinInt32, math.MaxInt32)
	if _, err := c.Txn.Everywhere([]*catalog.Node{target}, txn.Write, setOwned.With(everything)); err != nil {
		return nil, err
	}
	// The locks come before the snapshot, which would find a table empty after a rewrite.
	begin := "BEGIN ISOLATION LEVEL REPEATABLE READ"
	for _, t := range g.Tables {
		begin += "; LOCK ONLY " + t.Name + " IN ACCESS SHARE MODE"
	}
	if err := snapshot.Script(begin + "; " + MarkMover); err != nil {
		return nil, err
	}
	horizon, err := snapshot.Query(horizonQuery, g.Names())
	if err != nil {
		return nil, err
	}
	a := &Ahead{cargo: g, snapshot: snapshot, target: target}
	for _, t := range g.Tables {
		// Transaction ids go round. A frozen row that passes for new is only carried later.
		old := fmt.Sprintf("%s AND (age('%s'::xid)::int8 - age(xmin)) & 4294967295 >= 1073741824", t.Within(r), horizon.Value())
		before := a.Rows
		if err := t.table.pipe(c, snapshot, "SELECT "+t.table.columnList()+" FROM ONLY "+t.Name+" WHERE "+old, []*catalog.Node{target}, g.counter(&a.Load)); err != nil {
			return nil, err
		}
		a.old, a.copied = append(a.old, old), append(a.copied, a.Rows-before)
	}
	return a, nil
}

// Settle leaves on source only the rows that the copy lacks, and in the copy only those that source had. The
// transaction holds the range's lanes, and now is the cargo as it has found it under its locks.
func (a *Ahead) Settle(c *cluster.Client, source *catalog.Node, now *Cargo) error {
	from, err := c.Txn.Conn(source, txn.Write)
	for i := 0; err == nil && i < len(a.old); i++ {
		t := a.cargo.Tables[i]
		if !slices.ContainsFunc(now.Tables, func(other Table) bool { return other.Name == t.Name && other.Hash == t.Hash }) || !now.CanCopyAhead() {
			return errMissed
		}
		places, gone, err := a.findGone(from, t, a.old[i])
		if err == nil {
			err = from.Start(&node.Statement{SQL: "DELETE FROM ONLY " + t.Name + " WHERE " + a.old[i]})
		}
		for j := 0; err == nil && j < len(places); j++ {
			err = t.table.unchecked(c, []*catalog.Node{a.target}, func() error { return a.dropRows(c, t, places[j]) })
		}
		if err != nil {
			from.Abandon()
			return err
		}
		kept, err := from.Collect()
		if err != nil {
			return err
		}
		if kept.Tag != fmt.Sprint("DELETE ", a.copied[i]-gone) {
			return errMissed
		}
		a.Rows -= gone
	}
	return err
}

// findGone returns the places of the old rows that are no longer on the source, as arrays, and how many they are.
func (a *Ahead) findGone(from *node.Conn, t Table, old string) (places []string, count int64, err error) {
	if err := a.snapshot.Script("DECLARE touched CURSOR FOR SELECT ctid FROM ONLY " + t.Name + " WHERE xmax <> '0' AND " + old); err != nil {
		return nil, 0, err
	}
	for {
		touched, err := a.snapshot.Query("FETCH 50000 FROM touched")
		if err != nil {
			return nil, 0, err
		} else if len(touched.Rows) == 0 {
			return places, count, a.snapshot.Script("CLOSE touched")
		}
		gone, err := from.Query("SELECT unnest($1::tid[]) EXCEPT SELECT ctid FROM ONLY "+t.Name+" WHERE ctid = ANY ($1::tid[])", firstColumn(touched.Rows))
		if err != nil {
			return nil, 0, err
		} else if len(gone.Rows) > 0 {
			places, count = append(places, firstColumn(gone.Rows)), count+int64(len(gone.Rows))
		}
	}
}

var dropCopies = node.Prepared("SELECT sherd.drop_copies($1, $2)")

// dropRows deletes from the copy the rows that the snapshot has at these places.
func (a *Ahead) dropRows(c *cluster.Client, t Table, places string) error {
	const batchSize = 8 << 20
	err := a.snapshot.Start(node.Statement{SQL: "SELECT ROW(t.*)::text FROM ONLY " + t.Name + " t WHERE ctid = ANY ($1::tid[])"}.With(places))
	defer a.snapshot.Abandon()
	var batch []string
	for size := 0; err == nil && a.snapshot.Busy(); {
		var kind byte
		var body []byte
		if kind, body, err = a.snapshot.Receive(); kind == 'D' {
			batch, size = append(batch, string(wire.Row(nil, body)[0])), size+len(body)
		}
		if err == nil && len(batch) > 0 && (kind != 'D' || size > batchSize) {
			_, err = c.Txn.Everywhere([]*catalog.Node{a.target}, txn.Write, dropCopies.With(t.Name, catalog.ArrayLiteral(batch)))
			batch, size = nil, 0
		}
	}
	return err
}

func firstColumn(rows [][][]byte) string {
	values := make([]string, len(rows))
	for i, row := range rows {
		values[i] = string(row[0])
	}
	return catalog.ArrayLiteral(values)
}
