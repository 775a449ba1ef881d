package importer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// object is something on the target that DROP can name.
type object struct{ Type, Identity, Schema string }

// objectsQuery lists them in an order for dropping: a table takes its sequences with it.
const objectsQuery = `
	SELECT type, identity, schema FROM (
	    SELECT DISTINCT o.type, o.identity, coalesce(nspname, '') FROM (
	        SELECT classid, objid, refobjid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND deptype = 'n'
	        UNION ALL SELECT tableoid, oid, oid FROM pg_namespace
	        UNION ALL SELECT tableoid, oid, 0 FROM pg_extension WHERE extnamespace = 'pg_catalog'::regnamespace
	        UNION ALL SELECT tableoid, oid, 0 FROM pg_cast
	        UNION ALL SELECT tableoid, oid, 0 FROM pg_foreign_data_wrapper
	        UNION ALL SELECT tableoid, oid, 0 FROM pg_foreign_server) x (class, id, namespace)
	    LEFT JOIN pg_namespace n ON n.oid = namespace, pg_identify_object(class, id, 0) o
	    WHERE id >= 16384 AND (namespace = 0 OR nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'sherd', '` + ownName + `'))
	      AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (class, id) AND deptype IN ('e', 'i'))) o (type, identity, schema)
	ORDER BY type = 'schema', type = 'extension', type <> 'table', type, identity`

func listObjects(ctx context.Context, conn *pgx.Conn) ([]object, error) {
	rows, _ := conn.Query(ctx, objectsQuery)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[object])
}

// recordCreated marks the target as an unfinished import, and notes what belongs to it.
func recordCreated(ctx context.Context, conn *pgx.Conn, before []object) error {
	after, err := listObjects(ctx, conn)
	if err != nil {
		return err
	}
	if err := execf(ctx, conn, "CREATE SCHEMA %s; CREATE TABLE %[1]s.unfinished (objects json)", ownName); err != nil {
		return err
	}
	created, err := toJSON(filter(after, func(o object) bool { return !slices.Contains(before, o) }))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, "INSERT INTO "+ownName+".unfinished VALUES ($1::text::json)", created)
	return err
}

const dropRecord = "DROP TABLE " + ownName + ".unfinished; DROP SCHEMA " + ownName

func hasOwnSchema(ctx context.Context, conn *pgx.Conn) (found bool, err error) {
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, ownName).Scan(&found)
	return found, err
}

// unfinished returns what an unfinished import has created on the target.
func unfinished(ctx context.Context, conn *pgx.Conn) (objects []object, found bool, err error) {
	if found, err = hasOwnSchema(ctx, conn); !found {
		return nil, false, err
	}
	// Its text is run, so it must be a superuser's, as an import's is.
	var trusted bool
	err = conn.QueryRow(ctx, `SELECT rolsuper FROM pg_namespace JOIN pg_roles r ON r.oid = nspowner WHERE nspname = $1`, ownName).Scan(&trusted)
	if err == nil && !trusted {
		return nil, false, fmt.Errorf("the target has a schema %s that no import has made: rename it", ownName)
	}
	if err == nil {
		err = conn.QueryRow(ctx, "SELECT objects FROM "+ownName+".unfinished").Scan(&objects)
	}
	return objects, true, err
}

var dropWord = strings.NewReplacer("statistics object", "statistics", "foreign-data", "foreign data")

// dropUnfinished removes an unfinished import from the target. The roles stay, as other databases may use them.
func dropUnfinished(ctx context.Context, conn *pgx.Conn) error {
	objects, found, err := unfinished(ctx, conn)
	if !found || err != nil {
		return err
	}
	drops := mapped(objects, func(o object) string {
		if o.Type == "schema" { // Anything that is left in it is someone else's.
			return "DROP SCHEMA IF EXISTS " + o.Identity
		}
		return fmt.Sprintf("DROP %s IF EXISTS %s CASCADE", dropWord.Replace(o.Type), o.Identity)
	})
	return execf(ctx, conn, "BEGIN; %s; %s; COMMIT", strings.Join(drops, ";"), dropRecord)
}
