package ddl

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/node"
	"sherd/internal/sql"
)

// isConstant reports whether n is a literal that has one value on every node.
func isConstant(n *pg.Node) bool {
	return uncast(n).GetAConst() != nil && !namesClock(uncast(n)) && !sql.Contains(n, isNodesOwn)
}

func uncast(n *pg.Node) *pg.Node {
	for n.GetTypeCast() != nil {
		n = n.GetTypeCast().Arg
	}
	return n
}

// namesClock reports whether n is the input of a date or time that depends on when it is read.
func namesClock(n *pg.Node) bool {
	return sql.ClockWords.MatchString(n.GetAConst().GetSval().GetSval())
}

// askExactly is ask for the text of a definition, whose constants must be read back as the same values.
func (s *statement) askExactly(query string, args ...string) (node.Result, error) {
	defer s.setTemporarily("datestyle", "ISO")()
	defer s.setTemporarily("extra_float_digits", "3")()
	return s.ask(query, args...)
}

// copyStored replaces a definition that has such an input with what the home node has made of it. query returns that, as a statement.
func (s *statement) copyStored(definition *pg.Node, query string, args ...string) error {
	if !sql.Contains(definition, namesClock) {
		return nil
	}
	found, err := s.askExactly(query, args...)
	if err != nil || found.Value() == "" {
		return err
	}
	stored, err := parseStatement(found.Value())
	if err != nil {
		return err
	}
	if definition.GetSelectStmt() == nil {
		stored = stored.GetSelectStmt().TargetList[0].GetResTarget().Val
	}
	definition.Node = stored.Node
	return nil
}

// copyDefault is copyStored for the expression of a column: its default, or what generates it.
func (s *statement) copyDefault(column string, expr *pg.Node) error {
	return s.copyStored(expr, `SELECT 'SELECT ' || pg_catalog.pg_get_expr(adbin, adrelid) FROM pg_catalog.pg_attrdef JOIN pg_catalog.pg_attribute
		ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = $1::pg_catalog.regclass AND attname = $2`, s.subjects[0].SQL(), column)
}

// defineOnWorkers runs the definition of a view, a domain or a policy, with the moments that the home node has read into it.
func (s *statement) defineOnWorkers() (err error) {
	if !sql.ReadsClock(s.Text) {
		return s.onWorkers(s.Text)
	}
	const domainDefault = "SELECT 'SELECT ' || pg_catalog.pg_get_expr(typdefaultbin, 0) FROM pg_catalog.pg_type WHERE oid = $1::pg_catalog.regtype"
	tree, subject := sql.Clone(s.Tree), s.subjects[0].SQL()
	copyPolicy := func(name string, using, check *pg.Node) error {
		const query = "SELECT 'SELECT ' || pg_catalog.pg_get_expr(%s, polrelid) FROM pg_catalog.pg_policy WHERE polrelid = $1::pg_catalog.regclass AND polname = $2"
		if err := s.copyStored(using, fmt.Sprintf(query, "polqual"), subject, name); err != nil {
			return err
		}
		return s.copyStored(check, fmt.Sprintf(query, "polwithcheck"), subject, name)
	}
	switch n := tree.Node.(type) {
	case *pg.Node_ViewStmt:
		err = s.copyStored(n.ViewStmt.Query, "SELECT pg_catalog.pg_get_viewdef($1::pg_catalog.regclass)", subject)
	case *pg.Node_CreateDomainStmt:
		err = s.copyStored(constraint(&pg.ColumnDef{Constraints: n.CreateDomainStmt.Constraints}, pg.ConstrType_CONSTR_DEFAULT).GetRawExpr(), domainDefault, subject)
	case *pg.Node_AlterDomainStmt:
		if n.AlterDomainStmt.Subtype == "T" { // SET DEFAULT
			err = s.copyStored(n.AlterDomainStmt.Def, domainDefault, subject)
		}
	case *pg.Node_CreatePolicyStmt:
		err = copyPolicy(n.CreatePolicyStmt.PolicyName, n.CreatePolicyStmt.Qual, n.CreatePolicyStmt.WithCheck)
	case *pg.Node_AlterPolicyStmt:
		err = copyPolicy(n.AlterPolicyStmt.PolicyName, n.AlterPolicyStmt.Qual, n.AlterPolicyStmt.WithCheck)
	}
	if err != nil {
		return err
	}
	return s.treeOnWorkers(tree)
}

// readsClock reports whether n is the time at which the transaction or the statement began.
func readsClock(n *pg.Node) bool {
	switch v := n.Node.(type) {
	case *pg.Node_FuncCall:
		schema, name := splitName(v.FuncCall.Funcname)
		return len(v.FuncCall.Args) == 0 && (schema == "" || schema == "pg_catalog") &&
			slices.Contains([]string{"now", "transaction_timestamp", "statement_timestamp"}, name)
	case *pg.Node_SqlvalueFunction:
		return v.SqlvalueFunction.Op <= pg.SQLValueFunctionOp_SVFOP_LOCALTIMESTAMP_N
	case *pg.Node_TypeCast:
		return namesClock(uncast(n))
	}
	return false
}

// castClockWords gives each bare input such as 'now' under expr, an expression over table, the type that PostgreSQL finds for it.
func (s *statement) castClockWords(table *object, expr *pg.Node) (err error) {
	sql.Walk(expr, func(n *pg.Node) bool {
		if err != nil || !namesClock(n) {
			return err == nil
		}
		word := n.Node
		n.Node = pg.MakeParamRefNode(1, -1).Node
		var text string
		var cast *pg.Node
		if text, err = expressionText(expr); err == nil {
			cast, err = s.storedExpression("SELECT 'NULL::' || sherd.time_parameter($1)", "SELECT "+text+" FROM "+table.SQL())
		}
		if n.Node = word; cast != nil {
			cast.GetTypeCast().Arg.Node, n.Node = word, cast.Node
		}
		return false
	})
	return err
}

// stopClock replaces each reading of the clock under expr, which is cast to a column's type, with the home node's.
func (s *statement) stopClock(table *object, expr *pg.Node, to *pg.TypeName) error {
	if err := s.castClockWords(table, &pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: expr, TypeName: to}}}); err != nil {
		return err
	}
	var readings []*pg.Node
	sql.Walk(expr, func(n *pg.Node) bool {
		found := readsClock(n)
		if found {
			readings = append(readings, n)
		}
		return !found
	})
	for _, n := range readings {
		text, err := expressionText(n)
		if err != nil {
			return err
		}
		value, err := s.storedExpression("SELECT pg_catalog.format('%L::%s', sherd.portable(v), " +
			"pg_catalog.format_type(pg_catalog.pg_typeof(v), -1)) FROM (SELECT " + text + ") s (v)")
		if err != nil {
			return err
		}
		n.Node = value.Node
	}
	return nil
}
