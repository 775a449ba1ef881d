package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// delegate plans a statement so that the nodes make its calls themselves, or returns nil.
// Each key that a call needs must be a constant, or the key of a row that is read in place.
func (p *planner) delegate(tree *bind.Tree) *Task {
	if p.options.Skip&Routed != 0 {
		return nil
	}
	var all confinement
	var keys []Key
	for _, site := range tree.Sites {
		o := p.resolve(tree, site)
		c := p.confine(o.Function)
		if c == nil || p.err != nil || p.omitted(o).Has(catalog.UsesHome) {
			return nil
		}
		all.merge(c)
		all.timed = all.timed || p.omitted(o).Has(catalog.ReadsClock)
		for _, key := range c.keys {
			if isOwnKey(tree, o, key) {
				continue
			} else if o.recollates(tree, key.typ) {
				return nil
			}
			values := p.confinedValues(o, key)
			if values == nil {
				return nil
			}
			for _, value := range values {
				keys = append(keys, Key{key.group, value})
			}
		}
	}
	if all.timed && p.options.FixNow {
		return nil
	}
	p.native = true
	defer func() { p.native = false }()
	native := p.bind(tree.Root.Node)
	t := p.route(native, !p.options.Unroute, keys...)
	if t == nil && keys == nil && !all.writes && native.Root.Select != nil {
		t = p.scatterCalls(native)
	}
	if t == nil {
		return nil
	}
	t.Writes, t.Reads = t.Writes || all.writes, true
	if p.plan.Sees = append(p.plan.Sees, whole(all.relations)...); all.writes {
		p.plan.Changes = append(p.plan.Changes, whole(all.relations)...)
	}
	p.plan.Traits &^= catalog.Interpreted | catalog.UsesHome
	p.plan.Relations, p.plan.NodeTime = slices.Concat(p.plan.Relations, all.relations), p.plan.NodeTime || all.timed
	return t
}

// callsStayWithRow reports whether a query of one table has only calls that read rows of the key which they are made for.
func (p *planner) callsStayWithRow(tree *bind.Tree) bool {
	return !slices.ContainsFunc(tree.Sites, func(site bind.Site) bool {
		o := p.resolve(tree, site)
		c := p.confine(o.Function)
		if c == nil || c.writes || p.err != nil {
			return true
		}
		p.plan.Firing.Timed = p.plan.Firing.Timed || c.timed
		return slices.ContainsFunc(c.keys, func(key confinedKey) bool { return !isOwnKey(tree, o, key) })
	})
}

// isOwnKey reports whether a call's key is that of a distributed table's row, and so is on the row's node.
func isOwnKey(tree *bind.Tree, o overload, key confinedKey) bool {
	param := key.expr.GetParamRef()
	if param == nil || key.array || o.recollates(tree, key.typ) || len(o.given[param.Number-1]) != 1 || !sameHash(o.Args[param.Number-1].Type, key.typ) {
		return false
	}
	v := tree.Var(o.given[param.Number-1][0])
	return v.Plain() && v.Item.Placement() == catalog.Distributed && v == v.Item.Key() && v.Item.Relation.Group == key.group &&
		sameHash(v.Definition().Type, key.typ)
}

// takeApart spares a node the hashing of a key that is passed with a cast to its own type, or as ARRAY[...].
func (p *planner) takeApart(key confinedKey) []confinedKey {
	cast := key.expr.GetTypeCast()
	inner, elements := cast.GetArg().GetTypeCast(), cast.GetArg().GetAArrayExpr().GetElements()
	if inner == nil && (!key.array || elements == nil || slices.ContainsFunc(elements, isCompound)) {
		return []confinedKey{key}
	}
	if inner != nil && p.castType(inner.TypeName, false) == p.castType(cast.TypeName, false) {
		key.expr = cast.Arg
		return p.takeApart(key)
	}
	t := p.castType(cast.TypeName, key.array)
	if inner != nil || p.err != nil {
		return []confinedKey{key}
	}
	var keys []confinedKey
	for _, element := range elements {
		keys = append(keys, confinedKey{keyExpr{expr: p.cast(element, t.SQL)}, key.group, key.typ})
	}
	return keys
}

// confinedValues returns the values that a key has in a call, or nil if they are not known beforehand.
func (p *planner) confinedValues(o overload, key confinedKey) (values []Value) {
	if key.expr == nil {
		return []Value{anyKey}
	}
	for _, part := range p.takeApart(p.passed(o, key)) {
		if sql.Contains(part.expr, func(n *pg.Node) bool { return n.GetSubLink() != nil }) || !p.standsAlone(part.expr) {
			return nil
		}
		value, ok := p.confinedValue(o, key, part)
		if values = append(values, value); !ok {
			return nil
		}
	}
	return values
}

// confinedValue takes a key as the routine has it, and a part of it as it is passed. The body may
// never reach an expression that fails, so that must fail neither the planning nor the statement.
func (p *planner) confinedValue(o overload, key, part confinedKey) (Value, bool) {
	t := part.typ.In(key.group)
	if !part.assigned {
		t = unmodified(t)
	}
	if value, ok := p.directValue(part.keyExpr, t); ok {
		return value, true
	}
	if key.expr.GetParamRef() != nil && !key.assigned {
		return p.keyValue(part.keyExpr, t)
	}
	n := part.expr
	if part.assigned {
		n = p.cast(n, t.SQL)
	} else {
		nulls := make([]*pg.Node, len(o.Args))
		for i, a := range o.Args {
			nulls[i] = p.cast(expr("NULL"), a.Type.Bare)
		}
		if t, _ = p.typeOf(bind.Substitute(key.expr, nulls), key.array); !sameHash(t, key.typ) {
			return Value{}, false
		}
	}
	value, ok := p.hashedValue(n, t.In(key.group), part.array)
	if ok {
		value.Hashes.Unsure = true
	}
	return value, ok && !p.options.Unroute
}

// scatterCalls plans a query all of whose expressions are computed where their rows are, or returns nil.
func (p *planner) scatterCalls(tree *bind.Tree) *Task {
	if t := p.appendAll(tree); t != nil {
		return t
	}
	q := tree.Root
	l := clean(p.layouts(tree, q))
	if l == nil || q.Unclear || len(q.CTEs) > 0 || q.Locks || q.Effects.Has(catalog.UsesHome) || p.options.Skip&Scatter != 0 ||
		!tree.Inspect(pg.MakeListNode([]*pg.Node{q.Select.LimitCount, q.Select.LimitOffset})).Closed() {
		return nil
	}
	if s := newSplitter(p, tree, *l); s.finishedRows() {
		return s.task()
	}
	return nil
}
