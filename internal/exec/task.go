package exec

import (
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/plan"
	"sherd/internal/sql"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// share is one node's part of a running task.
type share struct {
	node *catalog.Node
	conn *node.Conn
	// rows holds the task's Rows that go to this node.
	rows []plan.Row
	// query is what was sent.
	query *plan.Template
	// harvest says that the state of sequences follows the result.
	harvest bool
	// What Execute is to ask for. A held portal is only bound: its rows are fetched when their turn comes.
	portal  string
	maxRows int
	held    bool
	// tentative says that a savepoint comes first, and probes that the batch rolls back to it.
	tentative, probes bool
	// missed follows the task, or the last row of its portal.
	missed *node.Statement
	// checks says that the check for overtaking follows the task.
	checks bool
	// fetched says that the rows come from a FETCH.
	fetched bool
	// described says that a RowDescription was asked for. It is kept here once it is read.
	described   bool
	description []byte
}

// batch is a task that has been sent to its nodes.
type batch struct {
	shares []share
	// dealt says where each inserted row went, if the task is Ordered and has several shares.
	dealt []int32
}

// start computes a task's inputs and sends it to its nodes.
func (x *run) start(t *plan.Task, main bool) (batch, error) {
	var inputs []*plan.Input
	if x.plan.Stages > 1 {
		inputs = t.Query.Inputs()
	}
	if err := x.inputs(inputs); err != nil {
		return batch{}, err
	}
	if err := x.checkNulls(t, inputs, main); err != nil {
		return batch{}, err
	}
	if err := x.gatherState(t, main); err != nil {
		return batch{}, err
	}
	x.acted = x.acted || t.Calls != nil && x.hasEffect() || t.DrawsWrite
	if err := x.draw(t); err != nil {
		return batch{}, err
	}
	if err := x.makeCalls(t); err != nil {
		return batch{}, err
	}
	if err := x.secureSequences(); err != nil {
		return batch{}, err
	}
	b, err := x.target(t)
	if err == nil {
		err = x.holdForTask(t)
	}
	if err != nil {
		return b, err
	}
	if x.plan.NodeTime && (len(b.shares) > 1 || !x.clock.useNode(b.shares[0].node, x.Txn)) {
		return b, errFixNow
	}
	if (t.Writes || t.Locks || main && x.portal) && len(b.shares) > 1 {
		x.Txn.Begin()
	}
	if err := x.allowStrays(t, b); err != nil {
		return b, err
	}
	if t.Missed != nil {
		if err := x.watchDepartures(t, b.nodes()); err != nil {
			return b, err
		}
	}
	if x.explain != nil {
		if err := x.explainTask(t, b, main); err != nil || main || x.dry {
			return b, err
		}
	}
	return b, x.sendAll(t, b, main)
}

func (x *run) sendAll(t *plan.Task, b batch, main bool) error {
	for i := range b.shares {
		if err := x.upload(t, b.shares[i].node); err != nil {
			return err
		}
	}
	if len(b.shares) > 1 && (t.Acked != nil || t.Reads && !t.Writes && t.Matches == nil && !x.staged(t, main)) {
		return x.sendTogether(t, b, main)
	}
	return x.sendEach(t, b, main)
}

func (x *run) sendEach(t *plan.Task, b batch, main bool) error {
	for i := range b.shares {
		err := x.bind(t, &b.shares[i], len(b.shares), main)
		if err == nil {
			err = x.executeShare(&b.shares[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// conn returns the transaction's connection for running t on n.
func (x *run) conn(t *plan.Task, n *catalog.Node) (*node.Conn, error) {
	p, tables := x.plan, catalog.AnyTables
	unshared := func(r *catalog.Relation) bool {
		return r.View == "" && r.Placement != catalog.Reference || len(r.Policies) > 0
	}
	switch {
	case t.Target.Place > plan.AnyNode, t.Locks, p.Has(catalog.Manages | catalog.WritesReference):
	case !t.Reads:
		tables = p.Tables
	case !slices.ContainsFunc(p.Relations, unshared):
		tables = max(p.Tables, catalog.ReferenceTables)
	}
	conn, err := x.Txn.ConnFor(n, txn.Access(t.Writes), tables)
	if err == nil && x.searches(t) {
		x.Txn.Searches(n)
	}
	return conn, err
}

// bind adds a task's Bind to the batch of one node.
func (x *run) bind(t *plan.Task, s *share, shares int, main bool) (err error) {
	if s.missed, err = x.missedStatement(t, s.node, shares); err != nil {
		return err
	}
	stmt, err := x.shareStatement(t, s, shares, main)
	if err != nil {
		return err
	}
	if s.conn, err = x.conn(t, s.node); err != nil {
		return err
	}
	// Nothing can be checked before such a write commits, and it may have waited long for its connection.
	if x.alone && t.Writes && !x.Txn.Open() && !x.DB.Has(x.nodes) && x.dueToMove() {
		return txn.Shifted()
	}
	if shares == 1 && t.Writes && !x.DB.Has(x.nodes) {
		if err := x.checkNames(); err != nil {
			return err
		}
	}
	x.acted = x.acted || t.Writes || t.Locks || x.portal || x.args.Prefix != "" || x.plan.Has(catalog.Volatile) && !x.plan.Writes
	if t.Locks && !t.Probes {
		x.Txn.Locked(s.node)
	}
	onHome := s.node.ID == catalog.HomeID
	s.harvest = onHome && t.Target.Place == plan.Home && x.plan.Has(catalog.UsesSequences) && (!t.Commits || x.Txn.Open())
	if onHome && (x.plan.SequenceState || x.plan.Has(catalog.UsesSequences)) {
		x.sequences.claim(s.conn)
	} else if x.plan.SequenceState {
		disown(s.conn)
	}
	if s.fetched = x.staged(t, main); s.fetched {
		if stmt, err = x.stages.Open(s.conn, stmt); err != nil {
			return withoutPosition(err)
		}
	}
	if s.tentative, s.probes = x.tentative(t), t.Probes; s.tentative {
		s.conn.Queue(&savepointStatement)
	}
	if main && x.portal {
		s.portal, s.maxRows, s.held = x.args.Portal, x.args.MaxRows, s != &x.shares[0]
	} else if t == x.inTurn {
		s.portal, s.held = turnsPortal, true
	}
	stmt.Portal, s.described = s.portal, stmt.Describe
	s.conn.Bind(stmt)
	x.checkOvertaking(t, s, main)
	return nil
}

// executeShare ends the batch that bind has begun.
func (x *run) executeShare(s *share) error {
	if !s.held {
		s.conn.Execute(s.portal, s.maxRows)
	}
	if s.endCheck(); s.missed != nil && s.portal == "" {
		s.conn.Send(s.missed)
	}
	if s.harvest {
		s.conn.Send(harvestStatement(x.sequenceNames()))
	}
	if s.tentative {
		s.endTentative()
	}
	return s.conn.Sync()
}

// shareStatement returns the statement for one node. It is valid until the next is made.
func (x *run) shareStatement(t *plan.Task, s *share, shares int, main bool) (*node.Statement, error) {
	s.query = t.Query
	lifted := main && t.Lifted != nil && x.explain == nil && x.stmt.matches(x.variant.liftedFixed) &&
		(x.stmt.Named || !t.Starred || !x.Txn.Open()) && (shares == 1 || t.Rows == nil) && x.packList(t.Lifted)
	if lifted {
		s.query = t.Lifted
	} else if t.Acked != nil && shares > 1 && x.explain == nil {
		s.query = t.Acked
	}
	if shares == 1 {
		s.rows = nil
	}
	rows := s.rows
	stmt, err := x.statement(s.query, rows, s.node)
	if err != nil {
		return nil, err
	}
	switch {
	case lifted:
		stmt.ID = x.variant.liftedID
	case x.stmt.Named && rows == nil && !s.query.AsWritten:
		stmt.ID = s.query.ID
	case x.stmt.Named && rows == nil:
		stmt.ID = x.statementID()
	}
	if main {
		if stmt.ResultFormats = x.args.ResultFormats; t.Finish != nil {
			stmt.ResultFormats = x.finishFormats(t.Finish)
		}
		stmt.Describe = x.args.Describe && stmt.ID == 0 && x.variant.description.Row != nil
	} else if in := x.producing(t); in.Scan != nil {
		stmt.ResultFormats = wire.Formats{wire.Binary}
	} else {
		stmt.ResultFormats = x.tables[in].formats
	}
	if main && x.args.Prefix != "" {
		prefix := x.args.Prefix
		if x.args.StagedPrefix != "" && x.plan.Stages > 1 {
			prefix = x.args.StagedPrefix
		}
		stmt.ID, stmt.SQL = 0, prefix+stmt.SQL
	}
	return stmt, nil
}

// statementID returns the ID under which nodes prepare the client's own text.
func (x *run) statementID() node.ID {
	if x.stmt.id == 0 && !sql.ReadsClock(x.stmt.Text) {
		if x.stmt.id = x.variant.id; x.stmt.Text != x.variant.text {
			x.stmt.id = node.NewID()
		}
	}
	return x.stmt.id
}

func (x *run) producing(t *plan.Task) *plan.Input {
	for in := range x.tables {
		if in.Task == t {
			return in
		}
	}
	return nil
}

// value returns the bytes of a value and their format. They may be in a buffer that the next call reuses.
func (x *run) value(v plan.Value) ([]byte, int16) {
	switch v.Source {
	case plan.Literal:
		x.key = x.appendLiteral(x.key[:0], v.Index, v.Negated)
		return x.key, wire.Text
	case plan.Param:
		return x.args.Params[v.Index], x.args.ParamFormats.At(v.Index)
	case plan.Constant:
		return x.appendEncoded([]byte{}, v.Text), wire.Text
	case plan.Drawn:
		if x.drawn != nil {
			return x.drawn[v.Index][v.Row], wire.Text
		}
	default:
	}
	return nil, wire.Text
}

// appendLiteral never returns nil, which would be NULL.
func (x *run) appendLiteral(dst []byte, i int, negated bool) []byte {
	if dst == nil {
		dst = make([]byte, 0, 32)
	}
	if negated {
		dst = append(dst, '-')
	}
	return x.appendEncoded(dst, x.stmt.literals[i].Value(x.stmt.Text))
}

// appendEncoded appends text in the client's encoding, as parameters are. Only an escape can
// spell what that lacks. It gets a byte that no node accepts, so it never passes for another value.
func (x *run) appendEncoded(dst []byte, text string) []byte {
	encoded, err := x.Charset.Encode(text)
	if err != nil {
		encoded = "\xff\x00"
	}
	return append(dst, encoded...)
}
