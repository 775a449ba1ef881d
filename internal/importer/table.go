package importer

import (
	_ "embed"
	"slices"
	"strings"

	"sherd/internal/sql"
)

//go:embed tables.sql
var tablesQuery string

// table is one of the source's tables or partitions. Its exported fields come from tables.sql.
type table struct {
	OID                uint32
	Name               string // quoted and qualified
	Parent             bool   // it is partitioned, and so has no rows
	Unlogged, Owned    bool
	Pages, Bytes, Rows int64
	Identity           string   // relreplident
	IdentityIndex      string   // its name, if Identity is "i"
	Columns            []column // without the generated ones
	Generated          []string
	Virtual            bool      // some generated column is not stored
	Key                []keyPart // nil if only a whole row identifies itself
	Identified         bool      // its replica identity is Key

	// A table is current once it has been copied. The stream's changes to other tables are dropped.
	current  bool
	compared *digest // what both sides held at the latest comparison
}

type column struct{ Name, Type string }

type keyPart struct{ Name, Equals string }

// needsFullIdentity reports whether publishing the table as it is would make its updates fail.
func (t *table) needsFullIdentity() bool { return !t.Identified && t.Identity != "f" }

// streamable reports whether the stream can carry the table's changes. PostgreSQL
// refuses to update a published table whose replica identity has a virtual column.
func (t *table) streamable() bool {
	return !t.Unlogged && len(t.Columns) > 0 && (t.Identified || !t.Virtual)
}

func (t *table) position(name string) int {
	return slices.IndexFunc(t.Columns, func(c column) bool { return c.Name == name })
}

func (t *table) columnNames() []string {
	return mapped(t.Columns, func(c column) string { return c.Name })
}

// copyIn returns the statement that loads rows. COPY takes values for identity columns too.
func (t *table) copyIn() string {
	if len(t.Columns) == 0 {
		return "COPY " + t.Name + " FROM STDIN"
	}
	return "COPY " + t.Name + " (" + columnList("", t.columnNames()) + ") FROM STDIN"
}

func columnList(prefix string, names []string) string {
	return strings.Join(mapped(names, func(name string) string { return prefix + sql.QuoteIdent(name) }), ", ")
}

func tableNames(tables []*table) []string {
	return mapped(tables, func(t *table) string { return t.Name })
}

// streamed returns the tables that are copied while the source takes writes.
func (im *importer) streamed() []*table {
	return filter(im.tables, func(t *table) bool { return !t.Parent && !im.Offline && t.streamable() })
}

// late returns the tables that are copied while its writes wait.
func (im *importer) late() []*table {
	return filter(im.tables, func(t *table) bool { return !t.Parent && (im.Offline || !t.streamable()) })
}
