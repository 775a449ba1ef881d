package server_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestARoleWithADefaultRole(t *testing.T) {
	sherd, plain := sides(t)
	for _, s := range []*side{sherd, plain} {
		pgtest.Exec(t, s.url, `CREATE ROLE deputy LOGIN PASSWORD 'p' IN ROLE guest; GRANT SELECT ON items TO deputy; ALTER ROLE deputy SET role = guest;
			CREATE FUNCTION quietly() RETURNS void LANGUAGE plpgsql SECURITY DEFINER AS $$
			BEGIN SET session_replication_role = replica; RESET session_replication_role; END$$`)
	}
	who := everywhere("current_user || '/' || session_user")
	want, got := plain.as(t, "deputy", "p").connect(t), sherd.as(t, "deputy", "p").connect(t)
	for _, text := range []string{
		who, "SET ROLE NONE", who, "RESET ROLE", who, "SELECT set_config('role', 'none', false)", who, "DISCARD ALL", who,
		"SELECT quietly()", setting("session_replication_role"),
	} {
		require.Equal(t, want.ask(text), got.ask(text), text)
	}
}

func TestWhatTakesEffectAtOnce(t *testing.T) {
	sameForAll(t, map[string]script{
		"DISCARD ALL": seq(query("SET ROLE guest"), run("DISCARD ALL"), run("SELECT 1/$1", "0"), syncUp, query(everywhere("current_user"))),
		"pg_notify":   query("LISTEN a", "SELECT pg_notify('a', 'x')", "UNLISTEN a"),
		"a cursor's hold on its table": seq(query("BEGIN"), run("DECLARE c CURSOR FOR SELECT * FROM pad WHERE v >= $1", "0"), syncUp,
			query("TRUNCATE pad", "ROLLBACK")),
	})
}
