package ddl

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// effectsOf returns what the functions, operators and types under trees may do. A tree may be nil.
func (s *statement) effectsOf(trees ...*pg.Node) (catalog.Effects, error) {
	var calls []string
	for _, tree := range trees {
		sql.WalkTypes(tree, func(n *pg.Node) bool {
			for _, field := range n.GetAIndirection().GetIndirection() {
				if name := field.GetString_(); name != nil { // it may be a call
					calls = append(calls, sql.QuoteName("pg_catalog", name.Sval))
				}
			}
			if call := n.GetFuncCall(); call != nil {
				calls = append(calls, sql.QuoteName(splitName(call.Funcname))+"()")
			} else if e := n.GetAExpr(); e.GetKind() == pg.A_Expr_Kind_AEXPR_OP || e.GetKind() == pg.A_Expr_Kind_AEXPR_OP_ANY ||
				e.GetKind() == pg.A_Expr_Kind_AEXPR_OP_ALL {
				_, name := splitName(e.Name)
				calls = append(calls, name)
			}
			return true
		}, func(t *pg.TypeName) {
			if schema, name := splitName(t.Names); schema != "pg_catalog" {
				calls = append(calls, sql.QuoteName(schema, name))
			}
		})
	}
	if len(calls) == 0 {
		return catalog.Effects{}, nil
	}
	slices.Sort(calls)
	effects, err := s.view.Code(strings.Join(slices.Compact(calls), " , "))
	s.timed = s.timed || effects.Has(catalog.ReadsClock)
	return effects, err
}

// checkEvaluable refuses expressions that the nodes which hold table's rows cannot
// evaluate by themselves. what names them for the client.
func (s *statement) checkEvaluable(table *object, what string, exprs ...*pg.Node) error {
	effects, err := s.effectsOf(exprs...)
	if err != nil {
		return err
	}
	if err := refuseEffects(what, effects); err != nil {
		return err
	}
	if table.placed() && effects.Has(catalog.UsesHome) {
		return needsHomeError(table, what)
	}
	return nil
}

// checkBounds refuses bounds of a partition that the home node cannot evaluate.
func (s *statement) checkBounds() error {
	values := boundValues(s.Tree.GetCreateStmt().GetPartbound())
	for _, cmd := range s.Tree.GetAlterTableStmt().GetCmds() {
		values = append(values, boundValues(cmd.GetAlterTableCmd().GetDef().GetPartitionCmd().GetBound())...)
	}
	effects, err := s.effectsOf(values...)
	if err != nil {
		return err
	}
	return refuseEffects("the partition's bound", effects)
}

// refuseEffects refuses code that is not right even on the home node.
func refuseEffects(what string, effects catalog.Effects) error {
	cause := effects.Refusal
	switch {
	case cause != "":
	case effects.Has(catalog.WritesReference):
		cause = "it writes a reference table"
	case effects.Has(catalog.Manages):
		cause = "it calls a management function"
	case len(effects.Settings) > 0 || effects.Has(catalog.PinsHome):
		cause = "it changes the session's state"
	default:
		return nil
	}
	return pgerr.Unsupported("cannot run %s on a single node: %s", what, cause).
		WithHint("Do this work in a statement of its own, such as an UPDATE or an INSERT ... SELECT.")
}

func needsHomeError(table *object, what string) error {
	return pgerr.Unsupported("cannot run %s on the %s table %q: it needs the home node", what, table.Placement, table.Name).
		WithDetail("Only the home node has local tables, sequences and the session's own state.").
		WithHint("Make the tables that it reads reference tables, or set the values with an UPDATE.")
}

// queryEffects returns what a query may do, and whether it reads a distributed table. Unlike
// the catalog's analysis of code, it knows which relation each name stands for.
func (s *statement) queryEffects(query *pg.Node) (all catalog.Effects, distributed bool, err error) {
	seen := map[uint32]bool{}
	for pending := []*pg.Node{query}; len(pending) > 0; pending = pending[1:] {
		effects, err := s.effectsOf(pending[0])
		if err != nil {
			return all, false, err
		}
		all.Add(effects)
		for _, name := range relationsIn(pending[0]) {
			r, err := s.view.Relation(name.Schemaname, name.Relname)
			if err != nil {
				return all, false, err
			}
			if r == nil || seen[r.OID] {
				continue
			}
			seen[r.OID] = true
			distributed = distributed || r.Placement == catalog.Distributed || r.Columnar != nil
			inner, err := sql.Parse(strings.Join(append([]string{r.View}, r.Policies...), "; SELECT "))
			if err != nil {
				return all, false, err
			}
			for _, parsed := range inner {
				pending = append(pending, parsed.Tree)
			}
		}
	}
	return all, distributed, nil
}

// storedExpression parses the expression that a catalog query returns, if any.
func (s *statement) storedExpression(query string, args ...string) (*pg.Node, error) {
	result, err := s.ask(query, args...)
	if err != nil || result.Value() == "" {
		return nil, err
	}
	return parseExpression(result.Value())
}
