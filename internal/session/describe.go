package session

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/admin"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/wire"
)

// describe returns a statement's parameters and columns.
func (s *Session) describe(stmt *exec.Statement) (*exec.Description, error) {
	switch n := stmt.Utility.GetNode().(type) {
	case nil:
		if !stmt.Empty {
			return s.runner.Describe(stmt)
		}
	case *pg.Node_ExecuteStmt:
		if p := s.prepared[n.ExecuteStmt.Name]; p != nil {
			return &exec.Description{ParamTypes: stmt.Declared, Row: p.description.Row, RowBody: p.description.RowBody}, nil
		}
	case *pg.Node_FetchStmt:
		return s.describeCursor(n.FetchStmt.Portalname, stmt.Text, stmt.Declared)
	case *pg.Node_VariableShowStmt:
		return s.describeAtHome(admin.ShowQuery(strings.ToLower(n.VariableShowStmt.Name), stmt.Text), stmt.Declared)
	case *pg.Node_ExplainStmt,
		*pg.Node_DeclareCursorStmt, *pg.Node_SelectStmt:
		return s.describeAtHome(stmt.Text, stmt.Declared)
	case *pg.Node_CreateTableAsStmt:
		if n.CreateTableAsStmt.Query.GetExecuteStmt() == nil {
			return s.describeAtHome(stmt.Text, stmt.Declared)
		}
	}
	return &exec.Description{ParamTypes: stmt.Declared}, nil
}

func (s *Session) describeAtHome(text string, declared []uint32) (description *exec.Description, err error) {
	err = s.consultHome(func(c *node.Conn) error {
		described, err := c.Describe(text, declared)
		if err == nil {
			description, err = exec.NewDescription(described)
		}
		return err
	})
	return description, err
}

// DescribeStatement describes a prepared statement's parameters and columns.
func (s *Session) DescribeStatement(name []byte) error {
	p, err := s.lookUp(name)
	if err == nil && p.description.Row != nil {
		err = s.revalidate(p)
	}
	if err != nil {
		return err
	}
	s.out.Send(&pgproto3.ParameterDescription{ParameterOIDs: p.description.ParamTypes})
	s.describeRows(p.description, nil)
	return nil
}

// DescribePortal describes the columns of a portal.
func (s *Session) DescribePortal(name []byte) error {
	p, err := s.findPortal(name)
	if err != nil {
		return err
	}
	if s.state == failed && p.statement.description.Row != nil {
		return inFailedBlock()
	}
	p.described = s.out.Mark()
	s.describeRows(p.statement.description, p.args.ResultFormats)
	return nil
}

// Redescribe follows a change of the schema since Bind, which in PostgreSQL would have waited for it. So an
// unnamed statement gets the new columns, if the client has relied on nothing and has yet to see the old ones.
func (p *portal) Redescribe(d *exec.Description) error {
	stmt, formats := p.statement, p.args.ResultFormats
	switch {
	case stmt.Utility != nil && stmt.Utility.GetExecuteStmt() == nil, sameColumns(d.Row, stmt.description.Row):
		return nil
	case stmt.Named || stmt.Utility != nil || len(formats) > 1 || formats.At(0) != wire.Text || !p.session.out.Retract(p.described):
		return resultChanged()
	}
	stmt.description = &exec.Description{ParamTypes: stmt.description.ParamTypes, Row: d.Row, RowBody: d.RowBody}
	p.session.describeRows(stmt.description, formats)
	return nil
}

func (s *Session) describeRows(d *exec.Description, formats wire.Formats) {
	switch {
	case d.Row == nil:
		s.out.Message('n', nil)
	case !slices.Contains(formats, wire.Binary):
		s.out.Message('T', d.RowBody)
	default:
		row := pgproto3.RowDescription{Fields: slices.Clone(d.Row.Fields)}
		for i := range row.Fields {
			row.Fields[i].Format = formats.At(i)
		}
		s.out.Send(&row)
	}
}
