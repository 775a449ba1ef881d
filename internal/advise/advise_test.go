package advise_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/advise"
	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
	"sherd/internal/postgres"
	"sherd/internal/remote"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func take(t *testing.T, url string, options advise.Options) (advise.Advice, error) {
	t.Helper()
	db, err := remote.Parse(url)
	require.NoError(t, err)
	return advise.Advise(t.Context(), db, options)
}

// placed runs a schema and its advice on Sherd, and returns each table's key, or "*" for a reference table.
func placed(t *testing.T, schema string, advice advise.Advice) map[string]string {
	t.Helper()
	conn := pgtest.Connect(t, clustertest.Shared(t, 2).URL)
	script := strings.NewReplacer("BEGIN;\n", "", "COMMIT;\n", "").Replace(advice.String())
	_, err := conn.Exec(t.Context(), "BEGIN; SET CONSTRAINTS ALL IMMEDIATE; "+schema)
	require.NoError(t, err)
	_, err = conn.Exec(t.Context(), script)
	require.NoError(t, remote.Explained(err), "%s\n%s", schema, script)
	rows, _ := conn.Query(t.Context(), `SELECT relname, replace(distribution_column, '<none>', '*')
		FROM citus_tables JOIN pg_class ON oid = table_name WHERE NOT relispartition`)
	keys := map[string]string{}
	var name, key string
	_, err = pgx.ForEachRow(rows, []any{&name, &key}, func() error { keys[name] = key; return nil })
	require.NoError(t, err)
	_, err = conn.Exec(t.Context(), "ROLLBACK")
	require.NoError(t, err)
	return keys
}

func TestSchemas(t *testing.T) {
	const odd = "it's \"odd\"\\\nDROP TABLE x; %s"
	type keys = map[string]string
	for name, c := range map[string]struct {
		best, kept keys
		says       []string
	}{
		"rails": {
			keys{"plans": "*", "accounts": "*", "users": "account_id", "projects": "account_id", "tasks": "account_id",
				"comments": "account_id", "bookings": "account_id", "visits": "id"},
			keys{"plans": "*", "accounts": "*", "users": "*", "projects": "*", "tasks": "*", "comments": "id", "visits": "id"},
			[]string{"LOST: some rows refer to rows of public.projects with another key", "WEAKER: index_users_on_email",
				"ON DELETE SET NULL (assignee_id)", "public.schema_migrations (about 1 rows, 16 kB) stays local"},
		},
		"django": {
			keys{"auth_user": "*", "crm_organization": "id", "crm_contact": "organization_id", "crm_tag": "organization_id",
				"crm_contact_tags": "organization_id", "crm_report": "id"},
			keys{"auth_user": "*", "crm_organization": "*", "crm_contact": "*", "crm_tag": "*", "crm_report": "id"},
			[]string{"(id, organization_id) DEFERRABLE INITIALLY DEFERRED", "crm_report_pkey cannot be given the column organization_id, since view public.titles groups by it alone"},
		},
		"star": {
			keys{"category": "*", "currency": "*", "dim_date": "*", "product": "*", "store": "*", "customer": "id", "sales": "customer_id", "stock": "product_id"},
			keys{"category": "*", "currency": "*", "dim_date": "*", "product": "*", "store": "*", "customer": "*", "sales": "id", "stock": "product_id"},
			nil,
		},
		"partitions": {
			keys{"devices": "tenant_id", "events": "tenant_id", "notes": "tenant_id", "metrics": "id", "cache": "name"},
			keys{"devices": "*", "metrics": "id", "cache": "name"},
			[]string{"it uses inheritance"},
		},
		"names": {
			keys{"Organizations": "Id", "order": "OrganizationId", odd: "OrganizationId", "Größe": "número", "invoices": "id",
				"invoice_lines": "invoice", "readers": "*", "secrets": "id"},
			keys{"Organizations": "*", "order": "*", "Größe": "número", "invoices": "id", "invoice_lines": "invoice", "readers": "*", "secrets": "id"},
			nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			schema, err := os.ReadFile("testdata/" + name + ".sql")
			require.NoError(t, err)
			source := pgtest.Postgres(t)
			pgtest.Exec(t, source, string(schema), "ANALYZE")

			kept, err := take(t, source, advise.Options{KeepSchema: true})
			require.NoError(t, err)
			require.Empty(t, kept.Changes)
			require.Equal(t, c.kept, placed(t, string(schema), kept))

			best, err := take(t, source, advise.Options{})
			require.NoError(t, err)
			require.Equal(t, c.best, placed(t, string(schema), best))
			for _, text := range c.says {
				require.Contains(t, best.String(), text)
			}

			// Once the source has had the changes, none remain.
			pgtest.Exec(t, source, best.Changes)
			again, err := take(t, source, advise.Options{})
			require.NoError(t, err)
			require.Empty(t, again.Changes)
		})
	}
}

func TestPgbench(t *testing.T) {
	for steps, want := range map[string]map[string]string{
		"dtGvp":  {"pgbench_accounts": "aid", "pgbench_history": "aid", "pgbench_branches": "bid", "pgbench_tellers": "tid"},
		"dtGvpf": {"pgbench_accounts": "aid", "pgbench_history": "aid", "pgbench_branches": "*", "pgbench_tellers": "*"},
	} {
		source := pgtest.Postgres(t)
		out, err := exec.Command(pgtest.Programs(t).Path("pgbench"), "-i", "-I", steps, source).CombinedOutput()
		require.NoError(t, err, "%s", out)
		dump, err := exec.Command(pgtest.Programs(t).Path("pg_dump"), "--schema-only", source).Output()
		require.NoError(t, err)
		advice, err := take(t, source, advise.Options{KeepSchema: true})
		require.NoError(t, err)
		require.Equal(t, want, placed(t, postgres.WithoutRestriction(string(dump)), advice), steps)
	}
}

func TestTenantOption(t *testing.T) {
	const schema = `CREATE TABLE clinics (id int PRIMARY KEY); CREATE TABLE visits (id int PRIMARY KEY, clinic int NOT NULL REFERENCES clinics)`
	source := pgtest.Postgres(t)
	pgtest.Exec(t, source, schema)
	advice, err := take(t, source, advise.Options{Tenant: "clinics"})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"clinics": "id", "visits": "clinic"}, placed(t, schema, advice))
	_, err = take(t, source, advise.Options{Tenant: "clinic"})
	require.ErrorContains(t, err, `no table "clinic"`)
}

func TestWiderIndexStaysTheReplicaIdentity(t *testing.T) {
	const schema = `CREATE TABLE tenants (id int PRIMARY KEY);
		CREATE TABLE tokens (token text NOT NULL UNIQUE, tenant_id int NOT NULL REFERENCES tenants);
		ALTER TABLE tokens REPLICA IDENTITY USING INDEX tokens_token_key`
	source := pgtest.Postgres(t)
	pgtest.Exec(t, source, schema, "CREATE PUBLICATION feed FOR ALL TABLES")
	advice, err := take(t, source, advise.Options{})
	require.NoError(t, err)
	require.Equal(t, "tenant_id", placed(t, schema, advice)["tokens"])
	pgtest.Exec(t, source, advice.Changes, "DELETE FROM tokens")
}

// randomSchema returns tables with any mix of keys, and foreign keys that may form cycles.
func randomSchema(r *rand.Rand) string {
	pick := func(options ...string) string { return options[r.IntN(len(options))] }
	names := []string{"tenants", "a", "b", "c", "d", "e"}
	var s strings.Builder
	for _, name := range names {
		fmt.Fprintf(&s, "CREATE TABLE %s (id %s PRIMARY KEY, %s code text %s) %s;\n", name, pick("int", "bigint"),
			pick("", "tenant_id int NOT NULL,", "tenant_id bigint,"), pick("", "", "UNIQUE"), pick("", "", "", "-- partitioned"))
	}
	for i := range 8 {
		fmt.Fprintf(&s, "ALTER TABLE %s ADD %s REFERENCES %s %s;\n", pick(names...), fmt.Sprintf("r%d %s %s", i, pick("int", "bigint"), pick("", "NOT NULL")),
			pick(names...), pick("", "", "ON DELETE CASCADE", "ON DELETE SET NULL", "ON UPDATE SET NULL", "DEFERRABLE"))
	}
	for _, name := range names {
		if r.IntN(4) == 0 {
			fmt.Fprintf(&s, "ALTER TABLE %s ADD FOREIGN KEY (id) REFERENCES %s;\n", name, pick(names...))
		}
	}
	fmt.Fprintf(&s, "ALTER TABLE %s ADD rel %s;\n", pick(names...), pick("text", "regclass"))
	return strings.NewReplacer("UNIQUE) -- partitioned", "UNIQUE)", "-- partitioned", "PARTITION BY RANGE (id)").Replace(s.String())
}

func TestRandomSchemas(t *testing.T) { randomSchemas(t, 6) }

func randomSchemas(t *testing.T, seeds uint64) {
	source := pgtest.Postgres(t)
	for seed := range seeds {
		schema := randomSchema(rand.New(rand.NewPCG(seed, 0)))
		pgtest.Exec(t, source, "DROP SCHEMA public CASCADE; CREATE SCHEMA public", schema)
		for _, keep := range []bool{true, false} {
			advice, err := take(t, source, advise.Options{KeepSchema: keep})
			require.NoError(t, err, schema)
			require.False(t, keep && advice.Changes != "", "%s\n%s", schema, advice)
			placed(t, schema, advice)
		}
	}
}
