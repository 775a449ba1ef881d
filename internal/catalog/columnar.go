package catalog

// Columnar describes a table that has rows in chunks, or has partitions that do.
type Columnar struct {
	// Edition changes with the table's columns.
	Edition string
	// Leaves are the tables that have chunks.
	Leaves []struct{ Schema, Name string }
	// Unique has, for each unique or exclusion constraint of a leaf, the columns in which two rows that conflict are surely equal.
	Unique [][]string
	// Plain says that it is not partitioned, nor a partition, and has no row security, no expression that uses tableoid, nor an index that could reject a row for its value or size.
	Plain bool
	// Bytewise names the columns whose collation orders text by its bytes.
	Bytewise []string
	// Policy is the condition that row security puts on the scope's role when it reads, or "".
	Policy string
	// Level is zstd's for new chunks, or 0 for no compression, and Rows how many they may have.
	Level, Rows int
}

// Loadable reports whether new rows can be packed without first being rows of the table.
func (r *Relation) Loadable() bool {
	return r.Columnar != nil && r.Columnar.Plain && len(r.Columnar.Unique) == 0 && !r.Triggers
}

// Holders returns the nodes that hold a table's rows, or the home node for one that is not distributed.
func (m *Map) Holders(r *Relation) []*Node {
	if r.Group != nil {
		return r.Group.Nodes
	}
	return m.Nodes[:1]
}

// RenewedSince reports whether a table has begun an era that an older map does not know.
func (m *Map) RenewedSince(older *Map, oid uint32) bool { return m.eras[oid] > older.eras[oid] }

// Divided reports whether a statement that the home node ran by itself might miss rows.
func (m *Map) Divided() bool { return len(m.Nodes) > 1 || m.Packed }
