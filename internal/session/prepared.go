package session

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
)

// prepared is a statement of Parse or of PREPARE, which share their names.
type prepared struct {
	exec.Statement
	// description is what the client was promised.
	description *exec.Description
	// checked is the latest description that was found to keep the promise.
	checked *exec.Description

	// What follows is for pg_prepared_statements.
	source string // the text that held its PREPARE, if it had one
	made   time.Time
	runs   int
}

// Parse prepares a statement.
func (s *Session) Parse(name, text string, declared []uint32) error {
	s.startStatement()
	defer s.endStatement()
	text, err := s.runner.Charset.Decode(text)
	if err == nil { // it may wait for a lock
		began := time.Now()
		s.entry.Begin(text, began, s.state == idle)
		err = s.prepare(name, text, declared)
		if took := time.Since(began); s.isSlow(took) {
			s.logSlow(text, "parse", took, err)
		}
	}
	if err == nil {
		s.out.Message('1', nil)
	}
	return err
}

func (s *Session) prepare(name, text string, declared []uint32) error {
	p := &s.unnamed
	if name == "" {
		delete(s.prepared, "")
	}
	if name != "" || len(s.portals) > 0 { // a portal may still need the last unnamed statement
		p = &prepared{}
	}
	if err := s.runner.Read(&p.Statement, text, declared); err != nil {
		return err
	}
	if p.Parts != nil {
		return pgerr.New(pgerrcode.SyntaxError, "cannot insert multiple commands into a prepared statement")
	}
	var err error
	if !p.Empty {
		err = s.checkNotFailed(&p.Statement)
	}
	if err == nil {
		p.description, err = s.describe(&p.Statement)
	}
	if err != nil {
		return err
	}
	if s.prepared[name] != nil {
		return pgerr.New(pgerrcode.DuplicatePreparedStatement, "prepared statement %q already exists", name)
	}
	if name != "" {
		if err := s.held.admit(len(s.prepared)+len(s.portals), len(text), s.holdings); err != nil {
			return err
		}
	}
	p.Named, p.checked, s.prepared[name] = name != "", p.description, p
	if p.Named {
		p.made = time.Now()
	}
	return nil
}

func (s *Session) lookUp(name []byte) (*prepared, error) {
	switch p := s.prepared[string(name)]; {
	case p != nil:
		return p, nil
	case len(name) == 0:
		return nil, pgerr.New(pgerrcode.InvalidSQLStatementName, "unnamed prepared statement does not exist")
	}
	return nil, pgerr.New(pgerrcode.InvalidSQLStatementName, "prepared statement %q does not exist", name)
}

// revalidate fails, as PostgreSQL does, if the schema has changed the statement's columns.
// Its parameters keep their types, since the client encodes values by those.
func (s *Session) revalidate(p *prepared) error {
	if err := s.checkNotFailed(&p.Statement); err != nil || p.Utility != nil || p.Empty {
		return err
	}
	current, err := s.runner.Describe(&p.Statement)
	if err != nil || current == p.checked {
		return err
	}
	if promised := p.description.ParamTypes; !slices.Equal(current.ParamTypes, promised) {
		named := p.Named
		err = s.runner.Read(&p.Statement, p.Text, promised)
		if p.Named = named; err == nil {
			current, err = s.runner.Describe(&p.Statement)
		}
		if err != nil {
			return err
		}
	}
	if !sameColumns(current.Row, p.description.Row) {
		return resultChanged()
	}
	p.checked = current
	return nil
}

func resultChanged() error {
	e := pgerr.Unsupported("cached plan must not change result type")
	e.Routine = "RevalidateCachedQuery" // drivers look for it, to prepare again
	return e
}

func sameColumns(a, b *pgproto3.RowDescription) bool {
	return a == nil && b == nil || a != nil && b != nil && slices.EqualFunc(a.Fields, b.Fields, func(x, y pgproto3.FieldDescription) bool {
		return bytes.Equal(x.Name, y.Name) && x.DataTypeOID == y.DataTypeOID && x.TypeModifier == y.TypeModifier
	})
}

// CloseStatement drops a prepared statement, if it exists.
func (s *Session) CloseStatement(name []byte) {
	delete(s.prepared, string(name))
	s.out.Message('3', nil)
}

func (s *Session) prepareSQL(text string, stmt *pg.PrepareStmt) error {
	var declared []uint32
	if len(stmt.Argtypes) > 0 {
		// A parameter's description has a domain, where a column's has only its base type.
		params := make([]*pg.Node, len(stmt.Argtypes))
		for i, typeName := range stmt.Argtypes {
			param := pg.MakeParamRefNode(int32(i+1), -1)
			params[i] = &pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: param, TypeName: typeName.GetTypeName()}}}
		}
		query, err := selectSQL(params)
		if err != nil {
			return err
		}
		types, err := s.describeAtHome(query, nil)
		if err != nil {
			return err
		}
		declared = slices.Clone(types.ParamTypes)
		for i, typeName := range stmt.Argtypes {
			if names := bind.Names(typeName.GetTypeName().Names); names[len(names)-1] == "unknown" {
				declared[i] = 0
			}
		}
	}
	start := after(text, "as", 2)
	if err := s.prepare(stmt.Name, text[start:], declared); err != nil {
		return pgerr.Shift(err, text[:start], "")
	}
	s.prepared[stmt.Name].source = cmp.Or(s.source, text)
	return nil
}

func (s *Session) executeSQL(stmt *pg.ExecuteStmt, args *exec.Args, sink exec.Sink) (exec.Result, error) {
	p, inner, err := s.bindSQL(stmt, args)
	if err != nil {
		return exec.Result{}, err
	}
	if p.Utility != nil {
		return s.utility(&p.Statement, inner, sink)
	}
	s.running = p.Text
	return s.runner.Run(&p.Statement, inner, sink)
}

// bindSQL evaluates the arguments of EXECUTE.
func (s *Session) bindSQL(stmt *pg.ExecuteStmt, args *exec.Args) (*prepared, *exec.Args, error) {
	p, err := s.lookUp([]byte(stmt.Name))
	if err == nil {
		err = s.revalidate(p)
	}
	if err != nil {
		return nil, nil, err
	}
	p.runs++
	inner, types := &exec.Args{ResultFormats: args.ResultFormats, Describe: args.Describe}, p.description.ParamTypes
	if len(types) == 0 {
		return p, inner, nil
	}
	if len(stmt.Params) != len(types) {
		return nil, nil, pgerr.New(pgerrcode.SyntaxError, "wrong number of parameters for prepared statement %q", stmt.Name).
			WithDetail("Expected %d parameters but got %d.", len(types), len(stmt.Params))
	}
	inner.Params, inner.ParamFormats, err = s.evaluate(stmt.Params, types)
	return p, inner, err
}

func (s *Session) deallocate(stmt *pg.DeallocateStmt) (exec.Result, error) {
	if stmt.Isall {
		s.deallocateAll()
		return tag("DEALLOCATE ALL"), nil
	}
	_, err := s.lookUp([]byte(stmt.Name))
	delete(s.prepared, stmt.Name)
	return tag("DEALLOCATE"), err
}

func (s *Session) deallocateAll() {
	maps.DeleteFunc(s.prepared, func(name string, _ *prepared) bool { return name != "" })
}
