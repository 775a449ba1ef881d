package importer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"sherd/internal/advise"
)

const oldestSource = 14 // for reading a range of pages

// inventory is what an import knows before it changes anything.
type inventory struct {
	version       int // the source's major version
	targetVersion int
	tables        []*table
	sameEncoding  bool
	leftovers     bool     // the target holds an unfinished import
	notes         []string // what the user should know first
}

// inspect connects, and finds every obstacle that it can without changing anything.
func (im *importer) inspect(ctx context.Context) (err error) {
	if im.target, err = claim(ctx, im.Target); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	if im.source, err = im.Source.Connect(ctx); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	for _, step := range []func(context.Context) error{
		im.checkSource, im.checkTarget, im.readTables, im.checkReplication, im.dumpSchema, im.readRoles, im.takeAdvice, im.takeNotes,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) checkSource(ctx context.Context) error {
	var standby, sherd, largeObjects bool
	err := im.source.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int / 10000, pg_is_in_recovery(), to_regnamespace('sherd') IS NOT NULL,
		       EXISTS (SELECT FROM pg_largeobject_metadata)`).Scan(&im.version, &standby, &sherd, &largeObjects)
	switch {
	case err != nil:
		return err
	case im.version < oldestSource:
		return fmt.Errorf("the source runs PostgreSQL %d, and an import needs %d or later", im.version, oldestSource)
	case standby:
		return errors.New("the source is a standby: import from its primary")
	case sherd:
		return errors.New("the source has a schema named sherd, so it is taken for part of a Sherd cluster: copy such a database with pg_dump")
	case largeObjects:
		return errors.New("the source has large objects, which PostgreSQL's change stream leaves out: convert them to bytea, or copy the database with pg_dump")
	}
	if err := lockOutOthers(ctx, im.source); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	if taken, err := hasOwnSchema(ctx, im.source); err != nil {
		return err
	} else if taken {
		return errors.New(`the source refuses writes since an earlier import's cut-over; if that copy is not in use, "sherd import --clean" lifts this`)
	}
	im.baseline, err = takeFingerprint(ctx, im.source)
	return err
}

func (im *importer) checkTarget(ctx context.Context) error {
	var sherd, superuser bool
	err := im.target.QueryRow(ctx, `
		SELECT to_regclass('pg_catalog.citus_tables') IS NOT NULL, current_setting('is_superuser')::bool,
		       current_setting('server_version_num')::int / 10000`).Scan(&sherd, &superuser, &im.targetVersion)
	switch {
	case err != nil:
		return err
	case !sherd:
		return errors.New("the target is not a Sherd coordinator")
	case !superuser:
		return errors.New("the target's role must be a superuser, to create the roles and load rows without firing triggers")
	}
	schemas, err := values[string](ctx, im.source, `SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'`)
	if err != nil {
		return err
	}
	present, err := listObjects(ctx, im.target)
	if err != nil {
		return err
	}
	var ours []object
	if ours, im.leftovers, err = unfinished(ctx, im.target); err != nil {
		return err
	}
	present = filter(present, func(o object) bool {
		return slices.Contains(schemas, o.Schema) && o.Type != "extension" && o != object{"schema", "public", "public"} && !slices.Contains(ours, o)
	})
	if len(present) > 0 {
		return fmt.Errorf("the target is not empty: it has %s; import into a new database, or drop them",
			some(mapped(present, func(o object) string { return o.Type + " " + o.Identity })))
	}
	return nil
}

func (im *importer) readTables(ctx context.Context) (err error) {
	if im.tables, err = values[*table](ctx, im.source, tablesQuery); err != nil {
		return err
	}
	if others := filter(im.tables, func(t *table) bool { return !t.Owned }); len(others) > 0 {
		return fmt.Errorf("the source's role must be a superuser or own every table, and does not own %s", some(tableNames(others)))
	}
	// What a killed import has changed is still to be changed, as far as the plan and the target go.
	record, _, err := readFormerIdentities(ctx, im.source)
	for _, t := range im.tables {
		if i := slices.IndexFunc(record, func(f formerIdentity) bool { return f.OID == t.OID }); i >= 0 && t.Identity == "f" {
			t.Identity, t.IdentityIndex = record[i].Identity, record[i].Index
		}
	}
	return err
}

// anyStandby matches the values of synchronous_standby_names that would count the import as one.
var anyStandby = regexp.MustCompile(`(?i)\*|\bsherd\b`)

func (im *importer) checkReplication(ctx context.Context) error {
	if im.Offline {
		return nil
	}
	const instead = "\nIf the source is idle, or its writes can wait for the whole copy, --offline needs none of this"
	var level, standbys string
	var slots, senders int
	err := im.source.QueryRow(ctx, `
		SELECT current_setting('wal_level'), current_setting('synchronous_standby_names'),
		       current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots),
		       current_setting('max_wal_senders')::int - (SELECT count(*) FROM pg_stat_replication)`).Scan(&level, &standbys, &slots, &senders)
	switch {
	case err != nil:
		return err
	case level != "logical":
		return fmt.Errorf("the source's wal_level is %s, and its change stream needs logical: run ALTER SYSTEM SET wal_level = logical there, and restart it."+instead, level)
	case min(slots, senders) < 2:
		return errors.New("the source needs two free replication slots and two free senders: raise max_replication_slots and max_wal_senders, and restart it." + instead)
	case anyStandby.MatchString(standbys):
		return errors.New("the source's synchronous_standby_names would take the import for a standby, and its commits would wait for it: list the real standbys by name." + instead)
	}
	if im.stream, err = connectStream(ctx, im.Source, im.streamed()); err != nil {
		return fmt.Errorf("the source refuses a replication connection, which takes the REPLICATION attribute: %w"+instead, err)
	}
	return nil
}

func (im *importer) takeAdvice(ctx context.Context) error {
	if im.Distribution != "" {
		if _, err := statements(im.Distribution); err != nil {
			return fmt.Errorf("the distribution's SQL: %w", err)
		}
		return nil
	}
	kept, err := advise.Advise(ctx, im.Source, advise.Options{KeepSchema: true})
	if err != nil {
		return err
	}
	im.Distribution = kept.String()
	best, err := advise.Advise(ctx, im.Source, advise.Options{})
	if best.Changes != "" && best.Placement != kept.Placement {
		im.note(`This placement changes no column and no constraint. "sherd advise" proposes one that does, which may scale better; --distribution takes its output.`)
	}
	return err
}
