package catalog

import (
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/shard"
	"sherd/internal/sql"
)

// Placement says where a table's rows live.
type Placement string

// The placements. Views, sequences and system catalogs count as local.
const (
	Local       Placement = "local"       // on the home node
	Reference   Placement = "reference"   // a full copy on every node
	Distributed Placement = "distributed" // each row on the node that owns its key
)

// Relation is a table, a view or anything else that a query can read.
type Relation struct {
	OID          uint32 // on the home node
	Root         uint32 // the top of its partition tree, or else OID
	Schema, Name string
	Owner        string
	Columns      []Column // in order, without the dropped ones
	Placement    Placement
	Era          int64 // rises whenever its rows move; 0 if unknown
	Partitioned  bool  // its rows lie in several tables
	Readable     bool  // the scope's role may read every column
	Lockable     bool  // it may lock rows

	// Group and Key, an index into Columns, are set for a distributed table. If the group
	// is keyless, Key is a stand-in that may be NULL and must not be hashed.
	Group *Group `json:"-"`
	Key   int    `json:"-"`

	// Columnar is set if it may have rows in chunks.
	Columnar *Columnar

	View    string // the query, if this is a view of the user's
	Invoker bool   // the view reads with its caller's rights
	Checked bool   // the view has a CHECK OPTION
	Barrier bool   // the view is a security barrier

	RowSecurity   bool
	Policies      []string // the expressions of the policies, if row security is on
	Exempt        bool     // the scope's role is not subject to them
	NullsConflict bool     // a unique key is NULLS NOT DISTINCT
	SplitPolicies bool     // the rows that a role may write can be others than it may read

	WriteCode         []string // the SQL that a write can set off
	WorkerCode        []string // the part of it that a reference table's cascades run on the workers
	ActionCode        []string // the defaults that foreign keys' actions compute on the workers
	ReadCode          []string // the casts that its columns' types have
	Triggers          bool
	SkipsInserts      bool // a trigger can keep a row from being inserted
	StatementTriggers bool
	Rules             bool
	UniqueKeys        [][]string // column names; the primary key is first
	Stranded          *StrandedKey
	ReferredBy        []ForeignKey
	Referring         []string // the columns of its own foreign keys

	// foundBy is not set if a worker has described it.
	foundBy lookup
	meaning Meaning
}

// ForeignKey is a key that refers to a relation. Tables are given by their Root.
type ForeignKey struct {
	Child   uint32
	Columns []string // those referred to
	// OnDelete and OnUpdate say that it has an action for the event. Reached holds the tables that those can change.
	OnDelete, OnUpdate bool
	Reached            []uint32
}

// StrandedKey is a foreign key to a distributed table from one that is not yet
// distributed. No node can check it, so writes that it governs are refused.
type StrandedKey struct {
	Name    string
	Child   string
	IsChild bool
	// Columns are the parent's that any such key refers to.
	Columns []string
}

// Column is a column of a relation, or of a query's result.
type Column struct {
	Name             string
	Type             Type
	Collation        string // as SQL; empty for the default
	Nondeterministic bool   // values that differ may be equal under the collation
	Bytewise         bool   // it is a result's text, and ordered by the bytes of its UTF-8
	NotNull          bool
	Readable         bool // the scope's role may read it
	Generated        bool
	Identity         bool
	Always           bool   // GENERATED ALWAYS AS IDENTITY
	Default          string // as SQL; for an identity column, it works on the home node only
	Sequence         string // as SQL, if the default is just this sequence's next value
}

// Type is a type with its modifier.
type Type struct {
	OID        uint32
	SQL        string // with the modifier
	Base       uint32 // OID, with domains resolved
	Typmod     int32  // of Base
	Bare       string // Base as SQL, without a modifier
	Enum       bool
	Pseudo     bool // no value of it can be read in, as with record
	Collatable bool
	Collation  string // as SQL, if its values have another than the default
	Hidden     bool   // the scope's role cannot name it
	Binary     bool   // an array of it in binary format means the same on every node
	// OddEquality says that = can mean a user's operator, whose equal values need not hash alike.
	OddEquality bool
	// Spans is set if values are hashed as keys of a range distribution.
	Spans *shard.Spans `json:"-"`
}

// IsText reports whether a type is text or varchar.
func IsText(oid uint32) bool { return oid == pgtype.TextOID || oid == pgtype.VarcharOID }

// firstUserOID is the first OID that can differ between servers.
const firstUserOID = 16384

// Builtin reports whether an OID means the same on every node.
func Builtin(oid uint32) bool { return oid < firstUserOID }

// SQL returns the relation's qualified name.
func (r *Relation) SQL() string { return sql.QuoteName(r.Schema, r.Name) }

// Column returns the index of the named column, or -1.
func (r *Relation) Column(name string) int {
	return slices.IndexFunc(r.Columns, func(c Column) bool { return c.Name == name })
}

// ColumnNames returns those of some columns.
func ColumnNames(columns []Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

// Keyless reports whether the relation is distributed, but takes all new rows on one node. Unless it is Appended, it has no others.
func (r *Relation) Keyless() bool { return r.Group != nil && r.Group.Keyless }

// Appended reports whether the relation is append-distributed.
func (r *Relation) Appended() bool { return r.Group != nil && r.Group.Appended }

// KeyType returns the type of a distributed table's key.
func (r *Relation) KeyType() Type { return r.Columns[r.Key].Type.In(r.Group) }

// In returns the type as that of a key of g.
func (t Type) In(g *Group) Type {
	t.Spans = g.Spans
	return t
}

// Key returns how values of this type are hashed in Go. An enum hashes its label,
// since its OID differs between nodes.
func (t Type) Key() shard.Key {
	if t.Enum {
		return shard.Key{Type: pgtype.TextOID, Typmod: -1, Spans: t.Spans}
	}
	return shard.Key{Type: t.Base, Typmod: t.Typmod, Spans: t.Spans}
}

// HashSQL returns the SQL for the hash of expr, a value of this type.
func (t Type) HashSQL(expr string) string {
	if s := t.Spans; s != nil {
		collate := ""
		if s.Collation != "" {
			collate = " COLLATE " + s.Collation
		}
		return t.inBlock("sherd.block("+t.compared(expr)+collate+", "+s.Arguments+")", expr, s.Mask)
	}
	if t.Enum {
		expr = "(" + expr + ")::pg_catalog.text"
	}
	return t.Key().HashSQL(expr)
}

// RangeHashSQL is HashSQL for a column of a range distribution, by the spans that the node knows of its group.
func (t Type) RangeHashSQL(column string, group int32) string {
	return t.inBlock(fmt.Sprintf("sherd.block_%d(%s)", group, t.compared(column)), column, shard.BlockMask)
}

// compared returns expr in a type that every bound fits.
func (t Type) compared(expr string) string {
	if shard.SameHash(t.Base, pgtype.Int8OID) {
		return "(" + expr + ")::pg_catalog.int8"
	}
	return "(" + expr + ")::" + t.Bare
}

func (t Type) inBlock(block, expr string, mask int32) string {
	t.Spans = nil
	return fmt.Sprintf("pg_catalog.int4or(%s, pg_catalog.int4and(%s, %d))", block, t.HashSQL(expr), mask)
}

// FromText returns the SQL that reads text with the input function of a type. A plain cast could call a user's function instead.
func FromText(text, typeSQL string) string { return text + "::sherd.literal::" + typeSQL }

// PrintsExactly reports whether the type's text is the same under any settings.
func (t Type) PrintsExactly() bool {
	return t.Enum || slices.Contains([]uint32{
		pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.TextOID, pgtype.VarcharOID, pgtype.UUIDOID, pgtype.BoolOID,
	}, t.Base)
}
