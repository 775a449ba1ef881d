package txn

import (
	"errors"
	"unique"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// Consult runs use on a connection to n with the session's role and settings: the
// transaction's own if it has one there, or else one borrowed for the moment, which
// does not bring n into the transaction.
func (t *Txn) Consult(n *catalog.Node, use func(*node.Conn) error) error {
	if p := t.part(n.ID); p != nil && (p.begun || t.snapshot == nil || t.snapshot.refuse == nil) {
		return t.useOwn(n, Read, use)
	}
	return t.Borrow(n, use)
}

func (t *Txn) useOwn(n *catalog.Node, access Access, use func(*node.Conn) error) error {
	postponed := t.postponed
	t.postponed = false // use runs queries
	conn, err := t.ConnFor(n, access, catalog.NoTables)
	t.postponed = postponed
	if err != nil {
		return err
	}
	return use(conn)
}

// ConsultToDraw is Consult for advancing a sequence. Code that the transaction runs on n later finds currval in its back end.
func (t *Txn) ConsultToDraw(n *catalog.Node, use func(*node.Conn) error) error {
	if t.onLoan() {
		return t.useOwn(n, Write, use)
	}
	return t.Consult(n, use)
}

// StandsApart reports whether the session has no back end of its own on the home node, so that another can draw for it.
func (t *Txn) StandsApart() bool {
	return !t.onLoan() && t.pinned == nil && t.part(catalog.HomeID) == nil
}

// Borrow runs use on a connection to n that has the session's role and settings, and is not the
// transaction's, unless that role is lent.
func (t *Txn) Borrow(n *catalog.Node, use func(*node.Conn) error) error {
	if t.onLoan() {
		return t.useOwn(n, Read, use)
	}
	conn := t.pinned
	if conn == nil || n.ID != catalog.HomeID {
		var err error
		if conn, err = t.acquire(n); err != nil {
			return err
		}
		defer conn.Release()
	}
	t.setAside(conn, n.ID)
	defer t.setAside(nil, 0)
	defer conn.Abandon()
	if err := errors.Join(t.Canceled(), conn.Settle(t.Settings)); err != nil {
		return err
	}
	conn.Apply(t.withAlso(t.Settings))
	return use(conn)
}

func (t *Txn) setAside(conn *node.Conn, id int32) {
	t.mu.Lock()
	t.aside, t.asideNode = conn, id
	t.mu.Unlock()
}

// TiedToHome reports whether the session may have something on the home node that no other node knows of.
func (t *Txn) TiedToHome() bool {
	p := t.part(catalog.HomeID)
	return t.pinned != nil || p != nil && p.writes
}

// Identify says which role the session's name meant at login. It must come before any statement.
func (t *Txn) Identify(roleOID uint32) { t.login.RoleOID = roleOID }

// Unattached reports whether a statement would run on a connection that any session with the same Likeness might have had.
func (t *Txn) Unattached() bool {
	return !t.open && len(t.parts) == 0 && t.pinned == nil && t.also == nil && t.loan.role == ""
}

// Likeness is equal for sessions that a node cannot tell apart.
type Likeness struct {
	login    node.Login
	settings unique.Handle[string]
}

// Likeness returns the session's.
func (t *Txn) Likeness() Likeness { return Likeness{t.login, t.Settings.Identity()} }
