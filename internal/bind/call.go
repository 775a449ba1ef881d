package bind

import pg "github.com/pganalyze/pg_query_go/v6"

// Call is a call of a function or a procedure, taken apart.
type Call struct {
	Schema, Name string
	// Args holds the arguments, and Names the name of each or "".
	Args  []*pg.Node
	Names []string
}

// ReadCall takes a call apart.
func ReadCall(f *pg.FuncCall) Call {
	names := append([]string{""}, Names(f.Funcname)...)
	c := Call{Schema: names[len(names)-2], Name: names[len(names)-1]}
	for _, arg := range f.Args {
		named := arg.GetNamedArgExpr()
		if c.Names = append(c.Names, named.GetName()); named != nil {
			arg = named.Arg
		}
		c.Args = append(c.Args, arg)
	}
	return c
}

// Site is a call that only the coordinator can make, and the level that it stands in.
type Site struct {
	Node  *pg.Node
	Query *Query
}
