package placement

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// move takes the rows of l's tables to where they now belong, and leaves those tables
// bare. The transaction holds them exclusively on the home node.
func move(c *cluster.Client, l *layout) error {
	moving := l.moving()
	if len(moving.Tables) == 0 {
		return nil
	}
	c.CatalogChanged() // the survey may have made groups
	view, err := c.View()
	if err != nil {
		return err
	}
	m := view.Map
	if err := moving.arrange(c, m.Nodes, true); err != nil {
		return err
	}
	for _, t := range moving.Tables {
		if t.Packed != nil { // the survey itself may have found that it moves
			if err := thaw(c, t.Packed[0], t.Packed[1]); err != nil {
				return err
			}
		}
		switch {
		case t.Move == moveIn:
			err = t.collect(c, m)
		case t.Move == moveDrop:
			_, err = c.Txn.Everywhere(m.Workers(), txn.Write, &node.Statement{SQL: "DELETE FROM " + t.Name})
		case t.Placement == catalog.Reference:
			err = t.replicate(c, m.Home(), m.Workers())
		case t.Move == moveAcross:
			err = t.spread(c, m, m.Nodes)
		default:
			err = t.spread(c, m, m.Nodes[:1])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *table) columnList() string {
	quoted := make([]string, len(t.Columns))
	for i, name := range t.Columns {
		quoted[i] = sql.QuoteIdent(name)
	}
	return strings.Join(quoted, ", ")
}

// spread has each of sources, in turn, send the rows that it does not own to the node that does.
func (t *table) spread(c *cluster.Client, m *catalog.Map, sources []*catalog.Node) error {
	group := m.Groups[t.Group]
	if group == nil {
		return catalog.Stale(t.Name)
	}
	for _, source := range sources {
		if err := t.spreadFrom(c, group, source); err != nil {
			return err
		}
	}
	return nil
}

// spreadFrom has the source put the key's hash in front of each row.
func (t *table) spreadFrom(c *cluster.Client, group *catalog.Group, source *catalog.Node) error {
	var owned []string
	for i, r := range group.Ranges {
		if group.Owners[i] == source && group.Covers(r.Min) {
			owned = append(owned, fmt.Sprintf("[%d,%d]", r.Min, r.Max))
		}
	}
	query := fmt.Sprintf("DELETE FROM %s new WHERE ((%s)::pg_catalog.int8 OPERATOR(pg_catalog.<@) '{%s}'::pg_catalog.int8multirange) IS NOT TRUE RETURNING %[2]s, %[4]s",
		t.Name, t.NewHash, strings.Join(owned, ","), t.columnList())
	targets := slices.DeleteFunc(slices.Clone(group.Nodes), func(n *catalog.Node) bool { return n == source })
	return t.relay(c, source, query, targets, func(line []byte, to []*stream) error {
		field, row, _ := bytes.Cut(line, []byte{'\t'})
		hash, err := strconv.ParseInt(string(field), 10, 32)
		if err != nil {
			return pgerr.Unsupported("distribution column %q of table %s contains null values", t.Key, t.Name).
				WithHint("Give those rows a value, or delete them.")
		}
		if !group.Covers(int32(hash)) {
			return pgerr.New(pgerrcode.CheckViolation, "table %s has rows whose value of %q no range covers", t.Name, t.Key).
				WithHint("Delete them, or add a range with sherd_create_range.")
		}
		return to[slices.Index(targets, group.Owner(int32(hash)))].write(row)
	})
}

// replicate copies every row from the home node to each of targets.
func (t *table) replicate(c *cluster.Client, home *catalog.Node, targets []*catalog.Node) error {
	if len(targets) == 0 {
		return nil
	}
	return t.relay(c, home, "SELECT "+t.columnList()+" FROM "+t.Name, targets, toAll)
}

// collect takes every row from the workers to the home node.
func (t *table) collect(c *cluster.Client, m *catalog.Map) error {
	for _, worker := range m.Workers() {
		if err := t.relay(c, worker, "DELETE FROM "+t.Name+" RETURNING "+t.columnList(), m.Nodes[:1], toAll); err != nil {
			return err
		}
	}
	return nil
}

func toAll(line []byte, to []*stream) error {
	for _, s := range to {
		if err := s.write(line); err != nil {
			return err
		}
	}
	return nil
}
