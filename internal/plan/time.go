package plan

import pg "github.com/pganalyze/pg_query_go/v6"

// UsesTime reports whether tree reads the start time of the transaction or statement.
func UsesTime(tree *pg.Node) bool { return usesTime(tree) }
