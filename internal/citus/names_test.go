package citus_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/citus"
)

func TestTranslate(t *testing.T) {
	for text, want := range map[string]string{
		`TABLE public.citus_tables`:                         `TABLE        citus_tables`,
		`TABLE"public"."citus_schemas"`:                     `TABLE         "citus_schemas"`,
		`SELECT 'hash'::CITUS.distribution_type`:            `SELECT 'hash'::citus_distribution_type`,
		`SELECT pg_catalog.current_setting('citus.x')`:      `SELECT sherd.current_setting     ('citus.x')`,
		`SELECT FROM pg_settings WHERE name LIKE 'citus.%'`: `SELECT FROM sherd.pg_settings WHERE name LIKE 'citus.%'`,
	} {
		require.Equal(t, want, citus.Translate(text))
		require.Equal(t, want, citus.Translate(want))
	}
	for _, text := range []string{
		`SELECT 'public.citus_tables' -- public.citus_tables`, `TABLE other.citus_tables`, `TABLE "Public".citus_tables`,
		`SELECT citus.distribution_type FROM t citus`, `SELECT mine.current_setting('citus.x'), current_setting('x')`,
		`CREATE VIEW v AS SELECT current_setting('citus.x')`, `UPDATE pg_settings SET setting = 1 WHERE name = 'citus.x'`,
		`CREATE TABLE public.citus_tables ()`, `SELECT citus FROM pg_settings`, `SELECT 'citus' FROM mine.pg_settings`, `SELECT 'citus', current_setting(`,
	} {
		require.Equal(t, text, citus.Translate(text))
	}
}
