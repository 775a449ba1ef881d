package plan

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// registered returns the merge's expression for an aggregate of an extension or a user, or nil if it has no split.
func (g *grouper) registered(n *pg.Node) *pg.Node {
	call := n.GetFuncCall()
	split := g.tree.Routine(n).Split(len(call.Args))
	if split == nil || call.FuncVariadic || len(call.Args) == 0 {
		return nil
	}
	args, direct := call.Args[:len(call.Args)-split.Direct], call.Args[len(call.Args)-split.Direct:]
	if slices.ContainsFunc(direct, func(arg *pg.Node) bool { return !g.tree.Inspect(arg).Constant() }) {
		return nil
	}
	return g.inParts(*split, call.AggFilter, args, direct)
}

func (g *grouper) inParts(split catalog.Split, filter *pg.Node, args, direct []*pg.Node) *pg.Node {
	partial := g.callOf(split.Partial, args...)
	if g.err != nil {
		return partial
	}
	partial.GetFuncCall().AggFilter = filter
	parts := shippedColumn(g.ship(g.callOf(split.Carry, partial)))
	return g.callOf(split.Finish, g.callOf(split.Combine, append([]*pg.Node{parts}, direct...)...))
}

// callOf returns a call of a function whose name is from the catalog, or the first argument if the name is empty.
func (p *planner) callOf(name string, args ...*pg.Node) *pg.Node {
	if name == "" {
		return args[0]
	}
	places := make([]string, len(args))
	for i := range args {
		places[i] = fmt.Sprint("$", i+1)
	}
	return bind.Substitute(p.stored(name+"("+strings.Join(places, ", ")+")"), args)
}
