package ddl

import (
	"encoding/json"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/txn"
)

var (
	waitingWrites   = node.Prepared("SELECT sherd.waiting_writes($1, $2)")
	lockedRelations = node.Prepared(`SELECT ARRAY(SELECT relation FROM pg_catalog.pg_locks
		WHERE (pid, mode, locktype) OPERATOR(pg_catalog.=) (pg_catalog.pg_backend_pid(), 'AccessExclusiveLock', 'relation'))`)
)

const committedMeanings = `SELECT nspname, relname, sherd.find_meaning(ARRAY[nspname], relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
	WHERE c.oid = ANY ($1::oid[]) AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't' AND nspname <> 'sherd'`

// MayReplace reports whether a statement can take a name from the relation or the definition that has it.
func MayReplace(tree *pg.Node) bool {
	return tree.GetRenameStmt() != nil || tree.GetDropStmt() != nil || tree.GetDropOwnedStmt() != nil ||
		tree.GetAlterObjectSchemaStmt() != nil || tree.GetViewStmt().GetReplace()
}

// TurnAwayWrites precedes the commit of a transaction that has run such a statement, and follows the end of the leases.
// A one-node write that waits for the transaction would run by its old plan, and commit before its
// coordinator could check that. So it is canceled, and its coordinator plans it again.
func TurnAwayWrites(c *cluster.Client) error {
	defer cluster.Shield(c)()
	defer c.Txn.Exempt(true)()
	m := c.Txn.Map
	nodes := slices.DeleteFunc(slices.Clone(m.Nodes), func(n *catalog.Node) bool { return !c.Txn.Holds(n.ID) })
	waiting := func(names ...string) ([]node.Result, error) {
		return cluster.Call(c, nodes, txn.Read, waitingWrites, catalog.ArrayLiteral(names))
	}
	counts, err := waiting()
	if err != nil || !slices.ContainsFunc(counts, func(count node.Result) bool { return count.Value() != "0" }) {
		return err
	}
	names, err := replacedNames(c, m.Home())
	if err == nil && names != nil {
		_, err = waiting(names...)
	}
	return err
}

// replacedNames returns the former names of relations that the transaction has locked, if plans for those names are no longer right.
func replacedNames(c *cluster.Client, home *catalog.Node) (names []string, err error) {
	own, err := c.Txn.Conn(home, txn.Read)
	if err != nil {
		return nil, err
	}
	locked, err := own.Run(&lockedRelations)
	if err != nil {
		return nil, err
	}
	var committed node.Result
	err = c.DB.Service(func(conn *node.Conn) (err error) {
		committed, err = conn.Query(committedMeanings, locked.Value())
		return err
	})
	for i := 0; err == nil && i < len(committed.Rows); i++ {
		var before, after catalog.Meaning
		row := committed.Rows[i]
		if err = json.Unmarshal(row[2], &before); err == nil {
			after, err = catalog.FindMeaning(own, []string{string(row[0])}, string(row[1]))
		}
		if err == nil && !after.Serves(before) {
			names = append(names, string(row[1]))
		}
	}
	return names, err
}
