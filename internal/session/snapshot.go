package session

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/exec"
	"sherd/internal/sql"
)

const exportFunction = "pg_export_snapshot"

// exportingSnapshots returns what runs a statement whose calls of pg_export_snapshot are these.
func (s *Session) exportingSnapshots(tree *pg.Node, calls []*pg.FuncCall) *exec.Substitute {
	return &exec.Substitute{Run: func(types []uint32, args *exec.Args, sink exec.Sink) (exec.Result, error) {
		for _, call := range calls {
			name, err := s.runner.Txn.ExportSnapshot()
			if err != nil {
				return exec.Result{}, err
			}
			call.Funcname = []*pg.Node{pg.MakeStrNode("sherd"), pg.MakeStrNode(exportFunction)}
			call.Args = []*pg.Node{pg.MakeAConstStrNode(name, -1)}
		}
		text, err := sql.Deparse(tree)
		if err != nil {
			return exec.Result{}, err
		}
		var stmt exec.Statement
		if err := s.runner.Read(&stmt, text, types); err != nil {
			return exec.Result{}, err
		}
		return s.runner.Run(&stmt, args, sink)
	}}
}
