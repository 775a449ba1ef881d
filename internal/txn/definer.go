package txn

import (
	"errors"

	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// The statements of a SECURITY DEFINER routine that the coordinator runs need its owner's role, in
// the caller's transaction. So each back end is a member of that role for as long as SET ROLE takes,
// and keeps it for no longer than the transaction. See node/29_definers.sql in package catalog.

var (
	beginLoan = node.Prepared("SELECT sherd.begin_loan($1, $2)")
	takeRole  = node.Prepared("SELECT pg_catalog.set_config('role', $1, true) IS NULL")
	endLoan   = node.Prepared("SELECT sherd.end_loan($1)")
)

type loan struct{ role, secret string }

// Lend lets Settings name a role that the session may not take, until end is called. The transaction must be open.
func (t *Txn) Lend(role, secret string) (end func()) {
	outer := t.loan
	t.loan = loan{role, secret}
	return func() { t.loan = outer }
}

func (t *Txn) onLoan() bool {
	if t.loan.role == "" {
		return false
	}
	role, _ := t.Settings.Get("role")
	return role == t.loan.role
}

// apply takes a batch of its own, since a client can set up notices and errors to quote the secret.
func (l loan) apply(c *node.Conn, want *node.Settings) error {
	if c.Has(want) {
		return nil
	}
	c.Apply(want.Without("role"))
	begin := beginLoan.With(l.secret, l.role)
	begin.Mute = true
	c.Queue(begin)
	c.Queue(takeRole.With(l.role))
	_, err := c.Run(endLoan.With(l.secret))
	if e, ok := errors.AsType[*pgerr.Error](err); ok {
		e.Where, e.InternalQuery, e.InternalPosition = "", "", 0
	} else if err == nil {
		c.Assume(want)
	}
	return err
}

// Refresh brings each node of the open transaction to Settings with its next batch, whatever that
// is. A portal or a deferred trigger must not go on with the role of a routine that has returned.
func (t *Txn) Refresh() error {
	for _, p := range t.begun() {
		if err := t.ready(p); err != nil {
			return err
		}
	}
	return nil
}
