package txn

import (
	"slices"
	"sync"
	"sync/atomic"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// debts are commits that clients have been told of, and that a node has missed. Recovery
// would get to them, but a statement that reaches the node first must not read past them.
type debts struct {
	count atomic.Int32

	mu   sync.Mutex
	gids []gid
}

func (d *debts) add(g gid) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Contains(d.gids, g) {
		d.gids = append(d.gids, g)
		d.count.Add(1)
	}
}

func (d *debts) owedTo(n *catalog.Node) []gid {
	if d.count.Load() == 0 {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(d.gids), func(g gid) bool { return g.participant != n.ID })
}

func (d *debts) remove(g gid) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.gids = slices.DeleteFunc(d.gids, func(other gid) bool { return other == g })
	d.count.Store(int32(len(d.gids)))
}

// payDebts completes on n the commits that it has missed.
func (m *Manager) payDebts(n *catalog.Node) error {
	for _, g := range m.debts.owedTo(n) {
		err := n.Pool.Service(m.database, func(c *node.Conn) error {
			_, err := resolvePrepared(c, g, commitPrepared)
			return err
		})
		if err != nil {
			return err
		}
		m.debts.remove(g)
	}
	return nil
}

// announce makes debts known to every coordinator, if the home node can be reached.
func (m *Manager) announce(home *catalog.Node, owed []gid) {
	names := make([]string, len(owed))
	for i, g := range owed {
		names[i] = g.name
	}
	err := home.Pool.Service(m.database, func(c *node.Conn) error {
		_, err := c.Query("INSERT INTO sherd.debts SELECT unnest($1::text[]) WHERE "+durable+" IS NOT NULL", catalog.ArrayLiteral(names))
		return err
	})
	if err == nil {
		err = m.Announce()
	}
	if err != nil {
		m.log.Warn("cannot tell the other coordinators of a missed commit", "database", m.database, "error", err)
	}
}

var debtsStatement = node.Prepared("SELECT gid FROM sherd.debts")

// LoadDebts takes on the debts that have been announced. home is a connection of the service role.
func (m *Manager) LoadDebts(home *node.Conn) error {
	result, err := home.Run(&debtsStatement)
	for _, row := range result.Rows {
		if g, ours := m.names.parse(string(row[0])); ours {
			m.debts.add(g)
		}
	}
	return err
}

// Redeem pays the announced debts whose nodes answer, and strikes them off.
func (m *Manager) Redeem(nodes *catalog.Map) error {
	return nodes.Home().Pool.Service(m.database, func(home *node.Conn) error {
		result, err := home.Run(&debtsStatement)
		for _, row := range result.Rows {
			if g, ours := m.names.parse(string(row[0])); ours && nodes.Node(g.participant) != nil {
				if m.debts.add(g); m.payDebts(nodes.Node(g.participant)) != nil {
					continue
				}
			}
			if _, err := home.Query("DELETE FROM sherd.debts WHERE gid = $1", string(row[0])); err != nil {
				return err
			}
		}
		return err
	})
}

// Owe has the commit, which the home node must decide, record with its decision that the other nodes
// are yet to commit. A coordinator that loads the map of that commit then reads no node before it has.
func (t *Txn) Owe() { t.owes = true }

func (t *Txn) noteDebts(home *part, names []string) error {
	_, err := home.conn.Run(oweStatement.With(catalog.ArrayLiteral(names)))
	return err
}

// strikeDebts spares the coordinators a look at debts that are paid. Recovery would get to them too.
func (t *Txn) strikeDebts(home *part, names []string) {
	_ = home.node.Pool.Service(t.login.Database, func(c *node.Conn) error {
		_, err := c.Run(strikeStatement.With(catalog.ArrayLiteral(names)))
		return err
	})
}

var (
	oweStatement    = node.Prepared("INSERT INTO sherd.debts SELECT pg_catalog.unnest($1::pg_catalog.text[])")
	strikeStatement = node.Prepared("DELETE FROM sherd.debts WHERE gid = ANY ($1) AND set_config('synchronous_commit', 'off', true) IS NOT NULL")
)
