package differential

import (
	"fmt"
	"slices"
	"strings"
)

// A relation is anything that FROM can name.
type relation struct {
	name, key string
	columns   []string
}

func (t *table) relation() relation { return relation{t.name, t.key, t.columns()} }

// A source is a FROM item.
type source struct {
	sql     string
	columns []column // qualified
	star    []column // what * gives, unqualified
	rows    []string
	join    bool
}

func (r relation) as(alias string) source {
	s := source{sql: r.name + " " + alias, rows: []string{alias}}
	for _, name := range r.columns {
		c := column{sql: alias + "." + name, name: name, kind: kindOf(name), key: name == r.key}
		s.columns = append(s.columns, c)
		c.sql, c.private = name, true
		s.star = append(s.star, c)
	}
	return s
}

// unambiguous returns the columns that a bare name can refer to.
func (s source) unambiguous() []column {
	return where(s.star, func(c column) bool { return len(named(s.star, c.name)) == 1 })
}

func named(columns []column, name string) []column {
	return where(columns, func(c column) bool { return c.name == name })
}

func (g *generator) table() *table {
	if g.chance(55) {
		return pick(g, tables...)
	}
	return pick(g, tables[:3]...)
}

// item makes a table or a subquery. A lateral one can see left.
func (g *generator) item(s scope, left []column) source {
	defer g.enter()()
	alias := g.alias("t")
	switch n := g.below(40); {
	case n >= 20 && len(s.ctes) > 0:
		return pick(g, s.ctes...).as(alias)
	case n >= 8 && n < 20 && s.depth > 0:
		prefix := ""
		if s.own = nil; left != nil && g.chance(50) {
			prefix, s.own = "LATERAL ", left
		}
		q := g.query(s.inner(), nil, nested)
		return relation{prefix + "(" + q.sql + ")", "k", q.names}.as(alias)
	case n >= 5 && n < 8:
		v := pick(g, views...)
		return relation{v.name, "k", strings.Split(v.columns, ", ")}.as(alias)
	case n == 4:
		rows := g.some(4, func() string { return "(" + g.constant(integer) + ", " + g.typedConstant(text) + ")" })
		return renamed("(VALUES "+list(rows)+")", alias, "", "k", "s")
	case n == 3:
		return renamed("generate_series(1, "+g.leaf(scope{own: left}, integer)+" % 4)", alias, "", "k")
	case n == 2: // the key takes another column's name
		return renamed("five", alias, "n", "n", "id", "k", "s")
	}
	return g.table().relation().as(alias)
}

func renamed(name, alias, key string, columns ...string) source {
	s := relation{name, key, columns}.as(alias)
	s.sql += " (" + list(columns) + ")"
	return s
}

// from makes a join of up to so many items.
func (g *generator) from(s scope, items int) source {
	defer g.enter()()
	left := g.item(s, nil)
	for range items - 1 {
		left = g.join(s, left)
	}
	return left
}

func (g *generator) join(s scope, left source) source {
	defer g.enter()()
	if !g.chance(45) {
		return left
	}
	how := pick(g, "JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
	var right source
	switch {
	case g.chance(15):
		if right = g.from(s, 2); right.join {
			right.sql = "(" + right.sql + ")"
		}
	case how == "JOIN" || how == "LEFT JOIN":
		right = g.item(s, left.columns)
	default:
		right = g.item(s, nil)
	}
	both := source{columns: slices.Concat(left.columns, right.columns), star: slices.Concat(left.star, right.star),
		rows: slices.Concat(left.rows, right.rows), join: true}

	shared := where(left.star, func(c column) bool { return len(named(right.star, c.name)) > 0 })
	common := where(left.unambiguous(), func(c column) bool { return len(named(right.star, c.name)) == 1 })
	if g.chance(25) && len(common) > 0 {
		if g.chance(25) && len(common) == len(shared) {
			both.sql = fmt.Sprintf("%s NATURAL %s %s", left.sql, how, right.sql)
		} else {
			if !g.chance(15) {
				common = []column{g.favorKey(common)}
			}
			both.sql = fmt.Sprintf("%s %s %s USING (%s)", left.sql, how, right.sql, list(sqlOf(common)))
		}
		both.star = slices.Concat(common, where(both.star, func(c column) bool { return len(named(common, c.name)) == 0 }))
		return both
	}
	on := g.link(left.columns, right.columns, how == "FULL JOIN")
	if on == "" || strings.HasPrefix(right.sql, "LATERAL") && g.chance(70) {
		on = "true"
	} else if g.chance(4) {
		both.sql = left.sql + " CROSS JOIN " + right.sql
		return both
	}
	s.own, s.rows = both.columns, nil
	on += g.maybe(25, func() string { return " AND " + g.predicate(s) })
	both.sql = fmt.Sprintf("%s %s %s ON %s", left.sql, how, right.sql, on)
	return both
}

// sources makes a whole FROM list, and the condition that WHERE needs to join it.
func (g *generator) sources(s scope) (from source, condition string) {
	from = g.from(s, pick(g, 1, 2, 2, 3, 3, 4))
	condition = g.maybe(10, func() string {
		next := g.item(s, from.columns)
		link := g.link(from.columns, next.columns, false)
		from = source{sql: from.sql + ", " + next.sql, columns: slices.Concat(from.columns, next.columns),
			star: slices.Concat(from.star, next.star), rows: slices.Concat(from.rows, next.rows)}
		return link
	})
	return from, condition
}

func whereClause(conditions ...string) string {
	if conditions = where(conditions, func(c string) bool { return c != "" }); len(conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}
