package routine

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

// linked is a piece of SQL with parameters in place of its variables.
type linked struct {
	*query
	tree   *pg.Node
	params []param
	// assumes holds what it took for granted of variables whose types can change.
	assumes []assumption

	// An expression may be a variable (direct), a row of the query's columns (asRow), or simple.
	direct plpgsql.Ref
	asRow  bool
	simple *simple
	// untyped says that it is a string constant, whose type an assignment chooses.
	untyped bool
	// counts says that PL/pgSQL runs it as a query, which sets ROW_COUNT.
	counts bool
}

// param is a variable or a field. With exists, it is only whether a row is not NULL, and with an index one element.
type param struct {
	plpgsql.Ref
	exists bool
	index  plpgsql.Ref
}

type assumption struct {
	variable *plpgsql.Var
	oid      uint32
	shape    *shape
}

// use is what a piece of SQL is linked for. Each piece has only one.
type use struct {
	expression bool
	// limit is how many rows are read, or 0 for all.
	limit int
	// prefix makes it part of another statement.
	prefix string
	// tentative runs it under a savepoint.
	tentative bool
	// returned says that its rows are the routine's, and must have exactly their types.
	returned bool
}

// check refuses a statement that cannot follow the prefix.
func (u use) check(stmt *pg.Node) error {
	if u.prefix == "" || stmt.GetSelectStmt() != nil {
		return nil
	}
	return pgerr.Unsupported("a routine that spans nodes can open a cursor only for a query").WithHint("Read its rows with FOR, or RETURN QUERY.")
}

func (f *frame) link(s *plpgsql.SQL, u use) (*linked, error) {
	schema, err := f.schema()
	if err != nil {
		return nil, err
	}
	cache := f.linked
	if l := cache[s.Index]; l != nil && u.prefix == "" && !f.awaits(l.assumes) && f.holds(l.assumes) {
		return l, nil
	}
	if f.waiting() > 0 { // it may fail, and must see records as they will be
		if err := f.flush(); err != nil {
			return nil, err
		}
		return f.link(s, u)
	}
	k := &linker{Schema: schema, frame: f, linked: &linked{}, declared: map[*pg.ParamRef]catalog.Type{}, spelled: map[*pg.SubLink]*shape{}}
	if k.tree, err = s.Parse(); err != nil {
		return nil, err
	}
	if targets := k.tree.GetSelectStmt().GetTargetList(); u.expression && len(targets) == 1 && len(k.tree.GetSelectStmt().FromClause) == 0 {
		k.direct = s.Variable(targets[0].GetResTarget().Val)
		if _, composite := k.Fields(k.direct.Var); k.direct.Field == "*" || k.direct.Field != "" && !composite || !isBare(k.tree.GetSelectStmt()) {
			k.direct = plpgsql.Ref{}
		}
	}
	k.counts = u.expression && (!isBare(k.tree.GetSelectStmt()) || sql.Contains(k.tree, func(n *pg.Node) bool { return n.GetSubLink() != nil }))
	// Of the statements that take variables, these take no parameters.
	k.once = k.tree.GetCreateTableAsStmt() != nil
	k.inline = k.once
	if k.direct.Var == nil {
		err = k.compile(s, u)
	}
	if err == nil && !k.once && u.prefix == "" {
		cache[s.Index] = k.linked
	}
	return k.linked, err
}

func (f *frame) awaits(assumptions []assumption) bool {
	return slices.ContainsFunc(assumptions, func(a assumption) bool { return slices.Contains(f.batch.targets, a.variable) })
}

func (f *frame) holds(assumptions []assumption) bool {
	return !slices.ContainsFunc(assumptions, func(a assumption) bool {
		return f.values[a.variable.Slot].oid != a.oid || !f.shapeAt(a.variable).equal(a.shape)
	})
}

// linker is the plpgsql.Linker of one piece of SQL.
type linker struct {
	catalog.Schema
	frame *frame
	*linked
	types []uint32
	// declared holds the type of each parameter's use that has a collation, a domain or a modifier, which the parameter lacks.
	declared map[*pg.ParamRef]catalog.Type
	// spelled holds the fields of what stands for each anonymous record.
	spelled map[*pg.SubLink]*shape
	// inline puts in the values themselves. once says that the result is good for one run.
	inline, once bool
}

func (k *linker) compile(s *plpgsql.SQL, u use) (err error) {
	if k.tree, err = s.Link(k); err != nil {
		return err
	}
	if err := cmp.Or(u.check(k.tree), k.nameCursors(s), k.applyDeclared(u), k.fillIn(k.tree)); err != nil {
		return err
	}
	if u.expression {
		k.simple = k.simplify(k.tree.GetSelectStmt())
	}
	if u.expression && k.simple == nil && !k.counts && len(k.params) > 0 {
		if err := k.hideValues(); err != nil {
			return err
		}
	}
	text := s.Text
	if query := k.tree.GetSelectStmt(); query != nil {
		k.adapt(query, u)
	}
	if k.tree.GetSelectStmt() != nil || len(k.params) > 0 || k.once {
		if text, err = sql.Deparse(k.tree); err != nil {
			return err
		}
	}
	if k.query, err = k.frame.prepare(u.prefix+text, k.types); err != nil {
		return err
	}
	k.stmt.Named = !k.once
	if !u.expression || k.asRow {
		return k.frame.refine(k.query, probe{k.tree, text, k.types, k.spelled}, u)
	}
	if k.result == nil || len(k.result.types) != 1 {
		return pgerr.New(pgerrcode.SyntaxError, "query returned %d columns", len(k.tree.GetSelectStmt().GetTargetList()))
	}
	if targets := k.tree.GetSelectStmt().GetTargetList(); len(targets) == 1 {
		k.untyped = targets[0].GetResTarget().Val.GetAConst().GetSval() != nil
	}
	if k.simple != nil && k.simple.oid != k.result.types[0].Base {
		k.simple = nil
	}
	return nil
}

func (k *linker) fillIn(stmt *pg.Node) error {
	filled, err := k.frame.fillIn(stmt)
	k.once = k.once || filled
	return err
}

// fillIn writes into a statement what no node knows, and reports whether it has.
func (f *frame) fillIn(stmt *pg.Node) (bool, error) {
	rows, err := f.fillTransitions(stmt)
	if err != nil {
		return false, err
	}
	timed, err := f.fillStatementTime(stmt)
	return rows || timed, err
}

// adapt has a query return no more than is wanted of it.
func (k *linker) adapt(query *pg.SelectStmt, u use) {
	if count := query.LimitCount; u.limit > 0 && (len(query.FromClause) > 0 || query.Larg != nil || !u.expression && k.callsSet(query)) {
		query.LimitCount = pg.MakeAConstIntNode(int64(u.limit), -1)
		switch own := count.GetAConst().GetIval(); {
		case count == nil, own.GetIval() >= int32(u.limit):
			query.LimitOption = pg.LimitOption_LIMIT_OPTION_COUNT
		case own != nil || query.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES:
			query.LimitCount = count
		default:
			query.LimitCount, _ = bind.Expression("least($1::pg_catalog.int8, $2)", count, query.LimitCount) // the text is valid
		}
	}
	if !u.expression || len(query.TargetList) != 1 || len(query.FromClause) > 0 {
		return
	}
	// The text of an anonymous record would not say its fields' types.
	if call := query.TargetList[0].GetResTarget().Val; k.returnsFields(call.GetFuncCall()) {
		query.TargetList, k.asRow = []*pg.Node{pg.MakeResTargetNodeWithVal(pg.MakeColumnRefNode([]*pg.Node{pg.MakeAStarNode()}, -1), -1)}, true
		query.FromClause = []*pg.Node{pg.MakeSimpleRangeFunctionNode([]*pg.Node{pg.MakeListNode([]*pg.Node{call, {}})})}
		return
	}
	if query.TargetList[0].GetResTarget().Val.GetRowExpr() == nil {
		return
	}
	fields := query.TargetList[0].GetResTarget().Val.GetRowExpr().Args
	query.TargetList, k.asRow = nil, true
	for i, field := range fields {
		query.TargetList = append(query.TargetList, pg.MakeResTargetNodeWithNameAndVal("f"+strconv.Itoa(i+1), field, -1))
	}
}

// callsSet reports whether a query's outputs may call a built-in function that returns a set.
func (k *linker) callsSet(query *pg.SelectStmt) bool {
	return slices.ContainsFunc(query.TargetList, func(target *pg.Node) bool {
		return sql.Contains(target, func(n *pg.Node) bool {
			if n.GetFuncCall() == nil {
				return false
			}
			name := bind.ReadCall(n.GetFuncCall())
			functions, _ := k.Functions(name.Schema, name.Name) // preparing the query finds the error again
			return slices.ContainsFunc(functions, func(f *catalog.Function) bool { return f.Set && f.Schema == "pg_catalog" })
		})
	})
}

// returnsFields reports whether a call surely returns one record, which is made of several outputs.
func (k *linker) returnsFields(call *pg.FuncCall) bool {
	if call == nil {
		return false
	}
	name := bind.ReadCall(call)
	functions, _ := k.Functions(name.Schema, name.Name) // preparing the query finds the error again
	return len(functions) > 0 && !slices.ContainsFunc(functions, func(f *catalog.Function) bool {
		return f.Set || f.Strict || f.Returns.OID != pgtype.RecordOID || !slices.ContainsFunc(f.Args, catalog.Argument.IsOutput)
	})
}

// nameCursors gives WHERE CURRENT OF the name that its cursor variable has now.
func (k *linker) nameCursors(s *plpgsql.SQL) (err error) {
	current := cmp.Or(k.tree.GetUpdateStmt().GetWhereClause(), k.tree.GetDeleteStmt().GetWhereClause()).GetCurrentOfExpr()
	if current == nil {
		return nil
	}
	if v := s.Variable(bind.ColumnRef("", current.CursorName)).Var; v != nil {
		k.once = true
		current.CursorName, err = k.frame.cursorName(v)
	}
	return err
}

func (k *linker) Fields(v *plpgsql.Var) ([]string, bool) {
	if v == nil || k.frame.kinds[v.Slot] == nil {
		return nil, false
	}
	k.assume(v)
	if s := k.frame.shapeAt(v); s != nil {
		return s.names, true
	}
	return nil, k.frame.kinds[v.Slot] == record
}

func (k *linker) assume(v *plpgsql.Var) {
	own := k.frame.kinds[v.Slot]
	if (own == record || own == anything) && !slices.ContainsFunc(k.assumes, func(a assumption) bool { return a.variable == v }) {
		k.assumes = append(k.assumes, assumption{v, k.frame.values[v.Slot].oid, k.frame.shapeAt(v)})
	}
}

func (k *linker) Value(r plpgsql.Ref) (*pg.Node, error) {
	k.assume(r.Var)
	if s := k.frame.shapeAt(r.Var); s != nil && r.Field == "" {
		return k.wholeRow(r.Var, s)
	}
	return k.typed(r)
}

// typed is param with all that the variable's type says.
func (k *linker) typed(r plpgsql.Ref) (*pg.Node, error) {
	n, err := k.param(param{Ref: r})
	if err != nil {
		return nil, err
	}
	own, err := k.frame.kindAt(r)
	switch {
	case err != nil:
		return nil, err
	case n.GetParamRef() != nil && (collationOf(own.Type) != "" || own.OID != own.Base || own.Typmod >= 0 && own.OID != 0 || aliasCast(own.Base) != ""):
		k.declared[n.GetParamRef()] = own.Type
	case collationOf(own.Type) != "":
		return bind.Expression("$1 COLLATE "+own.Collation, n)
	}
	return n, nil
}

// Element passes one element in place of its array, so that it can route a statement.
func (k *linker) Element(array, index plpgsql.Ref) (*pg.Node, error) {
	whole, _ := k.frame.load(array) // Value finds an error again
	at, _ := k.frame.load(index)
	if own, err := k.frame.kindAt(array); err != nil || elementTypes[whole.oid] == 0 || at.oid != pgtype.Int4OID || own.Collation != "" {
		return nil, nil
	}
	k.assume(array.Var)
	k.assume(index.Var)
	return k.param(param{Ref: array, index: index})
}

func (k *linker) param(p param) (*pg.Node, error) {
	v, err := k.frame.read(p)
	if err != nil {
		return nil, err
	}
	own, err := k.frame.kindAt(p.Ref)
	switch {
	case err != nil:
		return nil, err
	case v.oid == 0, v.oid == pgtype.RecordOID && v.isNull() && p.Field == "":
		return bind.Expression("NULL")
	case isAnonymous(v.oid), own == record && p.Field != "":
		k.once = true
		n, err := k.frame.spell(v)
		if v.row != nil {
			k.spelled[n.GetSubLink()] = v.row.shape
		}
		return n, err
	case k.inline:
		return k.frame.spell(v)
	case !slices.Contains(k.params, p):
		k.params, k.types = append(k.params, p), append(k.types, v.oid)
	}
	return pg.MakeParamRefNode(int32(slices.Index(k.params, p)+1), -1), nil
}

func (k *linker) wholeRow(v *plpgsql.Var, s *shape) (*pg.Node, error) {
	var fields []*pg.Node
	var list []string
	link := k.typed
	if s.composite.OID != 0 { // the cast gives the fields their types
		link = func(r plpgsql.Ref) (*pg.Node, error) { return k.param(param{Ref: r}) }
	}
	for i := range s.names {
		field, err := link(v.FieldAt(s.names, i))
		if err != nil {
			return nil, err
		}
		fields, list = append(fields, field), append(list, "$"+strconv.Itoa(i+1))
	}
	if s.composite.OID == 0 {
		n, err := recordOf(fields, s.names)
		k.spelled[n.GetSubLink()] = s
		return n, err
	}
	exists, err := k.param(param{Ref: plpgsql.Ref{Var: v}, exists: true})
	if err != nil {
		return nil, err
	}
	return bind.Expression("CASE WHEN $"+strconv.Itoa(len(fields)+1)+" THEN ROW("+strings.Join(list, ", ")+")::"+s.composite.Bare+" END", append(fields, exists)...)
}

func (f *frame) read(p param) (value, error) {
	v, err := f.load(p.Ref)
	if p.exists {
		return booleans[!v.isNull()], err
	}
	if p.index.Var == nil || err != nil {
		return v, err
	}
	index, err := f.load(p.index)
	if element, ok := f.element(v, index); ok || err != nil {
		return element, err
	}
	return f.ask("SELECT $1[$2]", v, index)
}

func (f *frame) paramsOf(l *linked) ([]value, error) {
	values := make([]value, len(l.params))
	for i, p := range l.params {
		var err error
		if values[i], err = f.read(p); err == nil {
			err = values[i].checkReadable()
		}
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}
