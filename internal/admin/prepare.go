package admin

import (
	_ "embed"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// rolesQuery returns a script that gives another server this one's roles, and this
// database's owner, grants and settings.
//
//go:embed roles.sql
var rolesQuery string

// prepareServer checks a new node and gives it the database and the roles. It changes
// nothing on a server that it refuses, and can be repeated.
func prepareServer(db *cluster.Database, home facts, pool *node.Pool) error {
	if err := clearRetired(db, pool); err != nil {
		return err
	}
	err := once(pool, db.Name, func(conn *node.Conn) error { return checkDatabase(conn, db, home) })
	missing := pgerr.Is(err, pgerrcode.InvalidCatalogName)
	if err != nil && !missing {
		return err
	}
	if err := checkOwnership(db.Cluster, pool); err != nil {
		return err
	}
	roles, err := queryHome(db, rolesQuery)
	if err != nil {
		return err
	}
	entrance := db.Name
	if missing {
		entrance = "template1"
	}
	return once(pool, entrance, func(conn *node.Conn) error {
		f, err := inspect(conn)
		if err == nil {
			err = checkServer(pool.Address(), f, home)
		}
		if err == nil && missing {
			err = conn.Script(createDatabase(db.Name, home.locale))
		}
		if err != nil {
			return err
		}
		return conn.Script(roles.Value())
	})
}

// checkOwnership refuses a server that another cluster uses through another database,
// since roles belong to the whole server.
func checkOwnership(c *cluster.Cluster, pool *node.Pool) error {
	var databases node.Result
	if err := once(pool, "template1", func(conn *node.Conn) (err error) {
		databases, err = conn.Query("SELECT datname FROM pg_database WHERE datallowconn AND NOT datistemplate")
		return err
	}); err != nil {
		return err
	}
	for _, row := range databases.Rows {
		theirs, err := identityOf(pool, string(row[0]))
		if err != nil {
			return err
		}
		if theirs == "" {
			continue
		}
		ours, err := identityOf(c.Pools.Home(), string(row[0]))
		if err != nil {
			return err
		}
		if ours != theirs {
			return unfit(pool.Address(), "its database %q belongs to another cluster", row[0])
		}
	}
	return nil
}

// identityOf returns the cluster that a database belongs to, or "" if there is none.
func identityOf(pool *node.Pool, database string) (id string, err error) {
	err = once(pool, database, func(conn *node.Conn) error {
		identity, err := catalog.ReadIdentity(conn)
		if identity != nil {
			id = identity.Cluster
		}
		return err
	})
	if pgerr.Is(err, pgerrcode.InvalidCatalogName) {
		return "", nil
	}
	return id, err
}

func createDatabase(name string, l locale) string {
	statement := "CREATE DATABASE " + sql.QuoteIdent(name) + " TEMPLATE template0"
	provider := map[string]string{"c": "libc", "i": "icu", "b": "builtin"}[l.Provider]
	for _, option := range [][2]string{
		{"ENCODING", l.Encoding}, {"LC_COLLATE", l.Collate}, {"LC_CTYPE", l.Ctype},
		{"LOCALE_PROVIDER", provider}, {provider + "_LOCALE", l.Locale}, {"ICU_RULES", l.Rules},
	} {
		if option[1] != "" {
			statement += " " + option[0] + " " + sql.QuoteLiteral(option[1])
		}
	}
	return statement
}
