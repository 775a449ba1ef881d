package admin

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// meaningSettings change what a statement means, and each node applies its own default. One that a
// database or a role sets does not count, since that is copied.
const meaningSettings = `'TimeZone', 'timezone_abbreviations', 'DateStyle', 'IntervalStyle', 'extra_float_digits', 'bytea_output', 'xmlbinary', 'xmloption',
	'default_text_search_config', 'standard_conforming_strings', 'array_nulls', 'transform_null_equals', 'row_security', 'max_identifier_length',
	'search_path', 'default_transaction_isolation', 'session_replication_role', 'lc_monetary', 'lc_numeric', 'lc_time', 'quote_all_identifiers', 'gin_fuzzy_search_limit'`

// factsQuery is about the connection's database. Any object made since initdb has an
// OID of 16384 or more and lives in a schema, or is of one of the few other kinds.
const factsQuery = `
	WITH database AS (SELECT to_jsonb(d) AS j FROM pg_database d WHERE datname = current_database())
	SELECT json_build_object(
		'Version', current_setting('server_version_num')::int,
		'Prepares', current_setting('max_prepared_transactions')::int > 0,
		'Superuser', current_setting('is_superuser')::boolean,
		'Encoding', getdatabaseencoding(), 'Collate', j ->> 'datcollate', 'Ctype', j ->> 'datctype', 'Provider', j ->> 'datlocprovider',
		'Locale', coalesce(j ->> 'datlocale', j ->> 'daticulocale'), 'Rules', j ->> 'daticurules',
		'Settings', (SELECT json_object_agg(name, CASE WHEN reset_val ~* '^(Etc/)?(UTC|UCT|GMT)$' THEN 'UTC' WHEN reset_val ~* '^(POSIX|C\.utf-?8)$' THEN 'C'
		                                          ELSE regexp_replace(reset_val, '\.utf-?8$', '.UTF-8', 'i') END) FROM pg_settings
		             WHERE name IN (` + meaningSettings + `) AND NOT EXISTS (
		                 SELECT FROM pg_db_role_setting, unnest(setconfig) item WHERE split_part(item, '=', 1) = name
		                 AND setdatabase IN (0, (j ->> 'oid')::oid) AND (setrole = 0 OR pg_get_userbyid(setrole) = session_user))),
		'InDoubt', (SELECT min(gid) FROM pg_prepared_xacts WHERE database = current_database()),
		'Table', (SELECT min(c.oid::regclass::text) FROM pg_class c WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND relpersistence <> 't'
		          AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')),
		'HasObjects', EXISTS (SELECT FROM pg_namespace WHERE oid >= 16384 AND nspname !~ '^(pg_|sherd$)')
		    OR NOT EXISTS (SELECT FROM pg_namespace WHERE oid = 2200 AND nspname = 'public'
		                   AND nspacl::text = '{pg_database_owner=UC/pg_database_owner,=U/pg_database_owner}')
		    OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = 2200)
		    OR EXISTS (SELECT FROM pg_extension WHERE oid >= 16384 UNION ALL SELECT FROM pg_cast WHERE oid >= 16384
		               UNION ALL SELECT FROM pg_language WHERE oid >= 16384 UNION ALL SELECT FROM pg_am WHERE oid >= 16384
		               UNION ALL SELECT FROM pg_default_acl UNION ALL SELECT FROM pg_foreign_data_wrapper UNION ALL SELECT FROM pg_publication)
		    OR EXISTS (SELECT FROM pg_proc p LEFT JOIN pg_init_privs i ON (classoid, objoid) = (p.tableoid, p.oid)
		               WHERE p.oid < 16384 AND proacl IS DISTINCT FROM initprivs))
	FROM database`

// facts are what must be known of a database and its server to make a node of it.
type facts struct {
	locale
	Version             int
	Prepares, Superuser bool
	Settings            map[string]string
	InDoubt             string // the name of a prepared transaction
	Table               string // the name of one of the user's tables
	HasObjects          bool   // there is something for pg_dump to dump
}

// locale is what decides how a database stores, sorts and folds text.
type locale struct {
	Encoding, Collate, Ctype, Provider, Locale, Rules string
}

func (f facts) major() int { return f.Version / 10000 }

func inspect(conn *node.Conn) (f facts, err error) {
	result, err := conn.Query(factsQuery)
	if err == nil {
		err = json.Unmarshal([]byte(result.Value()), &f)
	}
	return f, err
}

func inspectHome(db *cluster.Database) (f facts, err error) {
	err = db.Service(func(conn *node.Conn) error {
		f, err = inspect(conn)
		return err
	})
	return f, err
}

func unfit(at node.Address, reason string, args ...any) *pgerr.Error {
	return pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "cannot add node %s: "+reason, append([]any{at}, args...)...)
}

// checkServer looks at what holds for all of a server's databases.
func checkServer(at node.Address, f, home facts) error {
	switch {
	case f.major() < home.major():
		return unfit(at, "it runs PostgreSQL %d, which is older than the home node's %d", f.major(), home.major())
	case !f.Prepares:
		return unfit(at, "its max_prepared_transactions is 0").WithHint("Set it to max_connections, and restart the server.")
	case !f.Superuser:
		return unfit(at, "the service role is not a superuser there")
	}
	for _, name := range slices.Sorted(maps.Keys(home.Settings)) {
		if theirs, known := f.Settings[name]; known && theirs != home.Settings[name] {
			return unfit(at, "its %s is %q, and the home node's is %q", name, theirs, home.Settings[name]).
				WithHint("Nodes would give different answers. Set it alike on both servers, or for the database with ALTER DATABASE.")
		}
	}
	return nil
}

// checkDatabase looks at the database that is to become a worker.
func checkDatabase(conn *node.Conn, db *cluster.Database, home facts) error {
	at := conn.Address()
	identity, err := catalog.ReadIdentity(conn)
	switch {
	case err != nil:
		return err
	case identity == nil:
	case identity.Cluster != db.Secret:
		return unfit(at, "it belongs to another cluster")
	case identity.NodeID == catalog.HomeID:
		return unfit(at, "it is the home node")
	default:
		return unfit(at, "it is node %d under another address", identity.NodeID)
	}
	f, err := inspect(conn)
	switch {
	case err != nil:
		return err
	case f.locale != home.locale:
		return unfit(at, "its database %q differs from the home node's in encoding or collation", db.Name).
			WithDetail("It has %+v, and the home node has %+v.", f.locale, home.locale).
			WithHint("Drop the database there, and Sherd will create it to match.")
	case f.Table != "":
		return unfit(at, "its database %q already has table %s", db.Name, f.Table).WithHint("A new node must be empty. Sherd copies the schema to it.")
	case f.InDoubt != "":
		return unfit(at, "it holds the prepared transaction %q", f.InDoubt).
			WithHint("A new node must be empty. Commit it or roll it back there.")
	}
	return nil
}

// checkAddress refuses a worker's new address if some other server answers there. One
// that cannot be reached is taken on trust: a failover may name it before it is up.
func checkAddress(c *cluster.Client, id int32) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	worker := view.Map.Node(id)
	if worker == nil || id == catalog.HomeID {
		return nil
	}
	var identity *catalog.Identity
	err = once(worker.Pool, c.DB.Name, func(conn *node.Conn) (err error) {
		identity, err = catalog.ReadIdentity(conn)
		return err
	})
	switch {
	case unreachable(err):
		return nil
	case err != nil && !pgerr.Is(err, pgerrcode.InvalidCatalogName):
		return err
	case identity == nil || *identity != catalog.Identity{Cluster: c.DB.Secret, NodeID: id}:
		return pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "the server at %s is not node %d", worker.Pool.Address(), id).
			WithHint("Name the node's own server, or a standby of it. Add a new server with citus_add_node.")
	}
	return nil
}
