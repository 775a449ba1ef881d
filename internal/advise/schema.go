package advise

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

//go:embed schema.sql
var schemaQuery string

// table is a table with its partitions. Its exported fields come from schema.sql.
// Names of relations are quoted and qualified, and other names are bare.
type table struct {
	OID            uint32
	Name, Bare     string
	Partitioned    bool
	Unlogged       bool
	Bytes, Rows    int64
	Obstacle       string // why it can only be local
	Columns        []*column
	Uniques        []*unique
	Links          []*link
	PolicyReads    []uint32
	UpdateTriggers []string

	referrers []*link  // from other tables
	reads     []*table // through its row security policies

	kind   kind
	reason string
	barred string  // why it is in no family, if one wanted it
	key    *column // if it is or was distributed
	family *family
	fill   *link // the parent that its key is copied from
}

type column struct {
	Name     string
	Type     string // as SQL, with a collation that is not the type's own
	Base     string // the name of its type, under any domains
	Hash     string // equal for columns that can be co-located
	NotNull  bool
	Hashable bool
	Fixed    bool    // something keeps its type from changing
	Distinct float64 // 0 if unknown
}

// unique is a primary key, a unique index or an exclusion constraint.
type unique struct {
	On, Name, Index, Definition    string
	Primary, Constraint, Exclusion bool
	Identity                       bool     // of its table's rows, for logical replication
	Fixed                          string   // why it cannot be replaced by a wider one
	Columns                        []string // those that it compares by plain equality
	Width                          int
}

// link is a foreign key or, if it has no name, a column that is named like one.
type link struct {
	On, Name, To                           string
	ParentOID                              uint32
	Columns, Targets                       []string
	Cleared                                []string // by ON DELETE SET NULL or SET DEFAULT
	OnDelete, OnUpdate                     string   // as in pg_constraint
	Deferrable, Deferred, Valid, MatchFull bool

	child, parent *table
	faint         bool // only a name such as "aid" suggests it
}

func readTables(ctx context.Context, conn *pgx.Conn) ([]*table, error) {
	rows, _ := conn.Query(ctx, schemaQuery)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[*table])
	if err != nil {
		return nil, fmt.Errorf("read the schema: %w", err)
	}
	byOID := map[uint32]*table{}
	for _, t := range tables {
		byOID[t.OID] = t
	}
	for _, t := range tables {
		for _, l := range t.Links {
			if l.child, l.parent = t, byOID[l.ParentOID]; l.parent == nil {
				t.Obstacle = "it refers to " + l.To + ", which belongs to an extension"
			}
		}
		t.Links = slices.DeleteFunc(t.Links, func(l *link) bool { return l.parent == nil })
		for _, oid := range t.PolicyReads {
			if read := byOID[oid]; read != nil {
				t.reads = append(t.reads, read)
			}
		}
	}
	inferLinks(tables)
	for _, t := range tables {
		for _, l := range t.Links {
			if l.parent != t {
				l.parent.referrers = append(l.parent.referrers, l)
			}
		}
	}
	return tables, nil
}

func (t *table) column(name string) *column {
	if i := slices.IndexFunc(t.Columns, func(c *column) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i]
	}
	return nil
}

// primary returns the table's primary key, or nil.
func (t *table) primary() *unique {
	if len(t.Uniques) > 0 && t.Uniques[0].Primary {
		return t.Uniques[0]
	}
	return nil
}

// id returns the primary key's column, if it has just one.
func (t *table) id() *column {
	if p := t.primary(); p != nil && p.Width == 1 && len(p.Columns) == 1 {
		return t.column(p.Columns[0])
	}
	return nil
}

// lacking returns the unique constraints that do not include a column.
func (t *table) lacking(name string) []*unique {
	return slices.DeleteFunc(slices.Clone(t.Uniques), func(u *unique) bool { return slices.Contains(u.Columns, name) })
}

// canHash reports whether Sherd takes the column as a key, its NULLs and unique constraints aside.
func (t *table) canHash(c *column) bool {
	return c.Hashable && !slices.ContainsFunc(t.Links, func(l *link) bool { return l.clears(c.Name) })
}

// avoidsNotNull reports whether the table's author does not use NOT NULL, so that its absence says nothing.
func (t *table) avoidsNotNull() bool {
	return !slices.ContainsFunc(t.Columns, func(c *column) bool { return c.NotNull })
}

func (l *link) declared() bool { return l.Name != "" }

// required reports whether the link's columns are NOT NULL.
func (l *link) required() bool {
	for _, name := range l.Columns {
		if !l.child.column(name).NotNull {
			return false
		}
	}
	return true
}

// clears reports whether the foreign key can set a column to NULL or its default.
func (l *link) clears(name string) bool {
	return slices.Contains(l.Cleared, name) || clearing(l.OnUpdate) && slices.Contains(l.Columns, name)
}

func clearing(action string) bool { return action == "n" || action == "d" }

// source returns the name of the column that refers to one of the parent's, or "".
func (l *link) source(target *column) string {
	if i := slices.Index(l.Targets, target.Name); i >= 0 {
		return l.Columns[i]
	}
	return ""
}

func (c *column) integer() bool { return c.Base == "int2" || c.Base == "int4" || c.Base == "int8" }
func (c *column) text() bool    { return c.Base == "text" || c.Base == "varchar" }

// serial reports whether the column has a type that identifiers usually have.
func (c *column) serial() bool { return c.integer() || c.Base == "uuid" }

// resembles reports whether two columns can hold the same identifiers.
func (c *column) resembles(other *column) bool {
	return c.Base == other.Base || c.integer() && other.integer() || c.text() && other.text()
}
