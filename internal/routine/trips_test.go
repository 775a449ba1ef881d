package routine_test

import (
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/faultproxy"
	"sherd/internal/pgtest"
)

const routines = `CREATE TABLE s (k int, id int, n int NOT NULL DEFAULT 0, PRIMARY KEY (k, id));
	INSERT INTO s SELECT k, 0 FROM generate_series(1, 20) k;
	CREATE FUNCTION pay(payer int, payee bigint) RETURNS int LANGUAGE plpgsql AS $$ DECLARE r int; BEGIN
		UPDATE s SET n = n - 1 WHERE k = payer AND id = 0;
		UPDATE s SET n = n + 2 WHERE k = payee AND id = 0 RETURNING n INTO r;
		RETURN r; END $$;
	CREATE FUNCTION subscripts(keys int[]) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
		FOR i IN 0..cardinality(keys) LOOP UPDATE s SET n = n + i WHERE k = keys[i + 1]; END LOOP; END $$;
	CREATE FUNCTION each(VARIADIC keys bigint[]) RETURNS void LANGUAGE plpgsql AS $$ DECLARE key int; BEGIN
		FOREACH key IN ARRAY keys LOOP INSERT INTO s VALUES (key, 1) ON CONFLICT (k, id) DO UPDATE SET n = s.n + 1; END LOOP; END $$;
	CREATE FUNCTION copies(first int, rest int[]) RETURNS void LANGUAGE plpgsql AS $$ DECLARE key bigint := first; other int; BEGIN
		FOR i IN 1..cardinality(rest) LOOP other := rest[i]; PERFORM pay(key::int, other); key := other; END LOOP; END $$;

	CREATE PROCEDURE swap(INOUT key int, other int) LANGUAGE plpgsql AS $$ BEGIN key := other; END $$;
	CREATE FUNCTION guarded(key text) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
		IF key !~ '^\d+$' THEN RETURN -1; END IF;
		RETURN (SELECT count(*) FROM s WHERE k = key::int); END $$;

	CREATE PROCEDURE fill(keys int[], times int) LANGUAGE plpgsql AS $$ DECLARE spans CURSOR FOR SELECT FROM s; at int; BEGIN
		FOR i IN 1..times LOOP
			at := i % cardinality(keys) + 1;
			IF i > 0 THEN UPDATE s SET n = n + i WHERE k = keys[at] AND id = 0; END IF;
		END LOOP; END $$;
	CREATE PROCEDURE chain(key int) LANGUAGE plpgsql AS $$ DECLARE spans CURSOR FOR SELECT FROM s; x int; y int; BEGIN
		SELECT n INTO x FROM s WHERE k = key AND id = 0;
		SELECT count(*) INTO y FROM s WHERE k = key;
		UPDATE s SET n = x + y WHERE k = key AND id = 0;
		x := abs(y); END $$`

// rig is a cluster whose workers count the batches that a client's session sends them.
type rig struct {
	*testing.T
	plain, sherd *session
	// keys makes @a and @b keys on one worker, and @z a key on the other.
	keys  *strings.Replacer
	trips atomic.Int64
}

func newRig(t *testing.T) *rig {
	r, cluster := &rig{T: t}, clustertest.New(t, 0, 2)
	for _, spare := range cluster.SpareURLs {
		address, err := url.Parse(spare)
		require.NoError(t, err)
		proxy := faultproxy.Start(t, address.Host)
		proxy.SetRule(func(m faultproxy.Message) faultproxy.Action {
			if m.Role == "caller" && m.FromServer && m.Kind == 'Z' {
				r.trips.Add(1)
			}
			return faultproxy.Pass
		})
		pgtest.Exec(t, cluster.URL, fmt.Sprintf("SELECT citus_add_node('%s', %d)", proxy.Address().IP, proxy.Address().Port))
	}
	plain := pgtest.Postgres(t)
	pgtest.Exec(t, plain, routines)
	pgtest.Exec(t, cluster.URL, routines, "SELECT create_distributed_table('s', 'k')", "CREATE ROLE caller SUPERUSER LOGIN PASSWORD 'caller'")
	key := func(node int, which string) string {
		return pgtest.Value(t, cluster.SpareURLs[node], "SELECT "+which+"(k) FROM s")
	}
	address, err := url.Parse(cluster.URL)
	require.NoError(t, err)
	address.User = url.UserPassword("caller", "caller")
	r.plain, r.sherd = connect(t, plain), connect(t, address.String())
	r.keys = strings.NewReplacer("@a", key(0, "min"), "@b", key(0, "max"), "@z", key(1, "max"))
	return r
}

// same checks the answer to a statement, and the table afterwards. It returns the statement's round trips.
func (r *rig) same(statement string) int {
	const contents = "SELECT * FROM s ORDER BY k, id"
	statement = r.keys.Replace(statement)
	want, before := r.plain.run(r.T, statement), r.trips.Load()
	require.NotContains(r, want, "ERROR", statement)
	assert.Equal(r, want, r.sherd.run(r.T, statement), statement)
	trips := r.trips.Load() - before
	require.Equal(r, r.plain.run(r.T, contents), r.sherd.run(r.T, contents), statement)
	return int(trips)
}

// warm returns the round trips of a statement that has been planned before.
func (r *rig) warm(statement string) int {
	r.same(statement)
	return r.same(statement)
}

func TestRoundTrips(t *testing.T) {
	r := newRig(t)
	for _, call := range []string{
		"pay(@a, ?)", "pay(@a::int, ?::bigint)", "subscripts('{@a,NULL,?}')", "subscripts(ARRAY[?, @a])", "subscripts(ARRAY[?, @a]::int[])",
		"each(@a, ?)", "each(VARIADIC '{?,@a}')", "copies(@a, '{@b,?}')", "copies(?, '{@a,@b}')",
	} {
		assert.Equal(t, 1, r.warm("SELECT "+strings.ReplaceAll(call, "?", "@b")), "%s is sent whole", call)
		assert.Greater(t, r.warm("SELECT "+strings.ReplaceAll(call, "?", "@z")), 1, call)
	}
	r.same("SELECT subscripts('{}'), subscripts('[0:1]={@a,@z}'), each(VARIADIC '{{@a},{@z}}')")

	// The interpreter's batches, and the commit.
	assert.Equal(t, 2, r.warm("CALL fill('{@a,@b}', 100)"))
	assert.Less(t, r.warm("CALL fill('{@a,@z}', 100)"), 10)
	assert.Equal(t, 3, r.warm("CALL chain(@a)"))

	// A key that may be more than a copy must not pass for one.
	for change, key := range map[string]string{
		"CALL swap(key, other)": "key", "CALL swap(copy, other)": "copy", "CALL swap(other => other, key => copy)": "copy",
		"SELECT other INTO copy": "copy", "copy := other": "copy", "copy := copy + other - key": "copy",
		"copy := key FROM s WHERE false; copy := coalesce(copy, other)": "copy", "FOR copy IN SELECT other LOOP END LOOP": "copy",
		"keys[1] := other": "keys[copy - key + 1]", "keys := ARRAY[other]; copy := keys[1]": "copy",
		"copy := 1": "keys[copy] + other - key", "FOREACH copy IN ARRAY keys || other LOOP END LOOP": "copy",
	} {
		r.same(`CREATE OR REPLACE FUNCTION changed(how text, key int, keys int[], other int) RETURNS int LANGUAGE plpgsql AS $$
			DECLARE copy int := key; BEGIN ` + change + `; RETURN (SELECT count(*) FROM s WHERE k = ` + key + ` AND id = 0); END $$`)
		r.same("SELECT changed('" + change + "', @a, '{@a}', @z)")
	}
	// Nor may a key fail that the body never computes.
	r.same("SELECT guarded('@a'); SELECT guarded('none')")
	r.same("SELECT guarded('none')")
	r.same("BEGIN; SELECT pay(@a, @b); SELECT guarded('none'); COMMIT")
}
