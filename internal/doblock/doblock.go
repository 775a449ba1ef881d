// Package doblock runs the DO blocks of migrations: those that change the schema, or
// write distributed tables.
//
// PostgreSQL follows the block's logic, in a rehearsal on the home node that is then
// rolled back. The rehearsal records each statement that the block runs for its effect,
// a step, unless an exception handler undoes it. The steps are then run one by one, as
// if the client had sent them.
//
// That is right if the logic saw what it would have seen on one server. In the rehearsal
// DDL really runs, so the catalogs are true, but writes are only checked. So the block
// is refused if its logic reads a distributed table, reads any table after the first step,
// has an effect of its own, or would have caught an error that only the real run meets.
//
// scan.go finds the steps, and rehearsal.go and variables.go rewrite them. The SQL is in
// package catalog: home/51_rehearsal.sql.
package doblock

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/ddl"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// halted is the constraint that is named in the error by which a rehearsal gives up.
const halted = "sherd_rehearsal"

var takeSteps = node.Prepared("SELECT * FROM sherd.take_steps($1)")

func refuse(cause string) *pgerr.Error {
	return pgerr.Unsupported("cannot run this DO block across nodes: %s", cause).
		WithHint("Send the statements from the application, or split the block so that each part makes its decisions first.")
}

// Run runs a block's body in the open transaction. execute runs one statement as the
// client's own and drops its result; if quiet, the client has had its notices.
func Run(c *cluster.Client, body string, execute func(statement string, quiet bool) error) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	b, err := scan(body)
	if err == nil {
		body, err = b.withoutOwnObjects(view.Schema)
	}
	if err == nil {
		b, err = scan(body)
	}
	if err != nil {
		return err
	}
	script, err := b.rehearsal(view.Schema)
	if err != nil {
		return err
	}
	records, err := b.rehearse(c, view, script)
	if err != nil {
		return err
	}
	for _, r := range records {
		for _, statement := range r.statements {
			if err := execute(statement, !r.Skipped); err != nil {
				return b.explain(err)
			}
		}
	}
	return nil
}

// record is one run of a step.
type record struct {
	Text    string
	Args    []*string // the values of $1 and so on, as SQL
	Skipped bool      // the rehearsal only checked it

	statements []string
}

func (b *block) rehearse(c *cluster.Client, view cluster.View, script string) ([]*record, error) {
	if err := c.Txn.Savepoint(halted); err != nil {
		return nil, err
	}
	conn, err := c.Txn.Conn(view.Map.Home(), txn.Write)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Query("DO " + sql.QuoteLiteral(script)); err != nil {
		e := pgerr.From(placement.Redact(err))
		if e.ConstraintName == halted {
			return nil, refuse(e.Message)
		}
		return nil, e
	}
	steps, err := conn.Run(placement.WithSecret(c, takeSteps))
	if err != nil {
		return nil, placement.Redact(err)
	}
	records := make([]*record, len(steps.Rows))
	for i, row := range steps.Rows {
		if err := json.Unmarshal(row[0], &records[i]); err != nil {
			return nil, err
		}
		if err := records[i].split(); err != nil {
			conn.Spend() // the step may have left something in the back end
			return nil, err
		}
	}
	// The logic may have called a function that the block made.
	if slices.ContainsFunc(records, func(r *record) bool { return Mentions(r.Text, "function", "procedure") }) {
		if err := checkLogic(b.logic, catalog.Schema{Scope: catalog.NewScope(view.Map, nil), Home: view.Home}); err != nil {
			return nil, err
		}
	}
	if err := c.Txn.RollbackTo(halted); err != nil {
		return nil, err
	}
	return records, c.Txn.Release(halted)
}

// split works out the record's statements.
func (r *record) split() error {
	var text strings.Builder
	at := 0
	for token := range sql.Tokens(r.Text) {
		if i := paramIndex(r.Text, token); i >= 0 && i < len(r.Args) && r.Args[i] != nil {
			text.WriteString(r.Text[at:token.Start] + *r.Args[i])
			at = token.End
		}
	}
	filled := text.String() + r.Text[at:]
	parts, err := sql.Parse(filled)
	for _, part := range parts {
		statement := filled[part.Start:part.End]
		if !replayable(part.Tree) {
			return refuse("it runs " + strings.TrimSpace(statement))
		}
		r.statements = append(r.statements, statement)
	}
	return placement.Redact(err)
}

func replayable(tree *pg.Node) bool {
	switch tree.Node.(type) {
	case *pg.Node_SelectStmt, *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt,
		*pg.Node_VariableSetStmt, *pg.Node_ConstraintsSetStmt, *pg.Node_NotifyStmt, *pg.Node_ListenStmt, *pg.Node_UnlistenStmt:
		return true
	}
	return ddl.Handles(tree)
}

// explain returns the error of a step's real run, unless the block might have caught it.
func (b *block) explain(err error) error {
	e := pgerr.From(placement.Redact(err))
	// The rehearsal has met every error that is about the schema alone.
	aboutSchema := func(condition string) bool {
		return strings.HasPrefix(condition, "duplicate_") || strings.HasPrefix(condition, "undefined_")
	}
	mayCatch := slices.ContainsFunc(b.conditions, func(condition string) bool {
		return !aboutSchema(condition) || pgerrcode.IsSyntaxErrororAccessRuleViolation(e.Code)
	})
	if !mayCatch || e.Fatal() || e.Code == pgerrcode.FeatureNotSupported || e.Code == pgerrcode.QueryCanceled {
		return e
	}
	return refuse("a statement failed where its exception handlers cannot catch the error").WithDetail("%s", e)
}
