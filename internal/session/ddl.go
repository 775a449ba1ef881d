package session

import (
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/ddl"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// define runs a statement that changes the schema.
func (s *Session) define(stmt *exec.Statement, args *exec.Args) (exec.Result, error) {
	if stmt.Utility.GetLockStmt() != nil {
		defer s.runner.Txn.Postpone()()
	}
	create := stmt.Utility.GetCreateTableAsStmt()
	switch {
	case create.GetQuery().GetExecuteStmt() != nil:
		return s.createFromPrepared(create, args)
	case len(args.Params) == 0:
		return s.runDDL(stmt.Text, stmt.Utility)
	case create == nil && stmt.Utility.GetSelectStmt() == nil:
		return exec.Result{}, pgerr.Unsupported("this statement cannot take parameters").WithHint("Write the values into its text.")
	}
	description, err := s.describeAtHome(stmt.Text, stmt.Declared)
	if err != nil {
		return exec.Result{}, err
	}
	return s.defineWith(stmt.Utility, description.ParamTypes, args)
}

func (s *Session) runDDL(text string, tree *pg.Node) (exec.Result, error) {
	twins, err := s.holdCursorTables(tree)
	if err != nil {
		return exec.Result{}, err
	}
	replaces := ddl.MayReplace(tree)
	text, err = ddl.Run(s.runner.Client, ddl.Request{
		Text: text, Tree: tree, InBlock: s.state != idle,
		Execute: func(prefix, query string) (string, error) {
			result, err := s.runner.Query(query, exec.Args{Prefix: prefix}, exec.Discard)
			return string(result.AppendTag(nil)), err
		},
		Firing: s.runner.Firing,
	})
	for i := 0; i < len(twins) && err == nil; i++ { // after an error, the rollback closes them
		err = s.closeCursor(twins[i])
	}
	if err == nil && tree.GetAlterTableStmt() != nil {
		s.runner.UseClock(s.home()) // new columns have been filled by it
	}
	if c := s.runner.Client; err == nil && replaces && !s.replacing && c.Changed() {
		s.replacing = true
		end := func() { s.replacing = false }
		c.Txn.AddHook(txn.Hook{Committing: func() error { return ddl.TurnAwayWrites(c) }, Done: end, Undone: end})
	}
	return tag(text), err
}

// createFromPrepared runs CREATE TABLE AS EXECUTE with the prepared query in place of its name.
func (s *Session) createFromPrepared(create *pg.CreateTableAsStmt, args *exec.Args) (exec.Result, error) {
	p, inner, err := s.bindSQL(create.Query.GetExecuteStmt(), args)
	if err != nil {
		return exec.Result{}, err
	}
	if p.Empty || p.Utility != nil {
		return exec.Result{}, notASelect()
	}
	create = sql.Clone(create)
	if create.Query, err = bind.ParseFragment(p.Text); err != nil {
		return exec.Result{}, err
	}
	if create.Query.GetSelectStmt() == nil {
		return exec.Result{}, notASelect()
	}
	result, err := s.defineWith(&pg.Node{Node: &pg.Node_CreateTableAsStmt{CreateTableAsStmt: create}}, p.description.ParamTypes, inner)
	if create.Into.SkipData && !create.IfNotExists { // PostgreSQL runs the query for no rows
		result = tag("SELECT 0")
	}
	return result, err
}

func notASelect() error {
	return pgerr.New(pgerrcode.WrongObjectType, "prepared statement is not a SELECT")
}

// defineWith writes the values of its parameters into a statement, and runs it.
func (s *Session) defineWith(tree *pg.Node, types []uint32, args *exec.Args) (exec.Result, error) {
	values, err := s.constants(types, args)
	if err != nil {
		return exec.Result{}, err
	}
	tree = sql.Clone(tree)
	sql.Walk(tree, func(n *pg.Node) bool {
		// A cast would name the column after its type.
		if target := n.GetResTarget(); target != nil && target.Name == "" && target.Val.GetParamRef() != nil {
			target.Name = "?column?"
		}
		if param := n.GetParamRef(); param != nil {
			n.Node = sql.Clone(values[param.Number-1]).Node
		}
		return true
	})
	text, err := sql.Deparse(tree)
	if err != nil {
		return exec.Result{}, err
	}
	result, err := s.runDDL(text, tree)
	if e, ok := errors.AsType[*pgerr.Error](err); ok {
		e.Position = 0
	}
	return result, err
}

// constants returns each parameter as SQL.
func (s *Session) constants(types []uint32, args *exec.Args) (values []*pg.Node, err error) {
	if len(types) == 0 {
		return nil, nil
	}
	calls := make([]string, len(types))
	for i := range calls {
		calls[i] = "pg_catalog.convert_to(sherd.constant($" + strconv.Itoa(i+1) + "), 'UTF8')"
	}
	var result node.Result
	err = s.consultHome(func(c *node.Conn) error {
		result, err = c.Run(&node.Statement{
			SQL: "SELECT pg_catalog.unnest(ARRAY[" + strings.Join(calls, ", ") + "])", ParamTypes: types,
			Params: args.Params, ParamFormats: args.ParamFormats, ResultFormats: wire.Formats{wire.Binary},
		})
		return err
	})
	values = make([]*pg.Node, len(result.Rows))
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = bind.Expression(string(result.Rows[i][0]))
	}
	return values, err
}

// editsCatalog reports whether n writes a system catalog that every node has its own copy of.
func (s *Session) editsCatalog(n *pg.Node) (bool, error) {
	table := ddl.WrittenBy(n)
	if !strings.HasPrefix(table.GetRelname(), "pg_") {
		return false, nil
	}
	r, err := s.relation(table)
	return r != nil && catalog.OnEveryNode(r.Schema, r.Name), err
}

// editingCatalog returns what runs such a write: it is a schema change.
func (s *Session) editingCatalog(tree *pg.Node) (*exec.Substitute, error) {
	plain := ddl.WrittenBy(tree) != nil && tree.GetInsertStmt().GetReturningList() == nil && tree.GetUpdateStmt().GetReturningList() == nil &&
		tree.GetDeleteStmt().GetReturningList() == nil && tree.GetMergeStmt().GetReturningList() == nil
	if !plain {
		return nil, pgerr.Unsupported("a write to a system catalog cannot return rows").WithHint("Make it a statement of its own, without RETURNING.")
	}
	return &exec.Substitute{Run: func(types []uint32, args *exec.Args, _ exec.Sink) (exec.Result, error) {
		result, err := s.defineWith(tree, types, args)
		if end := strings.LastIndexByte(result.Verb, ' '); err == nil {
			result.Count, err = strconv.ParseInt(result.Verb[end+1:], 10, 64)
			result.Verb = result.Verb[:end]
		}
		return result, err
	}}, nil
}
