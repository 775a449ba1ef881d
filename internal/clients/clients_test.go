//go:build clients

package clients

import (
	"bytes"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// app is one folder of apps.
type app struct {
	name    string
	command []string
	// batches names the workloads of 100 statements that its driver can send at once.
	batches []string
}

// Debian's libraries are installed for Debian's interpreters.
var apps = []app{
	{"pgx", []string{"go", "run", "."}, []string{"reads", "writes", "spread-writes"}},
	{"psycopg", []string{"/usr/bin/python3", "app.py"}, []string{"reads", "writes", "spread-writes"}},
	{"asyncpg", []string{"/usr/bin/python3", "app.py"}, []string{"writes", "spread-writes"}},
	{"jdbc", []string{"java", "-cp", "/usr/share/java/postgresql.jar", "App.java"}, []string{"writes", "spread-writes"}},
	{"node", []string{"node", "app.mjs"}, nil},
	{"django", []string{"/usr/bin/python3", "app.py"}, nil},
	{"sqlalchemy", []string{"/usr/bin/python3", "app.py"}, nil},
	{"activerecord", []string{"/usr/bin/ruby", "app.rb"}, nil},
}

// owner is the role of every application. It has no special rights.
const owner = "shopkeeper"

var createOwner sync.Once

// databases returns the URLs of a new database on the cluster and on plain PostgreSQL.
func databases(t *testing.T, name string) (sherd, plain *url.URL) {
	servers := []string{clustertest.Shared(t, 2).URL, pgtest.Postgres(t)}
	createOwner.Do(func() {
		for _, server := range servers {
			pgtest.Exec(t, server, "CREATE ROLE "+owner+" LOGIN PASSWORD '"+owner+"'")
		}
	})
	var urls []*url.URL
	for _, server := range servers {
		pgtest.Exec(t, server, "CREATE DATABASE "+name+" OWNER "+owner)
		u, err := url.Parse(server)
		require.NoError(t, err)
		u.Path, u.User = "/"+name, url.UserPassword(owner, owner)
		urls = append(urls, u)
	}
	pgtest.Exec(t, urls[1].String(),
		"CREATE FUNCTION create_distributed_table(regclass, text, colocate_with text DEFAULT '') RETURNS void LANGUAGE sql AS ''",
		"CREATE FUNCTION create_reference_table(regclass) RETURNS void LANGUAGE sql AS ''")
	return urls[0], urls[1]
}

func (a app) program(t *testing.T, database *url.URL, mode string) *exec.Cmd {
	shared, err := filepath.Abs("apps")
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), a.command[0], append(a.command[1:], mode)...)
	cmd.Dir = filepath.Join(shared, a.name)
	cmd.Env = append(os.Environ(), "PGHOST="+database.Hostname(), "PGPORT="+database.Port(), "PGDATABASE="+database.Path[1:],
		"PGUSER="+owner, "PGPASSWORD="+owner, "PGSSLMODE=disable", "LC_ALL=C.UTF-8", "PYTHONPATH="+shared, "PYTHONDONTWRITEBYTECODE=1")
	return cmd
}

func (a app) run(t *testing.T, database *url.URL) string {
	cmd := a.program(t, database, "run")
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", output, &complaints)
	return string(output)
}

func TestApplications(t *testing.T) {
	for _, a := range apps {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			sherd, plain := databases(t, "shop_"+a.name)
			want := a.run(t, plain)
			t.Log(want)
			require.Equal(t, want, a.run(t, sherd))
			require.Equal(t, "distributed,distributed,reference", pgtest.Value(t, sherd.String(),
				"SELECT string_agg(citus_table_type, ',' ORDER BY citus_table_type) FROM citus_tables"))
		})
	}
}
