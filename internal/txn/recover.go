package txn

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// gid is the name of a prepared transaction. It says where to find the decision.
type gid struct {
	decider, participant int32
	id                   string
}

func decisionID(secret []byte) string {
	sum := sha256.Sum256(secret)
	return hex.EncodeToString(sum[:16])
}

func (g gid) String() string { return fmt.Sprintf("sherd_%d_%d_%s", g.decider, g.participant, g.id) }

func parseGID(name string) (g gid, ok bool) {
	_, err := fmt.Sscanf(name, "sherd_%d_%d_%s", &g.decider, &g.participant, &g.id)
	return g, err == nil && g.String() == name
}

// Recover settles the prepared transactions of one database that are at least age
// old, and deletes the decisions that nothing waits for. It is safe beside live
// commits and beside itself, on any coordinator. It returns how many it settled.
func Recover(database string, m *catalog.Map, age time.Duration) (int, error) {
	r := recovery{database: database, nodes: m, waiting: map[string]bool{}}
	// Decisions are read first. One that is visible now had all its PREPAREs done
	// earlier, so if the listing that follows misses it, it is complete.
	decided := make([][]string, len(m.Nodes))
	readErr := r.everywhere(func(i int, c *node.Conn) error {
		result, err := c.Query("SELECT replace(id::text, '-', '') FROM sherd.decisions LIMIT 100000")
		for _, row := range result.Rows {
			decided[i] = append(decided[i], string(row[0]))
		}
		return err
	})
	err := r.everywhere(func(_ int, c *node.Conn) error { return r.settleNode(c, age) })
	if err = errors.Join(readErr, err); err != nil {
		return r.settled, err
	}
	return r.settled, r.everywhere(func(i int, c *node.Conn) error {
		done := slices.DeleteFunc(decided[i], func(id string) bool { return r.waiting[id] })
		if len(done) == 0 {
			return nil
		}
		_, err := c.Query("DELETE FROM sherd.decisions WHERE id IN (SELECT id FROM sherd.decisions "+
			"WHERE id = ANY ($1::uuid[]) FOR UPDATE SKIP LOCKED)", "{"+strings.Join(done, ",")+"}")
		return err
	})
}

type recovery struct {
	database string
	nodes    *catalog.Map

	mu      sync.Mutex
	waiting map[string]bool // ids that some node was seen to hold prepared
	settled int
}

func (r *recovery) everywhere(use func(i int, c *node.Conn) error) error {
	failures := make([]error, len(r.nodes.Nodes))
	var wg sync.WaitGroup
	for i, n := range r.nodes.Nodes {
		wg.Go(func() {
			failures[i] = n.Pool.Service(r.database, func(c *node.Conn) error { return use(i, c) })
		})
	}
	wg.Wait()
	return errors.Join(failures...)
}

func (r *recovery) settleNode(c *node.Conn, age time.Duration) error {
	prepared, err := c.Query("SELECT gid, prepared <= now() - make_interval(secs => $1) FROM pg_prepared_xacts "+
		"WHERE database = current_database()", fmt.Sprint(age.Seconds()))
	failures := []error{err}
	for _, row := range prepared.Rows {
		g, ours := parseGID(string(row[0]))
		if !ours {
			continue
		}
		r.mu.Lock()
		r.waiting[g.id] = true
		r.mu.Unlock()
		if string(row[1]) == "t" {
			failures = append(failures, r.settle(c, g))
		}
	}
	return errors.Join(failures...)
}

func (r *recovery) settle(c *node.Conn, g gid) error {
	decider := r.nodes.Node(g.decider)
	if decider == nil {
		return fmt.Errorf("prepared transaction %s names an unknown node", g)
	}
	verb := "ROLLBACK PREPARED "
	err := decider.Pool.Service(r.database, func(d *node.Conn) error {
		committed, err := probe(d, g.id)
		if committed {
			verb = "COMMIT PREPARED "
		}
		return err
	})
	if err == nil {
		_, err = c.Query(verb + sql.QuoteLiteral(g.String()))
	}
	switch {
	case err == nil:
		r.mu.Lock()
		r.settled++
		r.mu.Unlock()
	case pgerr.Is(err, pgerrcode.LockNotAvailable), // the decider is still at work
		pgerr.Is(err, pgerrcode.UndefinedObject),              // someone else has finished it
		pgerr.Is(err, pgerrcode.ObjectNotInPrerequisiteState): // or is finishing it
		return nil
	}
	return err
}

// probe asks whether a transaction has committed, by trying to insert its decision.
// The insert waits for a decider that is still running, so either answer is final.
// The last transaction writes and commits synchronously, which makes sure that the
// decision that was seen is as durable as anything that follows from it.
func probe(d *node.Conn, id string) (committed bool, err error) {
	if err := d.Script("BEGIN; SET LOCAL lock_timeout = '1s'"); err != nil {
		return false, err
	}
	result, err := d.Query("INSERT INTO sherd.decisions VALUES ($1) ON CONFLICT DO NOTHING", id)
	if err != nil {
		return false, err
	}
	return result.Tag == "INSERT 0 0",
		d.Script("ROLLBACK; BEGIN; SET LOCAL synchronous_commit = on; UPDATE sherd.identity SET format = format; COMMIT")
}
