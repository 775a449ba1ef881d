package routine

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

// runQuery runs a statement that is written out, or computed.
func (f *frame) runQuery(q *plpgsql.Query, u use, all bool) (*rows, error) {
	if q.Dynamic != nil {
		return f.runDynamic(q, u, all)
	}
	l, params, err := f.ready(q.Static, u)
	if err != nil {
		return nil, err
	}
	return f.runFor(u, l.query, params, all)
}

func (f *frame) runFor(u use, q *query, params []value, all bool) (r *rows, err error) {
	if !u.tentative {
		return f.run(q, params, all)
	}
	undone, err := f.try(func() (err error) {
		r, err = f.run(q, params, all)
		return err
	})
	if undone {
		r.undone = true
	}
	return r, err
}

// ready links a statement, and reads its parameters.
func (f *frame) ready(s *plpgsql.SQL, u use) (*linked, []value, error) {
	l, err := f.link(s, u)
	if err == nil {
		err = f.checkAllowed(l.tree)
	}
	if err != nil {
		return nil, nil, err
	}
	params, err := f.paramsOf(l)
	return l, params, err
}

// checkAllowed refuses what PostgreSQL does not let a routine run.
func (f *frame) checkAllowed(stmt *pg.Node) error {
	if stmt.GetTransactionStmt() != nil {
		return pgerr.Unsupported("unsupported transaction command in a routine")
	}
	if c := stmt.GetCopyStmt(); c != nil && c.Filename == "" {
		return pgerr.Unsupported("cannot COPY to/from client in PL/pgSQL")
	}
	if f.Function.Volatility == "v" {
		return nil
	}
	writes := stmt.GetSelectStmt() == nil && stmt.GetVariableShowStmt() == nil && stmt.GetExplainStmt() == nil
	sql.Walk(stmt, func(n *pg.Node) bool {
		cte := n.GetCommonTableExpr()
		writes = writes || n.GetLockingClause() != nil || cte != nil && cte.Ctequery.GetSelectStmt() == nil
		return !writes
	})
	if writes {
		kind := strings.TrimSuffix(string(stmt.ProtoReflect().WhichOneof(stmt.ProtoReflect().Descriptor().Oneofs().Get(0)).Name()), "_stmt")
		return pgerr.Unsupported("%s is not allowed in a non-volatile function", strings.ToUpper(strings.ReplaceAll(kind, "_", " ")))
	}
	return nil
}

// runDynamic returns the result of the text's last statement.
func (f *frame) runDynamic(q *plpgsql.Query, u use, all bool) (r *rows, err error) {
	text, given, err := f.text(q.Dynamic)
	if err != nil {
		return nil, err
	}
	if !given {
		return nil, pgerr.New(pgerrcode.NullValueNotAllowedDataException, "query string argument of EXECUTE is null")
	}
	params, err := f.evaluateAll(q.Args)
	if err != nil {
		return nil, err
	}
	parts, err := sql.Parse(text)
	f.atomic++
	defer func() { f.atomic-- }()
	r = &rows{}
	for i := 0; err == nil && i < len(parts); i++ {
		if r.close(); parts[i].Tree.GetSelectStmt().GetIntoClause() != nil {
			return nil, pgerr.Unsupported("EXECUTE of SELECT ... INTO is not implemented")
		}
		own := text[parts[i].Start:parts[i].End]
		var filled bool
		filled, err = f.fillIn(parts[i].Tree)
		if spelled, failure := f.spellRecords(parts[i].Tree, params); failure != nil {
			return nil, failure
		} else if (filled || spelled) && err == nil {
			own, err = sql.Deparse(parts[i].Tree)
		}
		if err = cmp.Or(err, f.checkAllowed(parts[i].Tree), u.check(parts[i].Tree)); err == nil {
			r, err = f.runComputed(u, own, parts[i].Tree, slices.Clone(params[:usedParams(own, len(params))]), all)
		}
	}
	return r, err
}

func (f *frame) runComputed(u use, text string, tree *pg.Node, params []value, all bool) (*rows, error) {
	types, err := f.typesOf(params)
	if err != nil {
		return nil, err
	}
	q, err := f.prepare(u.prefix+text, types)
	if err == nil {
		err = f.refine(q, probe{tree: tree, text: text, types: types}, u)
	}
	if err != nil {
		return nil, err
	}
	return f.runFor(u, q, params, all)
}

// usedParams returns how many of the values of USING a statement needs.
func usedParams(text string, given int) (count int) {
	for token := range sql.Tokens(text) {
		if token.Kind == sql.Param {
			n, _ := strconv.Atoi(text[token.Start+1 : token.End])
			count = max(count, n)
		}
	}
	return min(count, given)
}

// useOf returns how much of a statement's result is read.
func (f *frame) useOf(s *plpgsql.Execute) use {
	switch {
	case s.Into == nil:
		return use{}
	case s.Strict || f.extra("too_many_rows") != "":
		return use{limit: 2}
	}
	return use{limit: 1}
}

func (f *frame) execute(s *plpgsql.Execute) error {
	if s.Static != nil {
		return f.postpone(s)
	}
	r, err := f.runDynamic(&s.Query, use{}, false)
	if err != nil {
		return err
	}
	return f.executed(s, r)
}

// executed takes in a statement's result.
func (f *frame) executed(s *plpgsql.Execute, r *rows) error {
	if err := f.identify(r.objects); err != nil {
		return err
	}
	if r.Verb == "CALL" && s.Static != nil {
		return f.storeOutputs(s.Static, r)
	}
	f.rowCount = r.processed()
	if s.Static != nil && r.query.stmt.Utility == nil && (r.Count >= 0 || r.shape != nil) {
		f.setFound(f.rowCount > 0)
	}
	if s.Into != nil && s.Static != nil && r.Verb == "SELECT" {
		f.rowCount = min(f.rowCount, int64(f.useOf(s).limit))
	}
	switch {
	case s.Into == nil && r.shape != nil && !s.Discards:
		return pgerr.New(pgerrcode.SyntaxError, "query has no destination for result data")
	case s.Into == nil:
		return nil
	case r.shape == nil:
		return pgerr.New(pgerrcode.SyntaxError, "INTO used with a command that cannot return data")
	case r.count == 0 && s.Strict:
		return pgerr.New(pgerrcode.NoDataFound, "query returned no rows")
	case r.count > 1:
		if err := f.checkOneRow(s.Static != nil, s.Strict || s.Static != nil && r.Verb != "SELECT" && r.Count >= 0); err != nil {
			return err
		}
	}
	return f.storeRow(s.Into, r.shape, r.values(r.first))
}

// storeOutputs assigns a procedure's results to the variables that CALL has passed for them.
func (f *frame) storeOutputs(s *plpgsql.SQL, r *rows) error {
	if r.shape == nil || f.Function.Language == "sql" {
		return nil
	}
	stmt, err := s.Parse()
	if err != nil {
		return err
	}
	schema, err := f.schema()
	if err != nil {
		return err
	}
	call := bind.ReadCall(stmt.GetCallStmt().Funccall)
	candidates, err := schema.Functions(call.Schema, call.Name)
	if err != nil {
		return err
	}
	var chosen []plpgsql.Ref
	for _, procedure := range candidates {
		var targets []plpgsql.Ref
		positions := procedure.Match(call.Names, true)
		for i, a := range procedure.Args {
			if passed := slices.Index(positions, i); a.IsOutput() && passed >= 0 && r.shape.has(len(targets), a) {
				targets = append(targets, s.Variable(call.Args[passed]))
			}
		}
		switch {
		case len(targets) != len(r.shape.types) || slices.ContainsFunc(targets, func(t plpgsql.Ref) bool { return t.Var == nil }):
		case chosen != nil && !slices.Equal(chosen, targets):
			return pgerr.Unsupported("cannot tell which arguments of the overloaded procedure %q are its outputs", call.Name).WithHint("Pass them by name.")
		default:
			chosen = targets
		}
	}
	if chosen == nil {
		return pgerr.New(pgerrcode.SyntaxError, "an output parameter of procedure %q has an argument that is not writable", call.Name)
	}
	for i, v := range r.values(r.first) {
		err = cmp.Or(err, f.store(chosen[i], v))
	}
	return err
}

// has reports whether field i can be an output parameter's.
func (s *shape) has(i int, a catalog.Argument) bool {
	return i < len(s.types) && (a.Name == "" || a.Name == s.names[i]) && (a.Type.Pseudo || a.Type.Base == s.types[i].Base)
}
