package plpgsql

import (
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// Linker says what stands for the variables of a statement.
type Linker interface {
	bind.Catalog
	Functions(schema, name string) ([]*catalog.Function, error)
	// Value returns the expression for a variable or a field.
	Value(Ref) (*pg.Node, error)
	// Fields returns the names of a variable's fields. It reports false for one that cannot have any.
	Fields(*Var) ([]string, bool)
}

// ElementLinker is a Linker that may have its own expression for array[index], or else returns nil.
type ElementLinker interface {
	Element(array, index Ref) (*pg.Node, error)
}

// Link parses s, and replaces each reference to a variable.
func (s *SQL) Link(l Linker) (*pg.Node, error) { return s.link(l, map[int]bool{}) }

func (s *SQL) link(l Linker, cleared map[int]bool) (*pg.Node, error) {
	stmt, err := s.Parse()
	if err != nil {
		return nil, err
	}
	query := takesVariables(stmt)
	if query == nil {
		return stmt, nil
	}
	k := &linking{SQL: s, linker: l, cleared: cleared}
	if k.tree, err = bind.Bind(query, l); err != nil {
		return nil, err
	}
	for _, q := range k.tree.Queries {
		for _, key := range slices.Concat(q.GroupBy, q.DistinctOn, q.OrderBy) {
			if key.Output >= 0 {
				k.outputNames = append(k.outputNames, key.Node)
			}
		}
	}
	k.survey(query)
	sql.Walk(query, k.visit)
	prober, asks := l.(Prober)
	if k.err != nil || k.doubted == nil || !asks {
		return stmt, k.err
	}
	valid, undefined, err := prober.Probe(query)
	if slices.Contains(k.doubted, undefined) {
		cleared[slices.Index(k.references, undefined)] = true
		return s.link(l, cleared)
	}
	if k.err = err; valid {
		k.conflicts(bind.Names(k.doubted[0].GetColumnRef().Fields)...)
	}
	return stmt, k.err
}

// Parse returns the tree of s as it is written.
func (s *SQL) Parse() (*pg.Node, error) {
	parts, err := sql.Parse(s.Text)
	if err != nil {
		pgerr.From(err).Position = 0
		return nil, err
	}
	if len(parts) != 1 {
		return nil, pgerr.New(pgerrcode.SyntaxError, "expected one statement: %s", s.Text)
	}
	return bind.Unlocated(parts[0].Tree), nil
}

// Variable returns what a reference means where no column can be meant. Its Var is nil if it is no variable.
func (s *SQL) Variable(n *pg.Node) Ref {
	if param := n.GetParamRef(); param != nil {
		return s.scope.ref([]string{"$" + strconv.Itoa(int(param.Number))})
	}
	if ref := n.GetColumnRef(); ref != nil {
		return s.scope.ref(bind.Names(ref.Fields))
	}
	return Ref{}
}

// takesVariables returns the part of a statement in which variables are replaced, or nil.
func takesVariables(stmt *pg.Node) *pg.Node {
	switch n := stmt.Node.(type) {
	case *pg.Node_SelectStmt, *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt, *pg.Node_CallStmt:
		return stmt
	case *pg.Node_CreateTableAsStmt:
		return takesVariables(n.CreateTableAsStmt.Query)
	case *pg.Node_ExplainStmt:
		return takesVariables(n.ExplainStmt.Query)
	case *pg.Node_DeclareCursorStmt:
		return n.DeclareCursorStmt.Query
	}
	return nil
}

type linking struct {
	*SQL
	linker Linker
	tree   *bind.Tree
	// outputNames are the items of ORDER BY and the like that name an output, and done what has been put in.
	outputNames []*pg.Node
	done        map[*pg.Node]bool
	err         error

	// references lists the names in the statement. cleared holds the places there of those that have proved to be no columns.
	references, doubted []*pg.Node
	cleared             map[int]bool
	// expandsRows says that some output is the fields of a value, and takesRows which functions may be passed a row.
	expandsRows bool
	takesRows   map[*bind.Item]bool
}

func (k *linking) visit(n *pg.Node) bool {
	if k.err != nil || k.done[n] || slices.Contains(k.outputNames, n) {
		return false
	}
	switch node := n.Node.(type) {
	case *pg.Node_SelectStmt:
		k.selectStmt(node.SelectStmt)
	case *pg.Node_InsertStmt:
		k.outputs(&node.InsertStmt.ReturningList)
		for _, element := range node.InsertStmt.OnConflictClause.GetInfer().GetIndexElems() {
			if name := element.GetIndexElem().Name; k.scope.find("", name) != nil {
				k.conflicts(name)
			}
		}
	case *pg.Node_UpdateStmt:
		k.outputs(&node.UpdateStmt.ReturningList)
	case *pg.Node_DeleteStmt:
		k.outputs(&node.DeleteStmt.ReturningList)
	case *pg.Node_MergeStmt:
		k.outputs(&node.MergeStmt.ReturningList)
	case *pg.Node_MergeWhenClause:
		node.MergeWhenClause.Values = k.expand(node.MergeWhenClause.Values)
	case *pg.Node_XmlExpr:
		k.outputs(&node.XmlExpr.NamedArgs)
	case *pg.Node_RowExpr:
		node.RowExpr.Args = k.expand(node.RowExpr.Args)
	case *pg.Node_AIndirection:
		if element := k.element(node.AIndirection); element != nil {
			n.Node = element.Node
			return false
		}
	}
	r := k.meaning(n)
	if r.Var == nil {
		return true
	}
	if r.Field == "*" {
		r.Field = ""
	}
	n.Node = k.value(r).GetNode()
	return false
}

func (k *linking) element(path *pg.A_Indirection) *pg.Node {
	linker, ok := k.linker.(ElementLinker)
	subscript := path.Indirection[0].GetAIndices()
	if !ok || len(path.Indirection) > 1 || subscript == nil || subscript.IsSlice {
		return nil
	}
	array, index := k.meaning(path.Arg), k.meaning(subscript.Uidx)
	if array.Var == nil || index.Var == nil || k.err != nil {
		return nil
	}
	element, err := linker.Element(array, index)
	k.err = err
	return element
}

func (k *linking) selectStmt(s *pg.SelectStmt) {
	if s == nil {
		return
	}
	k.outputs(&s.TargetList)
	for _, row := range s.ValuesLists {
		row.GetList().Items = k.expand(row.GetList().Items)
	}
	k.selectStmt(s.Larg)
	k.selectStmt(s.Rarg)
}

// outputs keeps the names that variables give to the columns of a result.
func (k *linking) outputs(list *[]*pg.Node) {
	*list = k.expand(*list)
	for _, n := range *list {
		target, mentions := n.GetResTarget(), false
		if target.Name != "" || bind.OutputName(target.Val) == "?column?" || strings.HasSuffix(bind.OutputName(target.Val), "*") {
			continue
		}
		sql.Walk(target.Val, func(n *pg.Node) bool {
			mentions = mentions || n.GetColumnRef() != nil && k.meaning(n).Var != nil
			return !mentions
		})
		if mentions {
			target.Name = bind.OutputName(target.Val)
		}
	}
}

// expand replaces each r.* in a list of values or of outputs by the fields of r.
func (k *linking) expand(list []*pg.Node) (expanded []*pg.Node) {
	for _, n := range list {
		value := n
		if n.GetResTarget() != nil {
			value = n.GetResTarget().Val
		}
		r := k.meaning(value)
		if r.Field != "*" {
			expanded = append(expanded, n)
			continue
		}
		names, _ := k.linker.Fields(r.Var)
		for i, name := range names {
			field := k.value(r.Var.FieldAt(names, i))
			if n.GetResTarget() != nil {
				field = pg.MakeResTargetNodeWithNameAndVal(name, field, -1)
			}
			if expanded = append(expanded, field); k.done == nil {
				k.done = map[*pg.Node]bool{}
			}
			k.done[field] = true
		}
	}
	return expanded
}

// FieldAt returns field i of a variable whose fields have these names.
func (v *Var) FieldAt(names []string, i int) Ref {
	r := Ref{Var: v, Field: names[i]}
	for _, name := range names[:i] {
		if name == r.Field {
			r.Nth++
		}
	}
	return r
}

func (k *linking) value(r Ref) *pg.Node {
	value, err := k.linker.Value(r)
	if k.err == nil {
		k.err = err
	}
	return value
}

// meaning returns the variable that n refers to. Its Var is nil if n is anything else.
func (k *linking) meaning(n *pg.Node) Ref {
	if path := n.GetAIndirection(); len(path.GetIndirection()) == 1 && path.Indirection[0].GetAIndices() == nil {
		if r := k.meaning(path.Arg); r.Var != nil && r.Field == "" {
			return k.field(Ref{Var: r.Var, Field: bind.Names(path.Indirection)[0]})
		}
	}
	r := k.field(k.Variable(n))
	column := k.tree.Var(n)
	isColumn := column.Plain() || column.Column == bind.SystemColumn ||
		column.Column == bind.WholeRow && (len(n.GetColumnRef().Fields) == 1 || r.Field == "*")
	switch {
	case r.Var == nil || k.conflict == UseVariable:
		return r
	case isColumn:
		k.conflicts(bind.Names(n.GetColumnRef().Fields)...)
	case !k.doubts(n, column):
		return r
	}
	return Ref{}
}

// conflicts takes a name that is both a variable and a column.
func (k *linking) conflicts(names ...string) {
	if k.conflict == Ambiguous && k.err == nil {
		k.err = pgerr.New(pgerrcode.AmbiguousColumn, "column reference %q is ambiguous", strings.Join(names, ".")).
			WithDetail("It could refer to either a PL/pgSQL variable or a table column.")
	}
}

// field returns r, unless it is a field of a variable that has none.
func (k *linking) field(r Ref) Ref {
	if r.Var != nil && r.Field != "" {
		if _, composite := k.linker.Fields(r.Var); !composite {
			return Ref{}
		}
	}
	return r
}
