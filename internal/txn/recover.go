package txn

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// abandonedAge is how long a transaction can be prepared before a decider that is
// still waiting for its coordinator is aborted.
const abandonedAge = 3 * time.Second

// Settle resolves the prepared transactions on n that are at least age old, and
// returns how many. It is safe beside live commits and beside itself, on any
// coordinator. It needs no node but n and their deciders.
func (m *Manager) Settle(nodes *catalog.Map, n *catalog.Node, age time.Duration) (settled int, err error) {
	if err := m.payDebts(n); err != nil {
		return 0, err
	}
	err = n.Pool.Service(m.database, func(c *node.Conn) (err error) {
		settled, err = m.SettleOn(c, nodes, age)
		return err
	})
	return settled, err
}

// SettleOn is Settle on a connection of the service role, to a server that need not be a node.
func (m *Manager) SettleOn(c *node.Conn, nodes *catalog.Map, age time.Duration) (settled int, err error) {
	prepared, err := m.listPrepared(c)
	failures := []error{err}
	for g, since := range prepared {
		if since < age {
			continue
		}
		done, err := m.settle(c, nodes, g, since >= abandonedAge)
		if failures = append(failures, err); done {
			settled++
		}
	}
	return settled, errors.Join(failures...)
}

var listStatement = node.Prepared("SELECT gid, extract(epoch FROM now() - prepared) FROM pg_prepared_xacts WHERE database = current_database()")

// listPrepared returns the cluster's prepared transactions with their ages.
func (m *Manager) listPrepared(c *node.Conn) (map[gid]time.Duration, error) {
	result, err := c.Run(&listStatement)
	prepared := map[gid]time.Duration{}
	for _, row := range result.Rows {
		if g, ours := m.names.parse(string(row[0])); ours {
			seconds, _ := strconv.ParseFloat(string(row[1]), 64)
			prepared[g] = time.Duration(seconds * float64(time.Second)).Abs() // the clock may have been set back
		}
	}
	return prepared, err
}

func (m *Manager) settle(c *node.Conn, nodes *catalog.Map, g gid, abandoned bool) (bool, error) {
	decider := nodes.Node(g.decider)
	if decider == nil {
		return false, fmt.Errorf("prepared transaction %s names an unknown node", g.name)
	}
	switch committed, err := m.probe(decider, g, abandoned); {
	case pgerr.Is(err, pgerrcode.LockNotAvailable): // the decider is still at work
		return false, nil
	case err != nil:
		return false, err
	case committed:
		return resolvePrepared(c, g, commitPrepared)
	default:
		return resolvePrepared(c, g, rollbackPrepared)
	}
}

// Collect deletes the decisions that no prepared transaction waits for. It needs every
// node, and current must report whether nodes is still the whole cluster.
func (m *Manager) Collect(nodes *catalog.Map, current func() bool) error {
	// Decisions are read first. One that is visible now had all its PREPAREs done
	// earlier, so if the listing that follows misses it, it is complete.
	decided := make([][]string, len(nodes.Nodes))
	err := catalog.Everywhere(nodes.Nodes, m.database, func(i int, c *node.Conn) error {
		result, err := c.Query("SELECT string_agg(replace(id::text, '-', ''), ',') FROM (SELECT id FROM sherd.decisions LIMIT 200000) d")
		decided[i] = strings.FieldsFunc(result.Value(), func(r rune) bool { return r == ',' })
		return err
	})
	if err != nil || !current() || !slices.ContainsFunc(decided, func(ids []string) bool { return len(ids) > 0 }) {
		return err
	}
	var waiting sync.Map
	err = catalog.Everywhere(nodes.Nodes, m.database, func(i int, c *node.Conn) error {
		prepared, err := m.listPrepared(c)
		// A failover must not bring back a transaction that is missing from this list.
		if err == nil && nodes.Nodes[i].Pool.Servers() != nil {
			_, err = c.Query("SELECT sherd.flush_log(), " + durable)
		}
		for g := range prepared {
			waiting.Store(hex.EncodeToString(g.decision[:]), true)
		}
		return err
	})
	if err != nil {
		return err
	}
	return catalog.Everywhere(nodes.Nodes, m.database, func(i int, c *node.Conn) error {
		done := slices.DeleteFunc(decided[i], func(id string) bool {
			_, waits := waiting.Load(id)
			return waits
		})
		if len(done) == 0 {
			return nil
		}
		// One collector at a time, since two could deadlock. The lock's key spells "sher".
		_, err := c.Query("DELETE FROM sherd.decisions WHERE (SELECT pg_try_advisory_xact_lock(1936221554, 4)) AND id = ANY ($1::uuid[])",
			"{"+strings.Join(done, ",")+"}")
		return err
	})
}
