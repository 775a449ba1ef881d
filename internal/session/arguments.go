package session

import (
	"bytes"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

// evaluate turns the arguments of EXECUTE into parameters of those types, in forms that no setting can change.
func (s *Session) evaluate(arguments []*pg.Node, types []uint32) (params [][]byte, formats wire.Formats, err error) {
	view, err := s.runner.AnyView()
	if err != nil {
		return nil, nil, err
	}
	values, formats := make([]string, len(types)), make(wire.Formats, len(types))
	for i, oid := range types {
		want, err := view.Type(oid, -1)
		if err != nil {
			return nil, nil, err
		}
		value, err := s.assignable(view.Schema, i+1, arguments[i], want)
		if err != nil {
			return nil, nil, err
		}
		// A cast to a domain would cut a value short. The node checks it as it binds the parameter.
		if values[i] = value + "::" + want.Bare; want.Binary {
			formats[i] = wire.Binary
		} else if !want.PrintsExactly() && !want.Pseudo {
			values[i] = "sherd.portable(" + values[i] + ")"
		}
	}
	query := "SELECT " + strings.Join(values, ", ")
	// What the arguments do, and the time that they read, belong to the statement's transaction.
	if slices.ContainsFunc(arguments, isComputed) || sql.ReadsClock(query) {
		s.runner.Txn.Begin()
	}
	_, err = s.runner.Query(query, exec.Args{ResultFormats: formats}, exec.Rows(func(row []byte) error {
		params = wire.Row(nil, bytes.Clone(row))
		return nil
	}))
	return params, formats, err
}

func isComputed(argument *pg.Node) bool {
	return sql.Contains(argument, func(n *pg.Node) bool {
		return n.GetFuncCall() != nil || n.GetSqlvalueFunction() != nil || n.GetAExpr() != nil
	})
}

// assignable returns an argument's SQL, in brackets, if an assignment could give it its parameter's type.
func (s *Session) assignable(schema catalog.Schema, number int, value *pg.Node, want catalog.Type) (string, error) {
	if sql.Contains(value, func(n *pg.Node) bool { return n.GetSubLink() != nil }) {
		return "", pgerr.Unsupported("cannot use subquery in EXECUTE parameter")
	}
	query, err := selectSQL([]*pg.Node{value})
	text := "(" + strings.TrimPrefix(query, "SELECT ") + ")"
	if constant := value.GetAConst(); err != nil || constant.GetSval() != nil || constant.GetIsnull() {
		return text, err
	}
	// Like EXECUTE, VALUES takes no aggregate and no set.
	var alone exec.Statement
	if err := s.runner.Read(&alone, "VALUES "+text, nil); err != nil {
		return "", err
	}
	described, err := s.runner.Describe(&alone)
	if err != nil {
		return "", err
	}
	have, err := schema.Type(described.Row.Fields[0].DataTypeOID, -1)
	if err != nil || have.Base == pgtype.RecordOID || want.Base == pgtype.RecordOID {
		return text, err
	}
	coercion, err := schema.Coercion(have.Base, want.Base)
	if err == nil && coercion == catalog.Explicit {
		err = pgerr.New(pgerrcode.DatatypeMismatch, "parameter $%d of type %s cannot be coerced to the expected type %s", number, have.SQL, want.SQL).
			WithHint("You will need to rewrite or cast the expression.")
	}
	return text, err
}

func selectSQL(values []*pg.Node) (string, error) {
	query := &pg.SelectStmt{}
	for _, value := range values {
		query.TargetList = append(query.TargetList, pg.MakeResTargetNodeWithVal(value, -1))
	}
	return sql.Deparse(&pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: query}})
}
