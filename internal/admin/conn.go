package admin

import (
	"github.com/jackc/pgerrcode"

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
