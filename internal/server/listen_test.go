package server_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestListenIsTransactional(t *testing.T) {
	sameForAll(t, map[string]script{
		"own notifications": query("NOTIFY a", "LISTEN a", "LISTEN a", `LISTEN "B b"`, "NOTIFY a, 'é'", `NOTIFY "B b"; NOTIFY c; NOTIFY a`, "UNLISTEN a", "NOTIFY a",
			"UNLISTEN *", `NOTIFY "B b"`, "LISTEN a; NOTIFY a", "DISCARD ALL", "NOTIFY a"),
		"rollbacks": query("BEGIN", "LISTEN a", "ROLLBACK", "NOTIFY a", "BEGIN", "LISTEN a", "SAVEPOINT s", "LISTEN b", "UNLISTEN a", "ROLLBACK TO s", "NOTIFY a", "NOTIFY b", "COMMIT",
			"UNLISTEN a; SELECT 1/0", "NOTIFY a"),
		"a failing commit": query("LISTEN a; INSERT INTO late VALUES (1, 1), (1, 1)", "NOTIFY a"),
	})
}

func TestNotificationsComeBetweenTransactions(t *testing.T) {
	onBoth(t, func(t *testing.T, s *side) {
		sender, idle, busy, gone := s.connect(t), s.connect(t), s.connect(t), s.connect(t)
		for _, p := range []*peer{idle, busy, gone} {
			require.Empty(t, p.ask("LISTEN news"))
		}
		require.NoError(t, gone.Conn.Close())
		busy.ask("BEGIN")
		var want []string
		for i := range 20 {
			sender.ask("SELECT pg_notify('news', '" + strconv.Itoa(i) + "')")
			want = append(want, "Notification news "+strconv.Itoa(i))
		}
		require.Equal(t, want, idle.until(want[19]))
		busy.send(query("SAVEPOINT a", "COMMIT"))
		require.Equal(t, []string{"Complete SAVEPOINT", "Ready T", "Complete COMMIT"}, busy.until("Complete COMMIT"))
		require.Subset(t, busy.until(want[19]), want)
	})
}

func TestAListenerThatMayMissANotificationIsEnded(t *testing.T) {
	sherd, _ := sides(t)
	p := sherd.connect(t)
	p.ask("LISTEN news")
	pgtest.Exec(t, cluster(t).HomeURL, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query = 'LISTEN news' OR query = 'LISTEN \"news\"'")
	require.Contains(t, p.until("Error")[0], "FATAL 08006")

	p = sherd.connect(t)
	p.ask("LISTEN news")
	p.ask("BEGIN")
	sherd.connect(t).ask("SELECT count(pg_notify('news', lpad(i::text, 7000))) FROM generate_series(1, 3000) i")
	witness := sherd.connect(t)
	require.Empty(t, witness.ask("LISTEN other"), "its request follows the flood")
	require.Equal(t, "54000", p.ask("COMMIT"))
}
