package importer

import (
	"context"
	"fmt"
	"slices"
)

// linkCheck finds the rows that break a foreign key.
type linkCheck struct {
	Name, Definition, Query string
	Tables                  []string // both sides', with their partitions
}

func (c linkCheck) concerns(t *table) bool { return slices.Contains(c.Tables, t.Name) }

const linksQuery = `
	SELECT json_build_object('name', format('%I of %s', conname, conrelid::regclass), 'definition', conrelid::regclass || pg_get_constraintdef(k.oid),
	    'tables', ARRAY(SELECT rel::regclass::text FROM unnest(ARRAY[conrelid, confrelid]) rel
	                    UNION SELECT relid::text FROM unnest(ARRAY[conrelid, confrelid]) rel, pg_partition_tree(rel)),
	    'query', (SELECT format('SELECT EXISTS (SELECT FROM %s c WHERE %s AND NOT EXISTS (SELECT FROM %s p WHERE %s))', conrelid::regclass,
	                            string_agg(format('c.%I IS NOT NULL', c.attname), ' AND '), confrelid::regclass,
	                            string_agg(format('p.%I OPERATOR(%s.%s) c.%I', p.attname, oprnamespace::regnamespace, oprname, c.attname), ' AND '))
	              FROM unnest(conkey, confkey, conpfeqop) u (child, parent, equals) JOIN pg_operator o ON o.oid = equals
	              JOIN pg_attribute c ON (c.attrelid, c.attnum) = (conrelid, child) JOIN pg_attribute p ON (p.attrelid, p.attnum) = (confrelid, parent)))
	FROM pg_constraint k WHERE contype = 'f' AND convalidated AND conparentid = 0`

// findNewLinks notes the foreign keys that the distribution has added or widened. Rows
// are loaded unchecked, and the source vouches only for its own.
func (im *importer) findNewLinks(ctx context.Context) error {
	known, err := values[*linkCheck](ctx, im.source, linksQuery)
	if err != nil {
		return err
	}
	all, err := values[*linkCheck](ctx, im.target, linksQuery)
	for _, c := range all {
		if slices.ContainsFunc(im.tables, c.concerns) && !slices.ContainsFunc(known, func(k *linkCheck) bool { return k.Definition == c.Definition }) {
			im.checks = append(im.checks, *c)
		}
	}
	return err
}

func (im *importer) checkLinks(ctx context.Context, due func(linkCheck) bool) error {
	for _, c := range filter(im.checks, due) {
		var broken bool
		if err := im.target.QueryRow(ctx, c.Query).Scan(&broken); err != nil {
			return fmt.Errorf("check the foreign key %s: %w", c.Name, err)
		} else if broken {
			return fmt.Errorf("some rows break the foreign key %s, as the distribution has written it", c.Name)
		}
	}
	return nil
}
