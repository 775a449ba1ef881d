package session

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/sql"
)

// ownPIDs has a statement use the process ids that clients are told, and reports whether it has changed it. One
// that reads a view such as pg_locks keeps the pg_backend_pid() of the back end that it runs on, which is what those list.
func (s *Session) ownPIDs(tree *pg.Node) (edited bool) {
	var own []*pg.Node
	ofBackends := false
	sql.Walk(tree, func(n *pg.Node) bool {
		names := bind.Names(n.GetFuncCall().GetFuncname())
		name := strings.TrimPrefix(strings.Join(names, "."), "pg_catalog.")
		switch call := n.GetFuncCall(); {
		case callsBuiltin(n, "pg_backend_pid"), callsBuiltin(n, "citus_backend_gpid"):
			own = append(own, n)
		case (name == "pg_cancel_backend" || name == "pg_terminate_backend") && len(call.Args) > 0:
			edited = asFloat(&call.Args[0]) || edited
		default:
			ofBackends = ofBackends || strings.HasPrefix(name, "pg_stat_") || name == "pg_lock_status" || name == "pg_blocking_pids" ||
				strings.HasPrefix(n.GetRangeVar().GetRelname(), "pg_stat_") || n.GetRangeVar().GetRelname() == "pg_locks"
		}
		return true
	})
	for _, n := range own {
		if call := n.GetFuncCall(); !ofBackends || !callsBuiltin(n, "pg_backend_pid") {
			call.Funcname = []*pg.Node{pg.MakeStrNode("sherd"), call.Funcname[len(call.Funcname)-1]}
			call.Args, edited = []*pg.Node{pg.MakeAConstIntNode(int64(s.entry.PID), -1)}, true
		}
	}
	return edited
}

// asFloat casts a process id to the type that Sherd's own functions take, and reports whether it has had to.
func asFloat(arg **pg.Node) bool {
	if named := (*arg).GetNamedArgExpr(); named != nil {
		return named.Name == "pid" && asFloat(&named.Arg)
	}
	if strings.Join(bind.Names((*arg).GetTypeCast().GetTypeName().GetNames()), ".") == "pg_catalog.float8" {
		return false
	}
	name := &pg.TypeName{Names: []*pg.Node{pg.MakeStrNode("pg_catalog"), pg.MakeStrNode("float8")}, Typemod: -1}
	*arg = &pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: *arg, TypeName: name}}}
	return true
}
