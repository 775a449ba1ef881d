package admin

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/cluster"
	"sherd/internal/pgerr"
	"sherd/internal/postgres"
	"sherd/internal/sql"
)

// dumpSchema returns a script that creates the user's objects as the home node has them.
func dumpSchema(db *cluster.Database, version, workerVersion int) (string, error) {
	programs, err := postgres.Find("", version)
	if err != nil {
		return "", pgerr.New(pgerrcode.UndefinedFile, "cannot copy the schema without the pg_dump of PostgreSQL %d", version).WithDetail("%s", err)
	}
	pools := db.Cluster.Pools
	// A transaction that holds a table may be waiting for the one that adds the node, so the wait is bounded.
	dump := exec.Command(programs.Path("pg_dump"), "--schema-only", "--exclude-schema=sherd", "--no-subscriptions",
		"--encoding=UTF8", "--no-password", "--lock-wait-timeout=20s", "--dbname="+pools.ConnInfo(pools.Home().Address(), db.Name))
	dump.Env = append(os.Environ(), "PGPASSWORD="+pools.ServicePassword())
	var complaint bytes.Buffer
	dump.Stderr = &complaint
	script, err := dump.Output()
	if err != nil {
		return "", pgerr.New(pgerrcode.ExternalRoutineException, "cannot copy the schema: pg_dump failed (%s)", err).
			WithDetail("%s", strings.TrimSpace(complaint.String()))
	}
	own, err := queryHome(db, ownNamesQuery)
	if err != nil {
		return "", err
	}
	orders, err := queryHome(db, sql.ColumnOrdersQuery, strconv.Itoa(workerVersion))
	if err != nil {
		return "", err
	}
	schema, err := sql.KeepColumnOrders(postgres.WithoutRestriction(string(script)), orders.Value())
	// A worker has no management functions or views to take grants.
	grants := regexp.MustCompile(`^(GRANT|REVOKE) .* ON (TABLE|FUNCTION) pg_catalog\.(` + own.Value() + `)[ (]`)
	return stopInlining + sql.WithoutStatements(sql.PassTimeInRoutines(schema), grants) + dropEventTriggers + resumeInlining, err
}

const (
	ownNamesQuery = `
		SELECT string_agg(name, '|') FROM (
			SELECT tableoid, oid, relname FROM pg_class WHERE relnamespace = 'pg_catalog'::regnamespace
			UNION ALL SELECT tableoid, oid, proname FROM pg_proc p WHERE pronamespace = 'pg_catalog'::regnamespace
			  AND NOT EXISTS (SELECT FROM pg_proc WHERE proname = p.proname AND oid < 16384)) o (class, oid, name)
		WHERE oid >= 16384 AND name ~ '^\w+$'
		  AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (class, oid, 'e'))`

	// Only the home node keeps the user's event triggers. They come last in a dump, so none has fired.
	dropEventTriggers = `
		DO $$
		DECLARE name pg_catalog.name;
		BEGIN
			FOR name IN SELECT evtname FROM pg_catalog.pg_event_trigger e
			            WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE (classid, objid, deptype) = (e.tableoid, e.oid, 'e')) LOOP
				EXECUTE pg_catalog.format('DROP EVENT TRIGGER %I', name);
			END LOOP;
		END $$;`

	// To make a generated column or an index, PostgreSQL reads the body of each SQL function that
	// it might inline. That fails if the body names a table that is not yet there, or not on the
	// script's empty search path. A function with a setting of its own is never inlined.
	stopInlining = `
		CREATE FUNCTION sherd.stop_inlining() RETURNS event_trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
		DECLARE f regprocedure;
		BEGIN
			FOR f IN SELECT objid FROM pg_event_trigger_ddl_commands() JOIN pg_proc p ON p.oid = objid
			         WHERE prosrc <> '' AND proconfig IS NULL AND NOT in_extension AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'sql') LOOP
				EXECUTE format('ALTER FUNCTION %s SET application_name = sherd_restoring', f);
			END LOOP;
		END $$;
		CREATE EVENT TRIGGER sherd_restoring ON ddl_command_end WHEN TAG IN ('CREATE FUNCTION') EXECUTE FUNCTION sherd.stop_inlining();`
	resumeInlining = `
		DROP FUNCTION sherd.stop_inlining CASCADE;
		DO $$
		DECLARE f pg_catalog.regprocedure;
		BEGIN
			FOR f IN SELECT oid FROM pg_catalog.pg_proc WHERE proconfig = '{application_name=sherd_restoring}' LOOP
				EXECUTE pg_catalog.format('ALTER FUNCTION %s RESET ALL', f);
			END LOOP;
		END $$;`
)
