package session

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

// WHERE CURRENT OF on a distributed table. A cursor holds copies of its rows, so one that
// locks them gets further columns, hidden from the client, that say where each row is.

// identityWidth is how many columns that takes for one table: its key, tableoid and ctid.
const identityWidth = 3

func hiddenName(table, column int) string { return fmt.Sprintf("sherd_row_%d_%d", table, column) }

// withIdentities returns the query with those columns for each distributed table that
// it locks, and the tables. It returns nothing if there are none.
func (s *Session) withIdentities(query *pg.Node) (text string, tables []uint32, err error) {
	query = sql.Clone(query)
	stmt := query.GetSelectStmt()
	for _, table := range lockedTables(stmt) {
		r, err := s.relation(table)
		if err != nil {
			return "", nil, err
		}
		if r == nil || r.Placement != catalog.Distributed || !r.Readable || table.Alias.GetColnames() != nil {
			continue
		}
		for i, column := range []string{r.Columns[r.Key].Name, "tableoid", "ctid"} {
			value := bind.ColumnRef(aliasOf(table).Aliasname, column)
			if ref := value.GetColumnRef(); table.Alias == nil {
				ref.Fields = slices.Insert(ref.Fields, 0, pg.MakeStrNode(r.Schema))
			}
			if i == 0 && !r.KeyType().PrintsExactly() {
				if value, err = bind.Expression("sherd.portable($1)", value); err != nil {
					return "", nil, err
				}
			}
			stmt.TargetList = append(stmt.TargetList, pg.MakeResTargetNodeWithNameAndVal(hiddenName(len(tables), i), value, -1))
		}
		tables = append(tables, r.OID)
	}
	if tables != nil {
		text, err = sql.Deparse(query)
	}
	return text, tables, err
}

// lockedTables returns the names in FROM that a locking clause covers.
func lockedTables(stmt *pg.SelectStmt) (tables []*pg.RangeVar) {
	locked := func(table *pg.RangeVar) bool {
		return slices.ContainsFunc(stmt.LockingClause, func(clause *pg.Node) bool {
			named := clause.GetLockingClause().LockedRels
			return len(named) == 0 || slices.ContainsFunc(named, func(n *pg.Node) bool { return n.GetRangeVar().Relname == aliasOf(table).Aliasname })
		})
	}
	isCTE := func(table *pg.RangeVar) bool {
		return table.Schemaname == "" && slices.ContainsFunc(stmt.WithClause.GetCtes(), func(n *pg.Node) bool { return n.GetCommonTableExpr().Ctename == table.Relname })
	}
	for items := slices.Clone(stmt.FromClause); len(items) > 0; items = items[1:] {
		if join := items[0].GetJoinExpr(); join != nil && join.Alias == nil {
			items = append(items, join.Larg, join.Rarg)
		} else if table := items[0].GetRangeVar(); table != nil && locked(table) && !isCTE(table) {
			tables = append(tables, table)
		}
	}
	return tables
}

// hidden returns how many of a cursor's last columns are not the client's.
func (s *Session) hidden(name string) int { return identityWidth * len(s.cursors[name].tables) }

// recheck forgets a cursor with hidden columns if a routine on the home node has closed it. Another may have its name by now.
func (s *Session) recheck(name string) error {
	tables := s.cursors[name].tables
	if tables == nil {
		return nil
	}
	d, err := s.describeAtHome("FETCH FROM "+sql.QuoteIdent(name), nil)
	if err == nil && (d.Row == nil || len(d.Row.Fields) == 0 || string(d.Row.Fields[len(d.Row.Fields)-1].Name) != hiddenName(len(tables)-1, identityWidth-1)) {
		delete(s.cursors, name)
	}
	return err
}

// withHidden completes the formats that a client has given for a cursor's columns.
func (s *Session) withHidden(name string, formats wire.Formats) wire.Formats {
	if len(formats) < 2 {
		return formats
	}
	return slices.Concat(formats, make(wire.Formats, s.hidden(name)))
}

// trimmed is a Sink that drops the last columns.
type trimmed struct {
	exec.Sink
	hidden int
}

func trim(sink exec.Sink, hidden int) exec.Sink {
	if hidden == 0 {
		return sink
	}
	return trimmed{sink, hidden}
}

func (t trimmed) Describe(body []byte) {
	f := wire.NewFields(body)
	count := f.Uint16() - t.hidden
	kept := []byte{byte(count >> 8), byte(count)}
	for range count {
		const attributes = 18 // the bytes that follow a column's name
		kept = append(append(append(kept, f.String()...), 0), f.Bytes(attributes)...)
	}
	t.Sink.Describe(kept)
}

func (t trimmed) Row(body []byte) error {
	values := wire.Row(nil, body)
	return t.Sink.Row(wire.AppendRow(nil, values[:len(values)-t.hidden]))
}

// currentRow replaces CURRENT OF, if n is a write to a distributed table that has it, by a condition that finds the row.
func (s *Session) currentRow(n *pg.Node) (bool, error) {
	table, where := n.GetUpdateStmt().GetRelation(), n.GetUpdateStmt().GetWhereClause()
	if table == nil {
		table, where = n.GetDeleteStmt().GetRelation(), n.GetDeleteStmt().GetWhereClause()
	}
	if where.GetCurrentOfExpr() == nil {
		return false, nil
	}
	r, err := s.relation(table)
	if r == nil || r.Placement != catalog.Distributed {
		return false, err
	}
	identity, err := s.identity(where.GetCurrentOfExpr().CursorName, r)
	if err != nil {
		return false, err
	}
	// Like CURRENT OF, currtid2 follows the row through the transaction's own updates.
	query, err := bind.ParseFragment(fmt.Sprintf(`SELECT WHERE %[1]s.%[2]s = %[3]s AND %[1]s.tableoid = %[4]s
		AND %[1]s.ctid = (SELECT pg_catalog.currtid2(%[4]s::pg_catalog.oid::pg_catalog.regclass::pg_catalog.text, %[5]s))
		AND (SELECT sherd.keeps_key(%[4]s, %[5]s, %[6]s, %[3]s::%[7]s))`,
		sql.QuoteIdent(aliasOf(table).Aliasname), sql.QuoteIdent(r.Columns[r.Key].Name),
		sql.QuoteLiteral(string(identity[0])), sql.QuoteLiteral(string(identity[1])), sql.QuoteLiteral(string(identity[2])),
		sql.QuoteLiteral(r.Columns[r.Key].Name), r.KeyType().Bare))
	if err == nil {
		where.Node = query.GetSelectStmt().WhereClause.Node
	}
	return true, err
}

// identity returns where the row of table is that a cursor stands on.
func (s *Session) identity(name string, table *catalog.Relation) ([][]byte, error) {
	if err := s.recheck(name); err != nil {
		return nil, err
	}
	c, declared := s.cursors[name]
	index := slices.Index(c.tables, table.OID)
	switch {
	case !declared && s.portals[name] == nil:
		return nil, pgerr.New(pgerrcode.InvalidCursorName, "cursor %q does not exist", name)
	case index < 0:
		return nil, pgerr.Unsupported("cursor %q does not identify the rows of the distributed table %q", name, table.Name).
			WithHint("Declare it FOR UPDATE, over distributed and reference tables of which the role may read every column.")
	case slices.Contains(c.tables[index+1:], table.OID):
		return nil, pgerr.New(pgerrcode.InvalidCursorState, "cursor %q has multiple FOR UPDATE/SHARE references to table %q", name, table.Name)
	}
	var current node.Result
	err := s.consultHome(func(conn *node.Conn) (err error) {
		current, err = conn.Query("FETCH RELATIVE 0 FROM " + sql.QuoteIdent(name))
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(current.Rows) == 0 {
		return nil, pgerr.New(pgerrcode.InvalidCursorState, "cursor %q is not positioned on a row", name)
	}
	values := current.Rows[0]
	return values[len(values)-s.hidden(name)+index*identityWidth:], nil
}
