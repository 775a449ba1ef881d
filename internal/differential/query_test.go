package differential

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A use is what a query is for.
type use int

const (
	root   use = iota // the client gets its result
	nested            // any number of rows
	scalar            // at most one row
)

var extremes = regexp.MustCompile(`\b(min|max|bool_and|bool_or|every)\(`)

type query struct {
	sql     string
	names   []string
	ordered bool
}

// query makes a query with columns of those kinds, or of its own choice if kinds is nil.
func (g *generator) query(s scope, kinds []kind, u use) query {
	defer g.enter()()
	with := g.with(&s)
	var q query
	if g.chance(13) && s.depth > 0 {
		q = g.setOperation(s, kinds, u)
	} else {
		q = g.selection(s, kinds, u)
	}
	q.sql = with + q.sql
	return q
}

// with makes an optional WITH clause, and adds its tables to s.
func (g *generator) with(s *scope) string {
	if s.depth <= 0 {
		return ""
	}
	return g.maybe(15, func() string {
		keyword := "WITH "
		definitions := g.some(2, func() string {
			name := g.alias("w")
			inner := scope{outer: s.outer, ctes: s.ctes, depth: s.depth - 1}
			var q query
			if g.chance(20) {
				keyword, q = "WITH RECURSIVE ", g.recursion(inner, name)
			} else {
				q = g.query(inner, nil, nested)
			}
			s.ctes = append(slices.Clip(s.ctes), relation{name, "k", q.names})
			return name + " AS " + pick(g, "", "", "MATERIALIZED ", "NOT MATERIALIZED ") + "(" + q.sql + ")"
		})
		return keyword + list(definitions) + " "
	})
}

// recursion walks a table for two steps.
func (g *generator) recursion(s scope, name string) query {
	first, next := g.table().relation().as(g.alias("t")), g.table().relation().as(g.alias("t"))
	s.own = first.columns
	start := fmt.Sprintf("SELECT %s::bigint AS k, 0 AS n FROM %s WHERE %s", g.expr(s, integer), first.sql, g.predicate(s))
	s.own = next.columns
	step := fmt.Sprintf("SELECT %s::bigint, r.n + 1 FROM %s r JOIN %s ON %s WHERE r.n < 2", g.expr(s, integer), name, next.sql,
		g.link([]column{{sql: "r.k"}}, next.columns, true))
	return query{sql: start + pick(g, " UNION ", " UNION ALL ") + step, names: []string{"k", "n"}}
}

func (g *generator) setOperation(s scope, kinds []kind, u use) query {
	if kinds == nil {
		kinds = []kind{integer, g.kind(), g.kind()}[:1+g.below(3)]
	}
	s.depth--
	left, right := g.query(s, kinds, nested), g.query(s, kinds, nested)
	operator := pick(g, "UNION ALL", "UNION ALL", "UNION", "UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")
	order := g.order(nil, len(kinds), u, u == scalar)
	return query{"(" + left.sql + ") " + operator + " (" + right.sql + ")" + order, left.names, order != ""}
}

// order makes an optional ORDER BY that ends with every output, and perhaps a LIMIT.
func (g *generator) order(leading []string, outputs int, u use, needed bool) string {
	defer g.enter()()
	if !needed && !g.chance(map[use]int{root: 45, nested: 15}[u]) {
		return ""
	}
	start := g.below(outputs)
	for i := range outputs {
		leading = append(leading, strconv.Itoa((start+i)%outputs+1))
	}
	clause := " ORDER BY " + list(each(leading, func(key string) string { return key + g.direction() }))
	offset := g.maybe(20, func() string { return " OFFSET " + strconv.Itoa(g.below(4)) })
	if u == scalar {
		return clause + " LIMIT 1" + offset
	}
	return clause + offset + g.maybe(60, func() string {
		return pick(g, " LIMIT 3", " LIMIT 1", " LIMIT 10", " LIMIT "+g.constant(integer)+" + 1", " LIMIT abs("+g.constant(integer)+")",
			" LIMIT ALL", " FETCH FIRST 4 ROWS ONLY", " FETCH FIRST 2 ROWS WITH TIES")
	})
}

// outputNames gives each column a different name that shows its kind.
func outputNames(kinds []kind) (names []string) {
	for i, k := range kinds {
		free := where(columnNames[k], func(name string) bool { return !slices.Contains(names, name) })
		names = append(names, append(free, columnNames[k][0]+strconv.Itoa(i))[0])
	}
	return names
}

func (g *generator) selection(s scope, kinds []kind, u use) query {
	from, joined := g.sources(s)
	s.own, s.rows = from.columns, from.rows
	if g.chance(30) {
		s.own = slices.Concat(s.own, from.unambiguous())
	}
	tail := " FROM " + from.sql + whereClause(joined,
		g.maybe(70, func() string { return g.link(s.own, s.outer, false) }),
		g.maybe(45, func() string { return g.predicate(s) }),
		g.maybe(10, func() string { return g.keyFilter(g.favorKey(s.own)) }))

	free := kinds == nil
	if free && g.chance(15) && (u == root || len(from.unambiguous()) == len(from.star)) {
		star, names := "*", sqlOf(from.star)
		if g.chance(30) {
			alias := pick(g, from.rows...)
			own := where(from.columns, func(c column) bool { return strings.HasPrefix(c.sql, alias+".") })
			star, names = alias+".*", each(own, func(c column) string { return c.name })
		}
		order := g.order(nil, len(names), u, false)
		return query{"SELECT " + pick(g, "", "", "", "DISTINCT ") + star + tail + order, names, order != ""}
	}
	if free {
		g.some(4, func() string {
			kinds = append(kinds, pick(g, g.favorKey(s.own).kind, pick(g, s.own...).kind, g.kind()))
			return ""
		})
	}

	below, single := s, u == scalar && g.chance(65)
	grouped := single || g.chance(30)
	var outputs []string
	if grouped {
		var clause string
		clause, s = g.group(below, kinds, single)
		tail += clause + g.maybe(20, func() string { return " HAVING " + g.predicate(s) })
	}
	windowed, counted := g.chance(14), false
	for i, k := range kinds {
		candidates := ofKind(s.own, k)
		switch {
		case windowed && (i == len(kinds)-1 || g.chance(30)):
			outputs, counted = append(outputs, g.window(s, k, !counted)), true
		case grouped && (i == len(kinds)-1 || g.chance(40)) && !g.chance(15):
			outputs = append(outputs, s.own[len(s.own)-len(kinds)+i].sql)
		case i == 0 && len(candidates) > 0 && !g.chance(40):
			outputs = append(outputs, g.favorKey(candidates).sql)
		default:
			outputs = append(outputs, g.expr(s, k))
		}
	}
	names := outputNames(kinds)
	for i := range outputs {
		if u != root || g.chance(40) {
			outputs[i] += " AS " + names[i]
		}
	}
	if u == root && g.chance(20) {
		if grouped {
			outputs = append(outputs, g.bareAggregate(below))
		} else if !windowed {
			outputs = append(outputs, pick(g, pick(g, from.rows...), "ARRAY["+g.expr(s, integer)+"]", "generate_series(1, 2)"))
		}
		return query{sql: "SELECT " + list(outputs) + tail}
	}
	if single {
		return query{sql: "SELECT " + list(outputs) + tail, names: names}
	}

	distinct, needed := "", u == scalar
	var leading []string
	switch n := g.below(20); {
	case n >= 18:
		distinct = "DISTINCT "
	case n == 17:
		leading, needed = []string{g.derived(s).sql}, true
		distinct = "DISTINCT ON (" + leading[0] + ") "
	case n >= 13:
		leading = []string{g.derived(s).sql}
	}
	order := g.order(leading, len(outputs), u, needed)
	// Where PostgreSQL finds a min or a max by an index, it applies WITH TIES to that search, and fails on the ties.
	if grouped && extremes.MatchString(list(outputs)+tail+order) {
		order = strings.Replace(order, " WITH TIES", " ONLY", 1)
	}
	return query{"SELECT " + distinct + list(outputs) + tail + order, names, order != ""}
}
