package ddl

import (
	"regexp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/sql"
)

// clockWord finds the input of a date or time that depends on when it is read.
var clockWord = regexp.MustCompile(`(?i)\b(now|today|tomorrow|yesterday)\b`)

// isConstant reports whether n is a literal that has one value on every node.
func isConstant(n *pg.Node) bool {
	for n.GetTypeCast() != nil {
		n = n.GetTypeCast().Arg
	}
	return n.GetAConst() != nil && !clockWord.MatchString(n.GetAConst().GetSval().GetSval())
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
		return v.TypeCast.Arg.GetAConst() != nil && !isConstant(n)
	}
	return false
}

// stopClock replaces each reading of the clock under expr with the home node's.
func (s *statement) stopClock(expr *pg.Node) error {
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
