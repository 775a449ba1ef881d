package ddl

import (
	"cmp"
	"slices"
	"strconv"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// ownSchema holds Sherd's catalog. Its management functions and views are in pg_catalog.
const ownSchema = "sherd"

// resolveQuery runs under the session's search path. Each lookup is by index.
// The planner cannot see the parameters, so it keeps one plan for all values.
var resolveQuery = node.Prepared(`
	SELECT coalesce(n.nspname, o.schema), r.oid, c.relkind, root.oid, t.relation IS NOT NULL,
	       (SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = t.relation AND attnum = t.key_attnum),
	       n.nspname = 'pg_catalog' AND r.oid >= 16384 OR o.class = 'routine' AND o.schema IN ('', 'pg_catalog') AND EXISTS (
	           SELECT FROM pg_catalog.pg_proc p
	           WHERE proname = o.name AND pronamespace = 'pg_catalog'::pg_catalog.regnamespace AND p.oid >= 16384
	             AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'e')),
	       t.group_id
	FROM (SELECT class, name, CASE WHEN class = 'new' AND schema = '' THEN coalesce(pg_catalog.current_schema(), '') ELSE schema END, i
	      FROM unnest((SELECT $1::pg_catalog.text[]), (SELECT $2::pg_catalog.name[]), (SELECT $3::pg_catalog.name[])) WITH ORDINALITY u (class, schema, name, i)
	     ) o (class, name, schema, i)
	CROSS JOIN pg_catalog.concat_ws('.', pg_catalog.quote_ident(nullif(o.schema, '')), pg_catalog.quote_ident(o.name)) qualified
	LEFT JOIN LATERAL (SELECT pg_catalog.to_regclass(qualified)::pg_catalog.oid WHERE o.class IN ('relation', 'new') LIMIT 1) r (oid) ON true
	LEFT JOIN LATERAL (SELECT relkind, relnamespace FROM pg_catalog.pg_class WHERE oid = r.oid LIMIT 1) c ON true
	LEFT JOIN LATERAL (SELECT nspname FROM pg_catalog.pg_namespace WHERE oid = CASE o.class WHEN 'relation' THEN c.relnamespace WHEN 'type' THEN
	                      (SELECT typnamespace FROM pg_catalog.pg_type y WHERE typname = o.name AND o.schema = '' AND pg_catalog.pg_type_is_visible(y.oid))
	                   END LIMIT 1) n ON true
	LEFT JOIN LATERAL (SELECT coalesce(pg_catalog.pg_partition_root(rel)::pg_catalog.oid, rel)
	                   FROM coalesce((SELECT indrelid FROM pg_catalog.pg_index WHERE indexrelid = r.oid), r.oid) rel
	                   WHERE o.class = 'relation') root (oid) ON true
	LEFT JOIN LATERAL (SELECT * FROM sherd.tables WHERE relation = root.oid LIMIT 1) t ON true
	ORDER BY o.i`)

// resolve finds the statement's subjects and mentions.
func (s *statement) resolve() error {
	s.subjects, s.mentions = subjectsOf(s.Tree), mentionsOf(s.Tree)
	if err := s.lookUp(slices.Concat(s.subjects, s.mentions)); err != nil {
		return err
	}
	if view := s.Tree.GetViewStmt(); view != nil && slices.ContainsFunc(s.mentions, (*object).temporary) {
		s.subjects[0].Schema = temporarySchema
	}
	return nil
}

// lookUp completes objects. One that does not exist is left as a local one.
func (s *statement) lookUp(objects []*object) error {
	var classes, schemas, names []string
	objects = slices.DeleteFunc(slices.Clone(objects), func(o *object) bool {
		o.own = o.Schema == ownSchema
		return o.class == otherClass || o.class == homeClass || o.Name == ""
	})
	if len(objects) == 0 {
		return nil
	}
	for _, o := range objects {
		classes, schemas, names = append(classes, string(o.class)), append(schemas, o.Schema), append(names, o.Name)
	}
	result, err := s.askNode(s.view.Map.Home(),
		resolveQuery.With(catalog.ArrayLiteral(classes), catalog.ArrayLiteral(schemas), catalog.ArrayLiteral(names)))
	for i, row := range result.Rows {
		o := objects[i]
		o.Schema, o.OID, o.kind, o.Root = cmp.Or(string(row[0]), o.Schema), parseOID(row[1]), string(row[2]), parseOID(row[3])
		o.key, o.group, o.own = string(row[5]), string(row[7]), isTrue(row[6]) || o.Schema == ownSchema
		switch {
		case o.group != "":
			o.Placement = catalog.Distributed
		case isTrue(row[4]):
			o.Placement = catalog.Reference
		}
	}
	return err
}

// parseOID reads an OID from a node. NULL gives 0.
func parseOID(text []byte) uint32 {
	oid, _ := strconv.ParseUint(string(text), 10, 32)
	return uint32(oid)
}

func (o *object) oidText() string { return strconv.FormatUint(uint64(o.OID), 10) }

func isTrue(text []byte) bool { return string(text) == "t" }

// column returns a result's first column.
func column(result node.Result) []string {
	values := make([]string, len(result.Rows))
	for i, row := range result.Rows {
		values[i] = string(row[0])
	}
	return values
}
