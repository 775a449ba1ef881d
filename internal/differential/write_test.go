package differential

import (
	"fmt"
	"slices"
)

// A target is a table being written, with its alias.
type target struct {
	*table
	source
}

// write makes a statement that changes rows, and lists the tables that it changes.
func (g *generator) write(s scope) (string, []*table) {
	t := g.table()
	if g.chance(10) {
		return g.merge(s, g.target(t)), []*table{t}
	}
	if !g.chance(15) {
		with := g.with(&s)
		return with + g.change(s, g.target(t), false), []*table{t}
	}
	with := "WITH w AS (" + g.change(s, g.target(t), true) + ") "
	s.ctes = []relation{{"w", t.key, t.columns()}}
	if other := g.table(); other != t && g.chance(40) {
		return with + g.change(s, g.target(other), false), []*table{t, other}
	}
	return with + g.selection(s, nil, root).sql, []*table{t}
}

func (g *generator) target(t *table) target { return target{t, t.relation().as(g.alias("t"))} }

func (t target) alias() string { return t.source.rows[0] }

func (t target) clause() string { return t.name + " AS " + t.alias() }

// change makes an INSERT, UPDATE or DELETE. If whole is set, it returns the target's rows.
func (g *generator) change(s scope, t target, whole bool) string {
	defer g.enter()()
	s.own = t.source.columns
	var sql string
	switch g.below(5) {
	case 0:
		from, condition, _ := g.matches(s, t)
		sql = "DELETE FROM " + t.clause() + prefixed(" USING ", from) + condition
	case 1, 2:
		from, condition, usable := g.matches(s, t)
		s.own = slices.Concat(s.own, usable)
		sql = "UPDATE " + t.clause() + " SET " + g.assignments(s, t, true) + prefixed(" FROM ", from) + condition
	default:
		sql = g.insert(s, t)
	}
	if whole {
		return sql + " RETURNING " + t.alias() + ".*"
	}
	return sql + g.maybe(45, func() string {
		s.depth = 0
		return " RETURNING " + list(g.some(3, func() string { return pick(g, t.alias()+".*", g.expr(s, g.kind()), g.derived(s).sql) }))
	})
}

func prefixed(prefix, s string) string {
	if s == "" {
		return ""
	}
	return prefix + s
}

// storable makes a value fit a column, so that only a duplicate key can fail a write.
func (g *generator) storable(t target, name, value string) string {
	switch kindOf(name) {
	case text:
		value = pick(g, "left("+value+", 20)", value+"::varchar(20)")
	case integer:
		if t.name == "c" && name == "n" {
			value += " % 1000"
		}
	}
	if t.required(name) {
		value = "coalesce(" + value + ", " + g.typedConstant(kindOf(name)) + ")"
	}
	return value
}

func (g *generator) assignments(s scope, t target, keyToo bool) string {
	defer g.enter()()
	var set []string
	if keyToo && t.key != "" && t.loads == 0 && g.chance(20) {
		// Under a unique index, only a constant collides or not whatever the order of the rows.
		value := g.constant(kindOf(t.key))
		if t.primary == nil && g.chance(60) {
			value = g.storable(t, t.key, g.expr(s, kindOf(t.key)))
		}
		set = append(set, t.key+" = "+value)
	}
	free := where(t.table.columns(), func(name string) bool { return !t.required(name) })
	start := g.below(len(free))
	for i := range min(1+g.below(2), len(free)) {
		name := free[(start+i)%len(free)]
		set = append(set, name+" = "+pick(g, g.storable(t, name, g.expr(s, kindOf(name))), g.constant(kindOf(name)),
			g.storable(t, name, g.expr(s, kindOf(name))), "DEFAULT"))
	}
	return list(set)
}

// matches makes the other tables and the WHERE clause of an UPDATE or DELETE. Their
// columns are usable for new values only if no row of the target has two matches.
func (g *generator) matches(s scope, t target) (from, condition string, usable []column) {
	defer g.enter()()
	link, outside := "", s
	outside.own = nil
	switch g.below(5) {
	case 3:
		other := g.from(outside, 2)
		from, link = other.sql, g.link(s.own, other.columns, false)
		s.own = slices.Concat(s.own, other.columns)
	case 4:
		c := g.favorKey(s.own)
		other := g.uniqueSource(outside, []string{c.name})
		from, link, usable = other.sql, c.sql+" = "+other.columns[0].sql, other.columns
		s.own = slices.Concat(s.own, usable)
	}
	return from, whereClause(link, g.maybe(75, func() string { return g.predicate(s) })), usable
}

// uniqueSource makes a FROM item whose first columns, of the kinds of keys, identify its rows and are not NULL.
func (g *generator) uniqueSource(s scope, keys []string) source {
	defer g.enter()()
	alias := g.alias("t")
	if fit := where(tables, func(t *table) bool { return slices.Equal(t.primary, keys) }); len(fit) > 0 && !g.chance(50) {
		t := pick(g, fit...)
		rest := where(t.columns(), func(name string) bool { return !slices.Contains(keys, name) })
		return relation{t.name, t.key, slices.Concat(keys, rest)}.as(alias)
	}
	from := g.from(s, 2)
	s.own = from.columns
	var outputs, present, positions []string
	for i, name := range keys {
		value := g.typedConstant(kindOf(name))
		if candidates := ofKind(s.own, kindOf(name)); len(candidates) > 0 {
			value = g.favorKey(candidates).sql
		}
		present, positions = append(present, value+" IS NOT NULL"), append(positions, fmt.Sprint(i+1))
		if kindOf(name) == text {
			value += "::varchar(20)::text"
		} else if kindOf(name) == integer && g.chance(30) {
			value += "::int"
		}
		outputs = append(outputs, value+" AS "+name)
	}
	sql := fmt.Sprintf("(SELECT %s, %s AS n9, %s AS s9 FROM %s%s GROUP BY %s)", list(outputs), g.aggregate(s, integer, ""),
		g.aggregate(s, text, ""), from.sql, whereClause(present...), list(positions))
	return relation{sql, keys[0], slices.Concat(keys, []string{"n9", "s9"})}.as(alias)
}

// rowFrom makes a value for each of names. Those in keys are the first columns of a unique source.
func (g *generator) rowFrom(s scope, t target, names, keys []string) string {
	return list(each(names, func(name string) string {
		if i := slices.Index(keys, name); i >= 0 {
			return s.own[i].sql
		}
		if same := named(s.own, name); name == t.key && name != "s" && len(same) > 0 && g.chance(60) {
			return same[0].sql
		}
		return g.storable(t, name, g.expr(s, kindOf(name)))
	}))
}

func (g *generator) insert(s scope, t target) string {
	names := t.table.columns()
	head := "INSERT INTO " + t.clause() + " "
	if g.chance(50) {
		names = where(names, func(name string) bool { return t.required(name) || !g.chance(30) || name == names[0] })
		slices.Reverse(names)
		head += "(" + list(names) + ") "
	}
	conflict := ""
	if t.primary != nil && !g.chance(20) {
		conflict = " ON CONFLICT " + pick(g, "", "("+list(t.primary)+") ") + "DO NOTHING"
		if g.chance(60) {
			both := scope{own: slices.Concat(t.source.columns, t.relation().as("excluded").columns)}
			conflict = " ON CONFLICT (" + list(t.primary) + ") DO UPDATE SET " + g.assignments(both, t, false) +
				whereClause(g.maybe(25, func() string { return g.predicate(both) }))
		}
	}
	s.own = nil
	if !g.chance(55) {
		return head + "VALUES " + list(g.some(5, func() string { return g.valuesRow(s, t, names) })) + conflict
	}
	var from source
	if t.primary != nil {
		from = g.uniqueSource(s, t.primary)
	} else {
		from = g.from(s, 2)
	}
	s.own = from.columns
	present := ""
	if same := named(s.own, t.key); len(same) > 0 {
		present = same[0].sql + " IS NOT NULL"
	}
	return head + "SELECT " + g.rowFrom(s, t, names, t.primary) + " FROM " + from.sql +
		whereClause(present, g.maybe(50, func() string { return g.predicate(s) })) + conflict
}

func (g *generator) valuesRow(s scope, t target, names []string) string {
	return "(" + list(each(names, func(name string) string {
		switch n := g.below(12); {
		case n == 11:
			return g.storable(t, name, g.expr(s, kindOf(name)))
		case n >= 9 && !t.required(name):
			return pick(g, "NULL", "DEFAULT")
		}
		return g.constant(kindOf(name))
	})) + ")"
}

// merge joins on the distribution column and inserts that same value, as a distributed target requires.
func (g *generator) merge(s scope, t target) string {
	keys := t.primary
	if keys == nil {
		keys = []string{g.favorKey(t.source.columns).name}
		if t.key != "" {
			keys = []string{t.key}
		}
	}
	from := g.uniqueSource(s, keys)
	sql := "MERGE INTO " + t.clause() + " USING " + from.sql
	for i, key := range keys {
		sql += []string{" ON ", " AND "}[min(i, 1)] + t.alias() + "." + key + " = " + from.columns[i].sql
	}
	both, only := scope{own: slices.Concat(t.source.columns, from.columns)}, scope{own: from.columns}
	actions := g.maybe(30, func() string {
		return " WHEN MATCHED AND " + g.predicate(both) + " THEN " + pick(g, "DELETE", "DO NOTHING")
	}) +
		g.maybe(75, func() string { return " WHEN MATCHED THEN UPDATE SET " + g.assignments(both, t, false) }) +
		g.maybe(70, func() string {
			return " WHEN NOT MATCHED" + g.maybe(25, func() string { return " AND " + g.predicate(only) }) +
				" THEN INSERT VALUES (" + g.rowFrom(only, t, t.table.columns(), keys) + ")"
		})
	if actions == "" {
		actions = " WHEN MATCHED THEN DELETE"
	}
	return sql + actions
}
