package bind

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
)

// TextOf is the function in schema sherd whose result, given as a query, reads no table.
const TextOf = "text_of"

// GivenQueries returns the arguments that node runs as queries, unless they are calls of TextOf.
// It reports false if node calls no function that is known to use tables only so.
func GivenQueries(node *pg.Node, r *catalog.Routine) (queries []*pg.Node, known bool) {
	if r.Refusal == "" || r.Readable || node.GetFuncCall() == nil {
		return nil, false
	}
	c := ReadCall(node.GetFuncCall())
	if len(c.Args) == 0 || slices.ContainsFunc(c.Names, func(name string) bool { return name != "" }) {
		return nil, false
	}
	switch c.Name {
	case "crosstab", "crosstab2", "crosstab3", "crosstab4":
		queries = c.Args
	case "query_to_xml", "ts_stat":
		queries = c.Args[:1]
	case "ts_rewrite":
		if len(c.Args) == 2 {
			queries = c.Args[1:]
		}
	default:
		return nil, false
	}
	return slices.DeleteFunc(queries, func(arg *pg.Node) bool {
		// The second argument of crosstab can be a number.
		return arg.GetAConst().GetIval() != nil || slices.Equal(Names(arg.GetFuncCall().GetFuncname()), []string{"sherd", TextOf})
	}), true
}
