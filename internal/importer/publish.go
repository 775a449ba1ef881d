package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"sherd/internal/sql"
)

// recordMark starts the publication's comment. The rest lists the replica identities to restore.
const recordMark = `Made by "sherd import", and removed by its --clean. `

type formerIdentity struct {
	OID             uint32
	Identity, Index string
}

func (t *table) formerIdentity() formerIdentity {
	return formerIdentity{t.OID, t.Identity, t.IdentityIndex}
}

func (f formerIdentity) restore(table string) string {
	identity := "NOTHING"
	if f.Identity == "d" {
		identity = "DEFAULT"
	} else if f.Index != "" {
		identity = "USING INDEX " + sql.QuoteIdent(f.Index)
	}
	return "ALTER TABLE ONLY " + table + " REPLICA IDENTITY " + identity
}

func toJSON(v any) (string, error) {
	text, err := json.Marshal(v)
	return string(text), err
}

// publish adds the tables to a publication. A published table with no replica identity
// refuses updates, so the identities come first, and the record of them before that.
// The tables are listed, so that one which is created later is not affected.
func (im *importer) publish(ctx context.Context) error {
	im.changedSource = true
	if err := unpublish(ctx, im.source); err != nil {
		return err
	}
	full := filter(im.streamed(), (*table).needsFullIdentity)
	record, err := toJSON(mapped(full, (*table).formerIdentity))
	if err != nil {
		return err
	}
	var options string
	if im.version >= 18 { // It refuses updates if a replica identity has columns that are not published.
		options = "WITH (publish_generated_columns = stored)"
	}
	err = execf(ctx, im.source, "CREATE PUBLICATION %s %s; COMMENT ON PUBLICATION %[1]s IS %[3]s", ownName, options, sql.QuoteLiteral(recordMark+record))
	if err != nil {
		return fmt.Errorf("create a publication on the source: %w", err)
	}
	for _, t := range im.streamed() {
		statement := fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE ONLY %s", ownName, t.Name)
		if t.needsFullIdentity() {
			statement = "ALTER TABLE ONLY " + t.Name + " REPLICA IDENTITY FULL; " + statement
		}
		if err := briefly(ctx, im.source, t.Name, statement, func() { im.progress("waiting for a long transaction to let go of %s", t.Name) }); err != nil {
			return fmt.Errorf("publish %s: %w", t.Name, err)
		}
	}
	return nil
}

// readFormerIdentities returns the record in the comment of an import's publication, if there is one.
func readFormerIdentities(ctx context.Context, conn *pgx.Conn) (record []formerIdentity, found bool, err error) {
	var comment string
	err = conn.QueryRow(ctx, `SELECT coalesce(obj_description(oid, 'pg_publication'), '') FROM pg_publication WHERE pubname = $1`, ownName).Scan(&comment)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	text, ours := strings.CutPrefix(comment, recordMark)
	if !ours {
		return nil, false, fmt.Errorf("the source has a publication %s that no import has made: rename it", ownName)
	}
	return record, true, json.Unmarshal([]byte(text), &record)
}

// unpublish undoes publish, however far that got.
func unpublish(ctx context.Context, conn *pgx.Conn) error {
	record, found, err := readFormerIdentities(ctx, conn)
	if !found || err != nil {
		return err
	}
	// It must stop needing the identities before they go, and stay as their record until they have gone.
	if err := execf(ctx, conn, "ALTER PUBLICATION %s SET (publish = '')", ownName); err != nil {
		return err
	}
	for _, former := range record {
		names, err := values[string](ctx, conn, `SELECT oid::regclass::text FROM pg_class WHERE oid = $1::int8 AND relreplident = 'f'`, int64(former.OID))
		if err == nil && len(names) > 0 {
			err = briefly(ctx, conn, names[0], former.restore(names[0]), func() {})
		}
		if err != nil {
			return err
		}
	}
	return execf(ctx, conn, "DROP PUBLICATION %s", ownName)
}
