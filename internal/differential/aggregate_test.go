package differential

import (
	"fmt"
	"slices"
	"strings"
)

func (g *generator) direction() string {
	return pick(g, "", "", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST")
}

// argument makes an expression with no outer reference, which could move its aggregate to another level.
func (g *generator) argument(s scope, k kind) string {
	inner := scope{own: s.own, rows: s.rows}
	if g.chance(10) {
		inner.depth = s.depth
	}
	return g.expr(inner, k)
}

func (g *generator) filter(s scope) string {
	plain := scope{own: where(s.own, func(c column) bool { return !c.private })} // no aggregates, even under a window
	return g.maybe(12, func() string { return " FILTER (WHERE " + g.predicate(plain) + ")" })
}

// aggregate makes a call whose result does not depend on the order of its input.
// With over, it is a window function.
func (g *generator) aggregate(s scope, k kind, over string) string {
	defer g.enter()()
	distinct := ""
	if g.chance(18) && over == "" {
		distinct = "DISTINCT "
	}
	call := func(name, arguments string) string {
		return name + "(" + distinct + arguments + ")" + g.filter(s) + over
	}
	within := func(name string, k kind) string {
		return name + " WITHIN GROUP (ORDER BY " + g.argument(s, k) + g.direction() + ")" + g.filter(s)
	}
	number := func() string { return g.argument(s, pick(g, integer, decimal)) }
	n := g.below(12)
	switch {
	case n == 11 && over == "":
		return within(pick(g, "mode()", "percentile_disc(0.5)"), k)
	case k == integer && n < 3:
		return "count(*)" + g.filter(s) + over
	case k == integer && n < 5:
		return call("count", g.argument(s, g.kind()))
	case k == integer && n < 6:
		return call(pick(g, "bit_and", "bit_or", "bit_xor"), g.argument(s, k)+"::bigint")
	case k == integer && n < 9, k == decimal && n < 5:
		return call("sum", g.argument(s, k))
	case k == decimal && n < 8:
		return "round(" + call("avg", number()) + ", 2)"
	case k == text && n < 3: // as text, the scale is checked and equal values look alike
		return "(" + call(pick(g, "avg", "avg", "stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp"), number()) + ")::text"
	case k == text && n < 5 && over == "":
		value := g.argument(s, k)
		return call("string_agg", value+", ',' ORDER BY "+value+g.direction())
	case k == text && n < 7 && over == "":
		value := g.argument(s, g.kind())
		order := value + g.direction()
		if distinct == "" && g.chance(50) {
			order = g.argument(s, g.kind()) + ", " + order
		}
		return "(" + call(pick(g, "array_agg", "jsonb_agg", "json_agg"), value+" ORDER BY "+order) + ")::text"
	case k == text && n < 8:
		return "(" + call(pick(g, "sum", "avg", "max"), g.argument(s, integer)+" * interval '1 hour'") + ")::text"
	case k == boolean:
		return call(pick(g, "bool_and", "bool_or", "every"), g.predicate(s.flat()))
	case k == uuid:
		return "(" + call("min", g.argument(s, k)+"::text") + ")::uuid"
	}
	return call(pick(g, "min", "max"), g.argument(s, k))
}

// bareAggregate makes a call of a type that belongs to no kind, for the final result only.
func (g *generator) bareAggregate(s scope) string {
	defer g.enter()()
	x, y := g.argument(s, pick(g, integer, decimal)), g.argument(s, integer)
	return fmt.Sprintf(pick(g, "avg(%[1]s)", "avg(%[1]s)", "stddev(%[1]s)", "var_pop(%[1]s)", "array_agg(%[1]s ORDER BY %[1]s)",
		"regr_count(%s, %s)", "max(%[1]s::float8)", "min(ARRAY[%s, %s])", "avg(DISTINCT %[1]s)", "sum((%[1]s)::money)",
		"percentile_cont(0.5) WITHIN GROUP (ORDER BY %[1]s)", "rank(2) WITHIN GROUP (ORDER BY %[1]s)",
		"jsonb_object_agg(coalesce((%s)::text, ''), %[2]s ORDER BY %[2]s)", "range_agg(int8range(%[2]s::bigint, %[2]s::bigint + 2))"), x, y)
}

// derived makes an expression that is never a bare constant, which GROUP BY and ORDER BY would take for a position.
func (g *generator) derived(s scope) column {
	defer g.enter()()
	c := g.favorKey(s.own)
	if g.chance(20) {
		format := "coalesce(%s, %s)"
		if c.kind == integer {
			format = pick(g, format, "((%s + %s) %% 3)")
		}
		return column{sql: fmt.Sprintf(format, c.sql, g.typedConstant(c.kind)), kind: c.kind, private: true}
	}
	return c
}

// group makes a GROUP BY clause, and the scope above it, which has an aggregate of each of kinds.
func (g *generator) group(s scope, kinds []kind, single bool) (string, scope) {
	defer g.enter()()
	above := scope{outer: s.outer, ctes: s.ctes, depth: s.depth}
	clause := ""
	if !single && g.chance(75) {
		keys := g.some(3, func() string {
			above.own = append(above.own, g.derived(s))
			return above.own[len(above.own)-1].sql
		})
		clause = " GROUP BY " + list(keys)
		if g.chance(18) {
			first, last := keys[0], keys[len(keys)-1]
			clause = " GROUP BY " + pick(g, "ROLLUP ("+list(keys)+")", "CUBE ("+list(keys)+")", first+", ROLLUP ("+list(keys)+")",
				"GROUPING SETS (("+list(keys)+"), ("+last+"), ())", "GROUPING SETS (("+first+"), ("+list(keys)+"))")
			above.own = append(above.own, column{sql: "grouping(" + last + ")", private: true})
		}
	}
	for _, k := range kinds {
		above.own = append(above.own, column{sql: g.aggregate(s, k, ""), kind: k, private: true})
	}
	return clause, above
}

// window makes a window function. One that counts rows sorts by all that the level can
// see, so that tied rows are alike; a level may have only one of those.
func (g *generator) window(s scope, k kind, mayCount bool) string {
	defer g.enter()()
	partition := g.maybe(65, func() string { return "PARTITION BY " + list(g.some(2, func() string { return g.derived(s).sql })) })
	first := " ORDER BY " + g.derived(s).sql + g.direction()
	over := func(rest string) string { return " OVER (" + strings.TrimSpace(partition+rest) + ")" }
	s.depth = 0
	if mayCount && g.chance(40) {
		// A bare name repeats a qualified one, unless the level is grouped by it.
		grouped := slices.ContainsFunc(s.own, func(c column) bool { return c.private })
		total := first + ", " + list(slices.Compact(sqlOf(where(s.own, func(c column) bool { return grouped || c.sql != c.name }))))
		switch n := g.below(4); {
		case n < 2 && k == integer:
			return pick(g, "row_number()", "ntile(3)") + over(total)
		case n < 3:
			return pick(g, "lag(", "lead(", "first_value(", "last_value(") + g.argument(s, k) + ")" + over(total)
		}
		return g.aggregate(s, k, over(total+" ROWS BETWEEN 2 PRECEDING AND "+pick(g, "CURRENT ROW", "1 FOLLOWING")))
	}
	if k == integer && g.chance(35) {
		return pick(g, "rank()", "dense_rank()") + over(first)
	}
	return g.aggregate(s, k, over(pick(g, "", first, first+" GROUPS 1 PRECEDING")))
}
