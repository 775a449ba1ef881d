package bench

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// standIn returns a plain database whose create_distributed_table runs body.
func standIn(t *testing.T, body string) string {
	url := pgtest.Postgres(t)
	conn, err := pgconn.Connect(t.Context(), url)
	require.NoError(t, err)
	require.NoError(t, conn.Exec(t.Context(), `CREATE FUNCTION create_distributed_table(regclass, text)
		RETURNS void LANGUAGE plpgsql AS $$ BEGIN `+body+`; END $$`).Close())
	require.NoError(t, conn.Close(t.Context()))
	return url
}

func TestRunGoesOnPastBadSystems(t *testing.T) {
	var out strings.Builder
	err := Run(t.Context(), Config{
		Only: "group", Seconds: 1, Rounds: 1, Scale: 0.001,
		PostgresURL: pgtest.Postgres(t),
		SherdURL:    standIn(t, "RAISE feature_not_supported"),
		Peers: []string{
			"extra=" + standIn(t, "INSERT INTO bench_events VALUES (0, 0, 0, 0, 0, '', 0)"),
			"inexact=" + standIn(t, "ALTER TABLE bench_events ALTER amount TYPE numeric(8, -2)"),
		},
	}, &out)
	require.ErrorIs(t, err, ErrWrongAnswer)
	require.Contains(t, out.String(), " ms | refused | **wrong answer** | **wrong answer** | 1.10 | missed |")
	require.Contains(t, out.String(), `extra: loading bench_events: wrong answer: row 1 is ["2001"], want ["2000"]`)
	require.Contains(t, out.String(), `inexact: wrong answer: row 1 is ["cart"`)
}

func TestPlainSettingsMatchTheCluster(t *testing.T) {
	cluster, err := newSystem("cluster", pgtest.Postgres(t), true)
	require.NoError(t, err)
	defer cluster.close()
	settings, err := plainSettings(t.Context(), cluster)
	require.NoError(t, err)
	require.Equal(t, "32MB", pgtest.Settings()["shared_buffers"])
	require.Equal(t, "12288", settings["shared_buffers"], "three times 32 MB, in pages")
	require.Equal(t, "off", settings["fsync"])
	require.NotContains(t, settings, "port")
}

func TestAnswerComparison(t *testing.T) {
	of := func(rows ...[][]byte) answer { return answerOf(&pgconn.Result{Rows: rows}) }
	one, two := [][]byte{[]byte("1"), nil}, [][]byte{[]byte("2"), nil}
	want := of(one, two)

	require.NoError(t, of(one, two).mustEqual(want))
	for name, got := range map[string]answer{
		"missing row":    of(one),
		"order":          of(two, one),
		"missing column": of(one, two[:1]),
		"empty for NULL": of(one, [][]byte{[]byte("2"), {}}),
		"text for NULL":  of(one, [][]byte{[]byte("2"), []byte("NULL")}),
		"scale":          of(one, [][]byte{[]byte("2.0"), nil}),
	} {
		require.ErrorIs(t, got.mustEqual(want), ErrWrongAnswer, name)
	}
}

func TestParsePgbench(t *testing.T) {
	const output = `duration: 5 s
number of transactions actually processed: 61728
number of failed transactions: 0 (0.000%)
latency average = 1.296 ms
tps = 12345.600000 (without initial connection time)
`
	transactions, rate, err := parsePgbench(output)
	require.NoError(t, err)
	require.Equal(t, 61728, transactions)
	require.Equal(t, 12345.6, rate)

	_, _, err = parsePgbench(strings.Replace(output, "transactions: 0", "transactions: 3", 1))
	require.EqualError(t, err, "3 transactions failed")
	_, _, err = parsePgbench("")
	require.ErrorContains(t, err, "no summary")
}

func TestPgbenchHasThePasswordOnlyInItsEnvironment(t *testing.T) {
	r := runner{pgbenchPath: filepath.Join(t.TempDir(), "pgbench")}
	require.NoError(t, os.WriteFile(r.pgbenchPath, []byte("#!/bin/sh\necho \"password $PGPASSWORD, arguments $*\" >&2; exit 1\n"), 0o700))
	for _, address := range []string{"postgres://ann:secret@localhost/shop", "postgres://ann@localhost/shop?password=secret"} {
		s, err := newSystem("peer", address, true)
		require.NoError(t, err)
		_, err = r.pgbench(t.Context(), s, &workloads[0], 1)
		require.ErrorContains(t, err, "password secret,")
		require.ErrorContains(t, err, " postgres://ann@localhost/shop?sslmode=disable ")
	}
}

func TestWideWorkloadsGivePostgreSQLsAnswers(t *testing.T) {
	r := runner{scale: 0.002}
	for i, url := range []string{pgtest.Postgres(t), clustertest.Shared(t, 2).URL} {
		s, err := newSystem("system", url, i == sherdIndex)
		require.NoError(t, err)
		defer s.close()
		r.systems = append(r.systems, s)
	}
	for _, w := range wideWorkloads {
		few := *w.traffic
		few.clients, few.tls, few.objects, w.traffic = min(cmp.Or(few.clients, 2), 2), false, 0, &few
		trial := r.newTrial(&w)
		for _, s := range r.systems {
			require.NoError(t, trial.openClients(t.Context(), s), w.id)
			got, err := trial.runClients(t.Context(), s, 10*time.Millisecond)
			require.NoError(t, err, w.id)
			require.Positive(t, got.rate, w.id)
			for _, c := range trial.clients[s] {
				c.close()
			}
		}
	}
}
