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
	d.gids = append(d.gids, g)
	d.count.Add(1)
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

// payDebts completes on n the commits that this coordinator could not.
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
