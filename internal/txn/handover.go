package txn

import (
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// A commit frees its locks on one node before it is visible on the next. Whoever gets such a lock expects to see
// all that its last holder wrote. So a transaction that has taken locks elsewhere first lets a node finish its commits.

var awaitStatement = node.Prepared("SELECT sherd.await_commits() FROM pg_catalog.pg_prepared_xact() LIMIT 1")

// Searches follows ConnFor for a write that looks for its rows. It waits as a read does.
func (t *Txn) Searches(n *catalog.Node) { t.awaitCommits(t.part(n.ID), Read) }

// awaitCommits queues that wait, once after each statement that took locks. A write by key that follows
// only writes goes without: it waits for the row that it finds, and most commits would wait for each other.
func (t *Txn) awaitCommits(p *part, access Access) {
	if p.awaited == t.takings || len(t.parts) < 2 || !p.begun || p.node.ID == catalog.HomeID || t.postponed || t.KeepsSnapshot() || !p.conn.CanQueue() {
		return
	}
	if slices.ContainsFunc(t.parts, func(other part) bool { return other.conn != p.conn && (other.locks || other.wrote && access == Read) }) {
		p.awaited = t.takings
		p.conn.Queue(&awaitStatement)
	}
}
