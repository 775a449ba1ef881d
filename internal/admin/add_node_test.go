package admin_test

import (
	"fmt"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func parse(t *testing.T, text string) *url.URL {
	u, err := url.Parse(text)
	require.NoError(t, err)
	return u
}

func addNode(t *testing.T, nodeURL string) string {
	u := parse(t, nodeURL)
	return fmt.Sprintf("SELECT citus_add_node('%s', %s)", u.Hostname(), u.Port())
}

func TestNewNodeGetsEverything(t *testing.T) {
	c := clustertest.New(t, 0, 1)
	conn, spareURL := pgtest.Connect(t, c.URL), c.SpareURLs[0]
	run(t, conn, `CREATE ROLE staff; CREATE ROLE ann LOGIN PASSWORD 'ann''s' VALID UNTIL '2999-01-01' IN ROLE staff;
		ALTER ROLE ann SET search_path = "My App", public; ALTER DATABASE postgres SET work_mem = '5MB';
		CREATE SCHEMA "My App" AUTHORIZATION staff; SET search_path = "My App";
		CREATE TYPE mood AS ENUM ('sad', 'glad');
		CREATE TABLE r (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, m mood); CREATE TABLE l (id int);
		CREATE TABLE early (k int, id int REFERENCES r ON DELETE CASCADE);
		INSERT INTO r (m) VALUES ('sad'), ('glad'); INSERT INTO l VALUES (1); INSERT INTO early VALUES (1, 1), (2, 2);
		GRANT ALL ON r TO staff; ALTER TABLE r ADD CHECK (m <> 'sad') NOT VALID;
		SELECT create_reference_table('r'), create_distributed_table('early', 'k')`)
	// The same password has another salt there.
	password, _ := parse(t, spareURL).User.Password()
	pgtest.Exec(t, spareURL, "ALTER ROLE CURRENT_USER PASSWORD '"+password+"'")

	require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, conn, "CREATE TABLE unseen (); "+addNode(t, spareURL)).Code)
	require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, conn, "TRUNCATE l; "+addNode(t, spareURL)).Code)
	run(t, conn, "BEGIN; SELECT FROM r FOR UPDATE; LOCK early IN SHARE MODE; "+addNode(t, spareURL)+"; ROLLBACK")
	id := value(t, conn, addNode(t, spareURL))
	require.Equal(t, id, value(t, conn, addNode(t, spareURL)))

	asAnn := parse(t, c.URL)
	asAnn.User = url.UserPassword("ann", "ann's")
	ann := pgtest.Connect(t, asAnn.String())
	run(t, ann, `CREATE TABLE late (k int, id int REFERENCES r ON DELETE CASCADE); SELECT create_distributed_table('late', 'k', colocate_with => 'none');
		INSERT INTO late VALUES (1, 1), (2, 2); DELETE FROM r WHERE m = 'sad'`)
	spare := pgtest.Connect(t, spareURL)
	run(t, spare, `SET search_path = "My App"`)
	require.Equal(t, "(2,glad) (2,2) 5MB", value(t, spare, "SELECT concat_ws(' ', r, late, current_setting('work_mem')) FROM r, late"))
	require.Equal(t, "2", value(t, conn, "SELECT k FROM early"))
	for _, write := range []string{"INSERT INTO l VALUES (1)", "INSERT INTO early VALUES (1)", "DELETE FROM r"} {
		require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, spare, write).Code, write)
	}
}

func TestNewNodeMissesNoConcurrentChange(t *testing.T) {
	c := clustertest.New(t, 1, 1)
	conn := pgtest.Connect(t, c.URL)
	run(t, conn, "CREATE TABLE r (n int); SELECT create_reference_table('r')")
	var added atomic.Bool
	var writers errgroup.Group
	for _, form := range []string{"INSERT INTO r VALUES (%d)", "CREATE TABLE made_%d ()", "CREATE ROLE made_%d", "CREATE SCHEMA made_%d"} {
		writer := pgtest.Connect(t, c.URL)
		writers.Go(func() (err error) {
			for i := 0; err == nil && !added.Load(); i++ {
				_, err = writer.Exec(t.Context(), fmt.Sprintf(form, i))
			}
			return err
		})
	}
	_, err := conn.Exec(t.Context(), addNode(t, c.SpareURLs[0]))
	added.Store(true)
	require.NoError(t, writers.Wait())
	require.NoError(t, err)
	state := `SELECT ARRAY[(SELECT count(*) FROM r), (SELECT count(*) FROM pg_class WHERE relname ~ '^made'),
		(SELECT count(*) FROM pg_roles), (SELECT count(*) FROM pg_namespace)]::text`
	require.Equal(t, pgtest.Value(t, c.HomeURL, state), pgtest.Value(t, c.SpareURLs[0], state))
}

func TestNewNodeNeedsTheSameDefaults(t *testing.T) {
	c := clustertest.New(t, 0, 1)
	conn, spareURL := pgtest.Connect(t, c.URL), c.SpareURLs[0]
	pgtest.Exec(t, spareURL, "ALTER SYSTEM SET TimeZone = 'Pacific/Chatham'")
	c.KillNode(t, spareURL)
	c.StartNode(t, spareURL)
	require.Contains(t, failure(t, conn, addNode(t, spareURL)).Message, `its TimeZone is "Pacific/Chatham"`)
	run(t, conn, "ALTER DATABASE postgres SET TimeZone = 'Asia/Tokyo'")
	run(t, conn, addNode(t, spareURL))
	require.Equal(t, "Asia/Tokyo", pgtest.Value(t, spareURL, "SHOW TimeZone"))
}

func TestUnfitNodesAreRefused(t *testing.T) {
	c := clustertest.New(t, 1, 1)
	conn, spareURL := pgtest.Connect(t, c.URL), c.SpareURLs[0]
	alias := func(nodeURL string) string {
		return "SELECT citus_add_node('localhost', " + parse(t, nodeURL).Port() + ")"
	}
	pgtest.Exec(t, spareURL, "CREATE TABLE precious ()")
	for call, cause := range map[string]string{
		addNode(t, c.HomeURL):  "is the home node",
		alias(c.HomeURL):       "is the home node",
		alias(c.WorkerURLs[0]): "under another address",
		addNode(t, clustertest.Shared(t, 2).WorkerURLs[0]): "another cluster",
		addNode(t, spareURL): "already has table public.precious",
	} {
		require.Contains(t, failure(t, conn, call).Message, cause, call)
	}
	c.KillNode(t, spareURL)
	require.Equal(t, pgerrcode.ConnectionFailure, failure(t, conn, addNode(t, spareURL)).Code)
	c.StartNode(t, spareURL)

	side := parse(t, spareURL)
	side.Path = "/template1"
	pgtest.Exec(t, side.String(), "DROP DATABASE postgres", "CREATE DATABASE postgres TEMPLATE template0 ENCODING LATIN1 LOCALE 'C' LOCALE_PROVIDER libc")
	require.Contains(t, failure(t, conn, addNode(t, spareURL)).Message, "encoding or collation")
	pgtest.Exec(t, side.String(), "DROP DATABASE postgres WITH (FORCE)")
	run(t, conn, addNode(t, spareURL))
	require.Equal(t, "2", value(t, conn, "SELECT count(*) FROM citus_get_active_worker_nodes()"))

	// The views still work while a node is down.
	run(t, conn, "CREATE TABLE t (k int); SELECT create_distributed_table('t', 'k')")
	c.KillNode(t, spareURL)
	require.Equal(t, "32 16", value(t, conn, "SELECT count(*) || ' ' || count(shard_size) FROM citus_shards"))
}
