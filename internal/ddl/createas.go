package ddl

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/sql"
)

// selectInto runs SELECT INTO as the CREATE TABLE AS that it stands for.
func (s *statement) selectInto() error {
	query := sql.Clone(s.Tree)
	holder := selectInto(query.GetSelectStmt())
	create := &pg.CreateTableAsStmt{Query: query, Into: holder.IntoClause, Objtype: pg.ObjectType_OBJECT_TABLE}
	holder.IntoClause = nil
	statement := withoutData(create, query)
	// Event triggers know it by its own tag. A WITH clause that writes cannot stand in a subquery.
	if !slices.ContainsFunc(query.GetSelectStmt().GetWithClause().GetCtes(), func(cte *pg.Node) bool { return cte.GetCommonTableExpr().Ctequery.GetSelectStmt() == nil }) {
		var err error
		if statement, err = parseStatement("SELECT * FROM (SELECT) sherd_rows LIMIT 0"); err != nil {
			return err
		}
		statement.GetSelectStmt().IntoClause, statement.GetSelectStmt().FromClause[0].GetRangeSubselect().Subquery = create.Into, query
	}
	empty, err := sql.Deparse(statement)
	if err != nil {
		return err
	}
	return s.createAndFill(create, empty)
}

func withoutData(create *pg.CreateTableAsStmt, query *pg.Node) *pg.Node {
	into := sql.Clone(create.Into)
	into.SkipData = true
	return &pg.Node{Node: &pg.Node_CreateTableAsStmt{CreateTableAsStmt: &pg.CreateTableAsStmt{
		Query: query, Into: into, Objtype: create.Objtype, IfNotExists: create.IfNotExists,
	}}}
}

func (s *statement) createAs(create *pg.CreateTableAsStmt) error {
	empty := s.Text
	if tokens := s.tokens(); !create.Into.SkipData {
		drop := 0
		if s.isWord("with")(tokens[len(tokens)-2]) && s.isWord("data")(tokens[len(tokens)-1]) {
			drop = 2
		}
		empty = s.withEnding(drop, "WITH NO DATA")
	}
	if create.Objtype == pg.ObjectType_OBJECT_TABLE {
		return s.createAndFill(create, empty)
	}
	return s.createMaterialized(create, empty)
}

// createAndFill creates a local table by the statement empty, and has the planner fill it.
func (s *statement) createAndFill(create *pg.CreateTableAsStmt, empty string) error {
	table := s.subjects[0]
	fills := table.kind == "" && !create.Into.SkipData
	insert, err := s.insertInto(table, create.Query)
	if err != nil {
		return err
	}
	// Workers get the columns and not the query, whose names may mean nothing there.
	s.mentions = nil
	err = s.change(empty, func() error {
		if table.kind != "" {
			return nil
		}
		query, err := s.columnsQuery(table)
		if err != nil {
			return err
		}
		return s.treeOnWorkers(withoutData(create, query))
	})
	if err != nil || !fills {
		return err
	}
	text, err := sql.Deparse(insert)
	if err != nil {
		return err
	}
	tag, err := s.Execute("", text)
	s.tag = "SELECT " + tag[strings.LastIndexByte(tag, ' ')+1:]
	return err
}

// insertInto returns the INSERT that fills a new table. Names that the table is going
// to hide are qualified.
func (s *statement) insertInto(table *object, query *pg.Node) (*pg.Node, error) {
	query = sql.Clone(query)
	var types []*pg.TypeName
	sql.WalkTypes(query, func(*pg.Node) bool { return true }, func(t *pg.TypeName) {
		if schema, name := splitName(t.Names); schema == "" && name == table.Name {
			types = append(types, t)
		}
	})
	for _, t := range types {
		hidden := fromNames(typeClass, t.Names)
		if err := s.lookUp([]*object{hidden}); err != nil {
			return nil, err
		}
		t.Names = []*pg.Node{pg.MakeStrNode(hidden.Schema), pg.MakeStrNode(hidden.Name)}
	}
	for _, name := range relationsIn(query) {
		if name.Relname == table.Name {
			name.Schemaname = s.mention(name).Schema
		}
	}
	insert := &pg.InsertStmt{
		Relation:   &pg.RangeVar{Schemaname: table.Schema, Relname: table.Name, Inh: true, Relpersistence: "p"},
		SelectStmt: query,
		Override:   pg.OverridingKind_OVERRIDING_NOT_SET,
	}
	// A WITH clause that writes must be at the top of its statement.
	top := query.GetSelectStmt()
	insert.WithClause, top.WithClause = top.WithClause, nil
	return &pg.Node{Node: &pg.Node_InsertStmt{InsertStmt: insert}}, nil
}

// columnsQuery returns a query with the columns that table has on the home node. It
// evaluates nothing, and so no domain's NOT NULL either.
func (s *statement) columnsQuery(table *object) (*pg.Node, error) {
	columns, err := s.ask(`
		SELECT pg_catalog.format('NULL::%s%s AS %I', pg_catalog.format_type(atttypid, atttypmod),
		       ' COLLATE ' || nullif(attcollation, 0)::pg_catalog.regcollation, attname)
		FROM pg_catalog.pg_attribute WHERE attrelid = $1::pg_catalog.regclass AND attnum > 0 ORDER BY attnum`, table.SQL())
	if err != nil {
		return nil, err
	}
	return parseStatement("SELECT " + strings.Join(column(columns), ", "))
}
