package admin

import (
	"github.com/jackc/pgerrcode"

	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// once is Pool.Service on a connection that is not kept: it would have missed the
// settings that are about to be copied.
func once(pool *node.Pool, database string, use func(*node.Conn) error) error {
	return pool.Service(database, func(conn *node.Conn) error {
		conn.Spend()
		return use(conn)
	})
}

func unreachable(err error) bool {
	return pgerr.Is(err, pgerrcode.ConnectionFailure) || pgerr.Is(err, pgerrcode.CannotConnectNow)
}

// queryHome runs a query on the home node as the service role, outside the client's transaction.
func queryHome(db *cluster.Database, query string, args ...string) (result node.Result, err error) {
	err = db.Service(func(conn *node.Conn) (err error) {
		result, err = conn.Query(query, args...)
		return err
	})
	return result, err
}
