package importer

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/pgerr"
	"sherd/internal/postgres"
	"sherd/internal/sql"
)

func (im *importer) dumpSchema(ctx context.Context) error {
	programs, err := postgres.Find("", im.version)
	if err != nil {
		if programs, err = postgres.Find("", 0); err != nil {
			return fmt.Errorf("cannot read the schema without pg_dump: %w", err)
		}
	}
	dump := im.Source.Command(ctx, programs.Path("pg_dump"), "--schema-only", "--no-publications", "--no-subscriptions", "--no-tablespaces",
		"--encoding=UTF8", "--lock-wait-timeout=20s")
	dump.Env = append(dump.Env, "PGOPTIONS=-c standard_conforming_strings=on -c lc_monetary=C")
	var complaint bytes.Buffer
	dump.Stderr = &complaint
	script, err := dump.Output()
	if err != nil {
		return fmt.Errorf("pg_dump failed: %w\n%s", err, strings.TrimSpace(complaint.String()))
	}
	var orders string
	if err := im.source.QueryRow(ctx, sql.ColumnOrdersQuery, im.targetVersion).Scan(&orders); err != nil {
		return err
	}
	schema, err := sql.KeepColumnOrders(postgres.WithoutRestriction(string(script)), orders)
	if err == nil {
		im.script, err = statements(schema)
	}
	if err != nil {
		return fmt.Errorf("cannot read the source's schema: %w", err)
	}
	return nil
}

// statements splits a script, and leaves out what has no place in the import's one transaction.
func statements(script string) (list []string, err error) {
	parsed, err := sql.Parse(script)
	if err != nil {
		text := []rune(script)
		at := min(int(pgerr.From(err).Position), len(text))
		return nil, fmt.Errorf("%w, at the end of:\n%s", err, string(text[max(0, at-200):at]))
	}
	for _, s := range parsed {
		switch n := s.Tree.Node.(type) {
		case *pg.Node_CreateEventTrigStmt, *pg.Node_AlterEventTrigStmt:
			continue
		case *pg.Node_TransactionStmt:
			if kind := n.TransactionStmt.Kind; kind == pg.TransactionStmtKind_TRANS_STMT_ROLLBACK {
				return nil, fmt.Errorf("it runs inside the import's transaction, so it cannot say ROLLBACK")
			} else if kind <= pg.TransactionStmtKind_TRANS_STMT_COMMIT {
				continue
			}
		}
		eventTrigger := pg.ObjectType_OBJECT_EVENT_TRIGGER
		// Nodes before PostgreSQL 17 lack a setting that its pg_dump turns off.
		if s.Tree.GetAlterOwnerStmt().GetObjectType() == eventTrigger || s.Tree.GetCommentStmt().GetObjtype() == eventTrigger ||
			s.Tree.GetVariableSetStmt().GetName() == "transaction_timeout" {
			continue
		}
		for first := range sql.Tokens(script[s.Start:s.End]) {
			list = append(list, script[s.Start+first.Start:s.End])
			break
		}
	}
	return list, nil
}

// createSchema prepares the target in one transaction, so that whatever Sherd refuses
// comes to light before the source is touched, and leaves nothing behind.
func (im *importer) createSchema(ctx context.Context) error {
	start := time.Now()
	if err := dropUnfinished(ctx, im.target); err != nil {
		return err
	}
	before, err := listObjects(ctx, im.target)
	if err != nil {
		return err
	}
	if err := execf(ctx, im.target, "BEGIN; %s", strings.Join(im.roles.script, ";")); err != nil {
		return fmt.Errorf("create the roles: %w", err)
	}
	distribution, err := statements(im.Distribution)
	if err != nil {
		return err
	}
	// The dump shows the identities that a killed import has left.
	var identities []string
	for _, t := range filter(im.tables, func(t *table) bool { return t.Identity != "f" }) {
		if !t.Identified && !t.Parent {
			identities = append(identities, t.formerIdentity().restore(t.Name))
		}
	}
	for _, statement := range slices.Concat(im.script, identities, []string{`SET search_path = "$user", public`}, distribution, []string{"RESET ALL"}) {
		if _, err := im.target.Exec(ctx, statement); err != nil {
			return fmt.Errorf("the target refuses\n%s\n%w", statement, err)
		}
	}
	for _, step := range []func(context.Context) error{im.checkColumns, im.findNewLinks, im.suspend} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if err := recordCreated(ctx, im.target, before); err != nil {
		return err
	}
	im.changedTarget = true
	if err := execf(ctx, im.target, "COMMIT"); err != nil {
		return err
	}
	im.say("Created the schema in %s.", since(start))
	return nil
}

// checkColumns refuses a distribution that has changed what there is to copy.
func (im *importer) checkColumns(ctx context.Context) error {
	var columns map[string][]string
	err := im.target.QueryRow(ctx, `
		SELECT json_object_agg(name, columns) FROM (
		    SELECT c.oid::regclass::text, ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
		    FROM pg_class c WHERE relkind IN ('r', 'p')) t (name, columns)`).Scan(&columns)
	if err != nil {
		return err
	}
	for _, t := range im.tables {
		want := slices.Concat(t.columnNames(), t.Generated)
		have, ok := columns[t.Name]
		if added := filter(have, func(name string) bool { return !slices.Contains(want, name) }); len(added) > 0 {
			return fmt.Errorf("the distribution adds the column %s to %s, but rows that the application goes on writing would lack it:\n"+
				`make the application write it, run part 1 of the advice on the source, and then run "sherd advise" again`, added[0], t.Name)
		}
		if !ok || len(have) != len(want) {
			return fmt.Errorf("the distribution drops or renames %s or one of its columns: do that on the source first", t.Name)
		}
	}
	return nil
}

// suspendQuery pairs what turns a trigger, a rule or a NOT VALID check off with what turns it
// on again. Their effects are in the source's rows already, and old rows may break such a check.
const suspendQuery = `
	SELECT json_build_array(
	    format('ALTER TABLE ONLY %s %s', rel::regclass, string_agg(format('DISABLE %s %I', kind, name), ', ')),
	    format('ALTER TABLE ONLY %s %s', rel::regclass,
	           string_agg(format('ENABLE %s %s %I', CASE state WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, kind, name), ', ')))
	FROM (SELECT tgrelid, 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal
	      UNION ALL SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite) t (rel, kind, name, state)
	WHERE state <> 'D' AND rel::regclass::text = ANY ($1::text[]) GROUP BY rel
	UNION ALL
	SELECT json_build_array(
	    format('ALTER %s %s DROP CONSTRAINT %I', kind, subject, conname),
	    format('ALTER %s %s ADD CONSTRAINT %I %s; COMMENT ON CONSTRAINT %3$I ON %5$s %2$s IS %6$L',
	           kind, subject, conname, pg_get_constraintdef(k.oid), nullif(kind, 'TABLE'), obj_description(k.oid, 'pg_constraint')))
	FROM pg_constraint k, LATERAL (SELECT 'TABLE', conrelid::regclass::text WHERE conrelid <> 0
	                               UNION ALL SELECT 'DOMAIN', contypid::regtype::text WHERE conrelid = 0) s (kind, subject)
	WHERE contype = 'c' AND NOT convalidated AND coninhcount = 0 AND connamespace::regnamespace::text = ANY ($2::text[])`

// suspend keeps the user's code from acting on the rows. The workers' replica role silences the foreign keys.
func (im *importer) suspend(ctx context.Context) error {
	schemas, err := values[string](ctx, im.source, `SELECT oid::regnamespace::text FROM pg_namespace`)
	if err != nil {
		return err
	}
	pairs, err := values[[]string](ctx, im.target, suspendQuery, tableNames(im.tables), schemas)
	if err != nil {
		return err
	}
	for _, pair := range pairs {
		if _, err := im.target.Exec(ctx, pair[0]); err != nil {
			return fmt.Errorf("%s: %w", pair[0], err)
		}
		im.resume = append(im.resume, pair[1])
	}
	return nil
}
