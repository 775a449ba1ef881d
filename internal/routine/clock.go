package routine

import (
	"bytes"
	"cmp"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/plan"
	"sherd/internal/sql"
)

// Each statement of a routine is a new one to the node that runs it, so statement_timestamp() is written into it as a constant.

// statementClock is the start of the client's statement, as its outermost routine sees it.
type statementClock struct {
	entered time.Time
	// first says that the statement began its transaction, and ended that the routine has since ended that.
	first, ended bool
	// text is the value, once it has been used.
	text string
}

// statementStart is never before now(), and equals it in a transaction's first statement.
func (f *frame) statementStart() (string, error) {
	c := &f.clock
	if c.text != "" {
		return c.text, nil
	}
	entered := c.entered.UTC().Format("2006-01-02 15:04:05.999999+00")
	if c.ended {
		return entered, nil
	} else if c.first {
		entered = "-infinity"
	}
	start, err := f.ask("SELECT sherd.portable(greatest($1, pg_catalog.now()))", plain(pgtype.TimestamptzOID, []byte(entered)))
	c.text = string(start.data)
	return c.text, err
}

// fillStatementTime reports whether a query has used that value.
func (f *frame) fillStatementTime(stmt *pg.Node) (found bool, err error) {
	const name = "statement_timestamp"
	if stmt.GetSelectStmt() == nil && stmt.GetInsertStmt() == nil && stmt.GetUpdateStmt() == nil && stmt.GetDeleteStmt() == nil && stmt.GetMergeStmt() == nil {
		return false, nil
	}
	sql.Walk(stmt, func(n *pg.Node) bool {
		if t := n.GetResTarget(); t.GetVal() != nil && bind.OutputName(t.Val) == name {
			t.Name = cmp.Or(t.Name, name)
		}
		if n.GetFuncCall() == nil || err != nil {
			return err == nil
		}
		if call := bind.ReadCall(n.GetFuncCall()); call.Name != name || len(call.Args) > 0 || cmp.Or(call.Schema, "pg_catalog") != "pg_catalog" {
			return true
		}
		var start string
		if start, err = f.statementStart(); err == nil {
			constant, _ := bind.Expression(sql.QuoteLiteral(start) + "::pg_catalog.timestamptz") // the text is valid
			n.Node, found = constant.Node, true
		}
		return false
	})
	return found, err
}

// meansNow reports whether v is the text that a date or a time reads as the start of the transaction. A node would read its own.
func meansNow(v value, to catalog.Type) bool {
	return catalog.IsText(v.oid) && plan.IsClockType(to) && bytes.EqualFold(v.data, []byte("now"))
}
