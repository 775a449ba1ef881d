package placement

import (
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/txn"
)

var (
	waiveChecks     = node.Prepared("SELECT sherd.waive_checks($1, $2)")
	reinstateChecks = node.Prepared("SELECT sherd.reinstate_checks()")
)

// unchecked calls write while nodes waive the checks that the table's stored rows may break.
// After an error they stay waived, so the caller must roll back.
func (t *table) unchecked(c *cluster.Client, nodes []*catalog.Node, write func() error) error {
	waived, err := cluster.Call(c, nodes, txn.Write, waiveChecks, t.Name)
	if err == nil {
		err = write()
	}
	if err == nil && slices.ContainsFunc(waived, func(r node.Result) bool { return r.Value() == "t" }) {
		_, err = c.Txn.Everywhere(nodes, txn.Write, &reinstateChecks)
	}
	return err
}
