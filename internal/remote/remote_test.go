package remote

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPasswordStaysOutOfArguments(t *testing.T) {
	for url, public := range map[string]string{
		"postgres://me:s3cret@db/app?options=-c%20a%3Db":           "postgres://me@db/app?options=-c%20a%3Db",
		"postgresql://me@db/app?password=s3cret&sslmode=disable":   "postgresql://me@db/app?sslmode=disable",
		"postgres://me:s3%63ret@db:1,other:2/app":                  "postgres://me@db:1,other:2/app",
		"postgres:///app?host=/run/postgresql&pass%77ord=s3%63ret": "postgres:///app?host=/run/postgresql",
	} {
		db, err := Parse(url)
		require.NoError(t, err, url)
		cmd := db.Command(t.Context(), "pg_dump")
		require.Equal(t, []string{"pg_dump", "--no-password", "--dbname=" + public}, cmd.Args)
		require.Contains(t, cmd.Env, "PGPASSWORD=s3cret")
		require.NotContains(t, db.String(), "s3cret")
	}
}

func TestErrorsDoNotQuotePassword(t *testing.T) {
	for _, url := range []string{
		"host=db password=s3cret", "postgres://me:s3cret%@db/app", "postgres://me:12/s3cret@db/app", "postgres://me:12#s3cret@db/app",
		"postgres://me:12?s3cret@db/app", "postgres://me:s3cret@db:port/app", "postgres://me:s3cret@db/app?sslmode=wrong",
		"postgres://db/app?sslpassword=s3cret", "postgres://db/app?password=s3cret%zz",
	} {
		_, err := Parse(url)
		require.Error(t, err, url)
		require.False(t, strings.Contains(err.Error(), "s3cret"), err)
	}
}
