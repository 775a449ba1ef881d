package txn

import (
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// StandbySetting sends a session's work for the workers to their standbys, if it is "always".
const StandbySetting = "citus.use_secondary_nodes"

// onStandby leaves out the home node, whose catalogs must be current.
func (t *Txn) onStandby(n *catalog.Node) bool {
	value, _ := t.Settings.Get(StandbySetting)
	return n.ID != catalog.HomeID && strings.EqualFold(value, "always")
}

func errOnStandby() error {
	return pgerr.New(pgerrcode.ReadOnlySQLTransaction, "cannot write to a worker while %s is always", StandbySetting).WithHint("Set it to never.")
}

// HoldsWorker reports whether the open transaction has begun on a worker.
func (t *Txn) HoldsWorker() bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return p.begun && p.node.ID != catalog.HomeID })
}
