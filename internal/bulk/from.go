package bulk

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/plan"
)

// from runs a COPY FROM.
func (c *command) from() (int64, error) {
	c.Txn.Begin()
	if c.table == nil {
		return c.fromAtHome(catalog.Effects{Traits: catalog.UsesHome})
	}
	if err := c.CheckFrozenNames(c.table); err != nil {
		return 0, err
	}
	if key := c.table.Stranded; key != nil && key.IsChild {
		return 0, plan.StrandedError(c.table)
	}
	firing, err := plan.Copying(c.table, c.view.Schema)
	if err != nil {
		return 0, err
	}
	defaults, err := c.usedDefaults()
	if err != nil {
		return 0, err
	}
	if c.distributed() {
		if err := cmp.Or(c.chooseNodes(firing, defaults), placement.Hold(c.Client, catalog.Reach{Group: c.table.Group})); err != nil {
			return 0, err
		}
	}
	var rows int64
	err = c.Firing(c.fired.Add(firing), firing.Timed && !c.allAtHome(), func() (err error) {
		if firing.SetsKeys || c.throughHome {
			rows, err = c.fromWithStrays(defaults)
		} else {
			rows, err = c.fromTable(defaults)
		}
		if err != nil || c.table.Columnar == nil || c.staging != "" {
			return err
		}
		return c.packRows(rows)
	})
	if err != nil && placement.Disowned(err) {
		err = cmp.Or(c.checkPlacement(), err)
	} else if err == nil {
		err = c.checkName() // a node locks the table only when its first rows come
	}
	return rows, err
}

// chooseNodes sends a distributed table's rows through the home node if they need it.
func (c *command) chooseNodes(firing plan.Firing, defaults []usedDefault) error {
	if firing.Homebound != nil {
		c.throughHome, c.homebound = true, *firing.Homebound
	}
	if c.allAtHome() {
		return nil
	}
	err := c.checkDivisible(defaults)
	if c.throughHome = pgerr.Is(err, pgerrcode.FeatureNotSupported) && firing.Movable; c.throughHome {
		return nil
	}
	return err
}

// checkDivisible refuses what nodes cannot do each for its own rows.
func (c *command) checkDivisible(defaults []usedDefault) error {
	switch {
	case c.onServer():
		return errOnServer()
	case c.ignoresErrors() && slices.ContainsFunc(defaults, func(d usedDefault) bool { return d.Has(catalog.UsesSequences) }):
		return pgerr.Unsupported("COPY into this table cannot combine ON_ERROR with a default from a sequence").
			WithHint("Load a temporary table, and INSERT from it.")
	case c.option("reject_limit") != nil || c.ignoresErrors() && strings.EqualFold(c.value("log_verbosity"), "verbose"):
		return pgerr.Unsupported("COPY into this table does not support REJECT_LIMIT or LOG_VERBOSITY verbose").
			WithHint("Load a temporary table, and INSERT from it.")
	case c.stmt.WhereClause == nil:
		return nil
	}
	effects, err := c.view.Code(c.where())
	switch {
	case err != nil:
		return err
	case effects.Refusal != "":
		return plan.Refuse(effects)
	case effects.Has(catalog.UsesHome) || plan.UsesTime(c.stmt.WhereClause):
		return pgerr.Unsupported("the WHERE clause of this COPY cannot use the current time, local tables or sequences").
			WithHint("Write the value into the condition.")
	}
	return nil
}

// fromWithStrays is fromTable for rows that may not belong on the node that takes them.
func (c *command) fromWithStrays(defaults []usedDefault) (int64, error) {
	if err := placement.AllowStrays(c.Client, c.nodes()); err != nil {
		return 0, err
	}
	rows, err := c.fromTable(defaults)
	if err != nil {
		return 0, err
	}
	return rows, placement.Relocate(c.Client, c.nodes(), c.table.Group)
}

func (c *command) fromTable(defaults []usedDefault) (int64, error) {
	if c.table.Appended() {
		return c.fromAsShard(defaults)
	}
	if c.table.Loadable() {
		return c.fromAsChunks(defaults)
	}
	if !c.allAtHome() {
		return c.fromEverywhere(defaults, nil)
	}
	effects, err := c.homeEffects(defaults)
	if err != nil {
		return 0, err
	}
	timed := slices.ContainsFunc(defaults, func(d usedDefault) bool { return d.timed }) || c.stmt.WhereClause != nil && plan.UsesTime(c.stmt.WhereClause)
	if timed && !c.UseClock(c.view.Map.Home()) {
		return c.fromWithTime(effects, defaults)
	}
	return c.fromAtHome(effects)
}

// fromWithTime loads a table on the home node, whose own now() is not the transaction's.
func (c *command) fromWithTime(effects catalog.Effects, defaults []usedDefault) (rows int64, err error) {
	if c.onServer() || c.table.StatementTriggers {
		return 0, pgerr.Unsupported("this COPY cannot use the start time of a transaction that has used it on another node").
			WithHint("Run the COPY first in its transaction, or give the time in the data.")
	}
	err = c.UseHome(effects, func(conn *node.Conn) error {
		if _, err := conn.Query("SELECT"); err != nil { // sends what is queued
			return err
		}
		rows, err = c.fromEverywhere(defaults, nil)
		return err
	})
	return rows, err
}

// homeEffects sums up what a COPY that runs on the home node alone may do.
func (c *command) homeEffects(defaults []usedDefault) (catalog.Effects, error) {
	effects := catalog.Effects{Traits: catalog.UsesHome}
	if effects.Add(c.homebound); c.table.Placement == catalog.Reference {
		effects.Traits |= catalog.WritesReference
	}
	for _, d := range defaults {
		effects.Add(d.Effects)
	}
	for _, source := range append([]string{c.where()}, c.table.WriteCode...) {
		code, err := c.view.Code(source)
		if err != nil {
			return effects, err
		}
		effects.Add(code)
	}
	return effects, nil
}

// fromAtHome runs the client's own statement, and passes its data on unread.
func (c *command) fromAtHome(effects catalog.Effects) (rows int64, err error) {
	if c.onServer() {
		return c.runOnServer(effects)
	}
	err = c.UseHome(effects, func(conn *node.Conn) error {
		response, err := conn.StartCopyIn(c.asWritten())
		if err != nil {
			return err
		}
		response = slices.Clone(response)
		crew := newCrew(c.Txn)
		f := crew.add(c.view.Map.Home())
		f.run(conn, nil)
		if err = c.checkPlacement(); err == nil {
			err = c.answer('G', response)
		}
		if err == nil {
			err = c.passOn(f)
		}
		crew.end(err)
		if rows = f.rows; err == nil || f.err != nil && !pgerr.Is(f.err, pgerrcode.QueryCanceled) && isCopyFail(err) {
			return f.err
		}
		if f.err != nil && isCopyFail(err) {
			pgerr.From(err).Where = pgerr.From(f.err).Where
		}
		return err
	})
	return rows, err
}

func (c *command) passOn(f *feed) error {
	for !f.crew.failed.Load() {
		data, err := c.receive()
		if f.data = append(f.data, data...); len(f.data) >= chunkSize || isCopyFail(err) || errors.Is(err, io.EOF) {
			f.push()
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// receive returns the client's next data. As in PostgreSQL, that is when a cancel request takes effect.
func (c *command) receive() ([]byte, error) {
	data, err := c.client.Receive()
	if err == nil {
		err = c.Txn.Canceled()
	}
	return data, err
}

// isCopyFail reports whether receive's error was asked for by a client that is still there.
func isCopyFail(err error) bool { return pgerr.Is(err, pgerrcode.QueryCanceled) }
