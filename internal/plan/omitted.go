package plan

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// omitted returns the effects of the defaults of the arguments that a call leaves out.
func (p *planner) omitted(o overload) (all catalog.Effects) {
	for i, a := range o.Args {
		if o.given[i] != nil || a.Default == "" {
			continue
		}
		effects, err := p.env.Code(a.Default)
		p.fail(err)
		if all.Add(effects); UsesTime(p.stored(a.Default)) {
			all.Traits |= catalog.ReadsClock
		}
	}
	return all
}

// omitsTime reports whether that may be the time, for some call of a routine that spans nodes.
func (p *planner) omitsTime(tree *bind.Tree) bool {
	return slices.ContainsFunc(tree.Sites, func(site bind.Site) bool {
		return slices.ContainsFunc(p.overloads(site.Node.GetFuncCall(), site.Node == tree.Root.Call), func(o overload) bool {
			return p.omitted(o).Has(catalog.ReadsClock)
		})
	})
}

// hasLiveDefault reports whether one of those defaults depends on where or when it is computed.
func (p *planner) hasLiveDefault(o overload) bool {
	return p.omitted(o).Has(catalog.Volatile | catalog.UsesHome | catalog.ReadsClock)
}

// timedCalls returns the calls that the nodes make of routines which use the time, if no type decides which is meant.
func (p *planner) timedCalls(tree *bind.Tree) (calls []bind.Site) {
	if !tree.Root.Effects.Has(catalog.ReadsClock) {
		return nil
	}
	sql.Walk(cmp.Or(tree.Root.Call, tree.Root.Node), func(n *pg.Node) bool {
		if r := tree.Routine(n); n.GetFuncCall() != nil && !r.Spans && r.Has(catalog.ReadsClock) && len(p.overloads(n.GetFuncCall(), n == tree.Root.Call)) == 1 {
			calls = append(calls, bind.Site{Node: n, Query: tree.Root})
		}
		return true
	})
	return calls
}

// exposeOmittedTime expands the views whose calls leave out the time, if the home node may run them. Its defaults keep its own time.
func (p *planner) exposeOmittedTime(tree *bind.Tree) *bind.Tree {
	omits := func(n *pg.Node) bool {
		return n.GetFuncCall() != nil && tree.Routine(n).Has(catalog.ReadsClock) &&
			slices.ContainsFunc(p.overloads(n.GetFuncCall(), false), func(o overload) bool { return p.omitted(o).Has(catalog.ReadsClock) })
	}
	var inside func(view *bind.Item) bool
	inside = func(view *bind.Item) bool {
		return view.Sub != nil && (sql.Contains(view.Sub.Node, omits) || slices.ContainsFunc(view.Sub.Leaves(), inside))
	}
	for p.options.FixNow && p.err == nil && tree.Root.Effects.Has(catalog.ReadsClock) && p.expandViews(tree, func(view *bind.Item) bool {
		return !view.Sub.Uses(catalog.Distributed) && inside(view) && !p.needsOwner(tree, view) && expandError(tree, view) == nil
	}) {
		p.edited, tree = true, p.bind(tree.Root.Node)
	}
	return tree
}

// passDefaults writes live defaults into the calls, where they are planned as any other expression.
func (p *planner) passDefaults(tree *bind.Tree) *bind.Tree {
	changed := false
	for _, site := range slices.Concat(tree.Sites, p.timedCalls(tree)) {
		call, procedure := site.Node.GetFuncCall(), site.Node == tree.Root.Call
		if site.Query.View != nil || call.FuncVariadic || !slices.ContainsFunc(p.overloads(call, procedure), p.hasLiveDefault) {
			continue
		}
		o, full := p.resolve(tree, site), &pg.FuncCall{Funcname: call.Funcname, Args: slices.Clip(call.Args)}
		byName := slices.ContainsFunc(call.Args, func(n *pg.Node) bool { return n.GetNamedArgExpr() != nil })
		for i, a := range o.Args {
			if o.given[i] != nil || a.Default == "" || a.Mode == "v" || byName && a.Name == "" {
				continue
			}
			value := p.stored(a.Default)
			if !a.Type.Pseudo {
				value = p.argument(o, i, a.Type)
			}
			if byName {
				value = &pg.Node{Node: &pg.Node_NamedArgExpr{NamedArgExpr: &pg.NamedArgExpr{Arg: value, Name: a.Name, Argnumber: -1}}}
			}
			full.Args = append(full.Args, value)
		}
		// The longer call must not fit another function.
		if p.hasLiveDefault(o) && len(p.overloads(full, procedure)) == 1 {
			call.Args, changed = full.Args, true
		}
	}
	if !changed || p.err != nil {
		return tree
	}
	p.edited = true
	return p.bind(tree.Root.Node)
}
