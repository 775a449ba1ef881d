package importer

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

func (im *importer) note(format string, args ...any) {
	im.notes = append(im.notes, fmt.Sprintf(format, args...))
}

// leftOut pairs a warning with the query for the source's objects that it concerns.
var leftOut = [][2]string{
	{"Event triggers are not copied: %s.", `SELECT evtname FROM pg_event_trigger`},
	{"Publications are not copied: %s.", `SELECT pubname FROM pg_publication WHERE pubname <> '` + ownName + `'`},
	{"Subscriptions are not copied, and the cut-over does not stop them, so disable them before it: %s.",
		`SELECT subname FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE datname = current_database()`},
	{"Rows that were added to extensions' own tables are not copied: %s.", `SELECT unnest(extconfig)::regclass::text FROM pg_extension`},
	{"Tablespaces are not copied, so all goes to the default one: %s.",
		`SELECT DISTINCT spcname FROM pg_class JOIN pg_tablespace s ON s.oid = reltablespace WHERE NOT relisshared`},
	{"Materialized views are computed afresh before the cut-over: %s.", populatedViews},
}

func (im *importer) takeNotes(ctx context.Context) error {
	for _, item := range leftOut {
		names, err := values[string](ctx, im.source, item[1])
		if err != nil {
			return err
		}
		if len(names) > 0 {
			im.note(item[0], some(names))
		}
	}
	const locale = `
		SELECT pg_encoding_to_char(encoding), coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale', datcollate)
		FROM pg_database d WHERE datname = current_database()`
	var encoding, collation [2]string
	if err := im.source.QueryRow(ctx, locale).Scan(&encoding[0], &collation[0]); err != nil {
		return err
	}
	if err := im.target.QueryRow(ctx, locale).Scan(&encoding[1], &collation[1]); err != nil {
		return err
	}
	if im.sameEncoding = encoding[0] == encoding[1]; !im.sameEncoding {
		im.note("Text is converted from %s to %s.", encoding[0], encoding[1])
	}
	if plainLocale(collation[0]) != plainLocale(collation[1]) {
		im.note("The source sorts text as %s and the target as %s, so ORDER BY may differ. To avoid that, import into a database made with the source's locale.",
			collation[0], collation[1])
	}
	return nil
}

func size(tables []*table) string {
	var bytes int64
	for _, t := range tables {
		bytes += t.Bytes
	}
	return humanize.Bytes(uint64(bytes))
}

// describe tells the user what the import will do.
func (im *importer) describe() {
	im.say("Import %s (%s) into %s.\n", im.Source, size(im.tables), im.Target)
	im.say("On the target, it will:")
	if im.leftovers {
		im.say("  - drop the tables and other objects of an unfinished import")
	}
	if len(im.roles.created) > 0 {
		im.say("  - create the roles %s", some(im.roles.created))
	}
	if len(im.roles.superusers) > 0 {
		im.say("    of which these are superusers: %s", strings.Join(im.roles.superusers, ", "))
	}
	if len(im.roles.defaults) > 0 {
		im.say("  - give the database these defaults of the source's server: %s", strings.Join(im.roles.defaults, "; "))
	}
	im.say("  - create the schema, and distribute it with:\n")
	for line := range strings.Lines(strings.TrimSpace(im.Distribution)) {
		im.say("      %s", strings.TrimSuffix(line, "\n"))
	}
	im.say("\nOn the source, it will:")
	if im.Offline {
		im.say("  - make all writes wait for the whole copy")
	} else {
		im.say("  - create the publication %s and two temporary replication slots, which keep WAL until the import has applied it", ownName)
		if full := filter(im.streamed(), (*table).needsFullIdentity); len(full) > 0 {
			im.say("  - set REPLICA IDENTITY FULL, under a brief exclusive lock, on these tables that have no usable key: %s", some(tableNames(full)))
		}
		im.say("  - undo all that when it ends")
		im.say("  - at the cut-over, make all writes wait while it applies the last changes")
		if late := im.late(); len(late) > 0 {
			im.say("    and copies these tables (%s), whose changes PostgreSQL does not stream: %s", size(late), some(tableNames(late)))
		}
	}
	im.say("  - then REFUSE ALL WRITES, by a trigger on each table, until \"sherd import --clean\" is run; reads go on")
	im.say("A change to the source's schema meanwhile makes the import fail.")
	for _, note := range im.notes {
		im.say("Note: %s", note)
	}
	im.say("")
}
