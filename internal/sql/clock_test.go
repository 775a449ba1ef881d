package sql

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPassTimeInRoutines(t *testing.T) {
	const head = "CREATE OR REPLACE FUNCTION f() RETURNS text LANGUAGE plpgsql AS "
	for body, want := range map[string]string{
		"a := NOW() + pg_catalog.transaction_timestamp()": "a := sherd.now() + sherd.transaction_timestamp()",
		"a := current_date || LocalTime (2)":              "a := CAST(sherd.current_date() AS pg_catalog.date) || CAST(sherd.localtime() AS pg_catalog.time(2))",
		"a := 'now'::date || 'Now'::text::time(0) || CAST('now' AS timetz)": strings.ReplaceAll(
			"a := @::date || @::time(0) || CAST(@ AS timetz)", "@", "(CASE WHEN true THEN sherd.now() END)"),
	} {
		require.Equal(t, head+QuoteLiteral(want), PassTimeInRoutines(head+"$$"+body+"$$"))
	}
	const script = "CREATE FUNCTION now() RETURNS date RETURN @; CREATE VIEW v AS SELECT now(); CREATE PROCEDURE p(a date = @) " +
		"BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; SELECT @; END; CREATE TABLE t (a date DEFAULT now())"
	require.Equal(t, strings.ReplaceAll(script, "@", "sherd.now()"), PassTimeInRoutines(strings.ReplaceAll(script, "@", "now()")))
	for _, untouched := range []string{
		head + `$$ a := 'now()' || mine.now() || t.current_date || "current_date" || now(1) || 'now'::text || (SELECT 'now' AS date) /* now() */ $$`,
		"CREATE FUNCTION f() RETURNS text LANGUAGE plperl AS 'now()'",
		"COMMENT ON FUNCTION f IS 'now()'",
	} {
		require.Equal(t, untouched, PassTimeInRoutines(untouched))
	}
}
