package admin

import (
	"bytes"
	"os"
	"os/exec"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/cluster"
	"sherd/internal/pgerr"
	"sherd/internal/postgres"
)

// dumpSchema returns a script that creates the user's objects as the home node has them.
func dumpSchema(db *cluster.Database, version int) (string, error) {
	programs, err := postgres.Find("", version)
	if err != nil {
		return "", pgerr.New(pgerrcode.UndefinedFile, "cannot copy the schema without the pg_dump of PostgreSQL %d", version).WithDetail("%s", err)
	}
	pools := db.Cluster.Pools
	// A transaction that holds a table may be waiting for the one that adds the node, so the wait is bounded.
	dump := exec.Command(programs.Path("pg_dump"), "--schema-only", "--exclude-schema=sherd", "--no-subscriptions",
		"--encoding=UTF8", "--no-password", "--lock-wait-timeout=20s", "--dbname="+pools.HomeConnInfo(db.Name))
	dump.Env = append(os.Environ(), "PGPASSWORD="+pools.ServicePassword())
	var complaint bytes.Buffer
	dump.Stderr = &complaint
	script, err := dump.Output()
	if err != nil {
		return "", pgerr.New(pgerrcode.ExternalRoutineException, "cannot copy the schema: pg_dump failed (%s)", err).
			WithDetail("%s", strings.TrimSpace(complaint.String()))
	}
	return withoutRestriction(string(script)), nil
}

// withoutRestriction removes the pair of psql commands that pg_dump puts around a
// script. The first comes before any statement, and its key is in no other text.
func withoutRestriction(script string) string {
	for line := range strings.Lines(script) {
		if key, ok := strings.CutPrefix(line, `\restrict `); ok {
			return strings.NewReplacer(line, "", `\unrestrict `+key, "").Replace(script)
		}
		if strings.HasPrefix(line, "SET ") {
			break
		}
	}
	return script
}
