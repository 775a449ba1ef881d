package txn

import (
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// A commit frees its locks on one node before it is visible on the next. Whoever gets such a lock expects to see
// all that its last holder wrote. So a transaction that has taken locks elsewhere first lets a node finish its commits.

var awaitStatement = node.Prepared("SELECT sherd.await_commits() FROM pg_catalog.pg_prepared_xact() LIMIT 1")

// Searches follows ConnFor for a write that looks for rows. It waits as a read does.
func (t *Txn) Searches(n *catalog.Node) { t.awaitCommits(t.part(n.ID), Read) }

// Behind reports whether a read on n would wait.
func (t *Txn) Behind(n *catalog.Node) bool {
	p := t.part(n.ID)
	if p == nil {
		p = &part{node: n}
	}
	return t.behind(p, Read)
}

// behind holds once after each statement that took locks elsewhere. After writes alone it is
// left to a write to ask by Searches, or else most commits would wait for each other.
func (t *Txn) behind(p *part, access Access) bool {
	return p.awaited != t.takings && p.node.ID != catalog.HomeID && !t.postponed &&
		slices.ContainsFunc(t.parts, func(other part) bool { return other.conn != p.conn && (other.locks || other.tried && access == Read) }) &&
		!t.KeepsSnapshot()
}

func (t *Txn) awaitCommits(p *part, access Access) {
	if p.begun && p.conn.CanQueue() && t.behind(p, access) {
		p.awaited = t.takings
		p.conn.Queue(&awaitStatement)
	}
}

// noteWrite follows a write on p. Even one that has changed nothing, or has failed, may have waited for a row.
func (t *Txn) noteWrite(p *part) {
	if p.awaited == t.takings {
		p.awaited++
	}
	p.tried = true
	t.takings++
}
