package exec

import (
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/plan"
	"sherd/internal/sql"
)

// A node checks each value that it takes for one of a domain. But a stored value need not pass a
// constraint that is NOT VALID, or that asks for the time. So where a statement cannot tell such
// a domain from its base type, its inputs have the base type.

// laxQuery asks whether stored values may fail a domain's checks, and it has no operators of its own.
const laxQuery = `WITH RECURSIVE domains (type) AS (
		SELECT $1::pg_catalog.regtype::pg_catalog.oid
		UNION SELECT typbasetype FROM pg_catalog.pg_type, domains WHERE oid = type AND typtype = 'd')
	SELECT EXISTS (
		SELECT FROM pg_catalog.pg_constraint, domains WHERE contypid = type AND (NOT convalidated OR conbin ~ 'SQLVALUEFUNCTION' OR EXISTS (
			SELECT FROM pg_catalog.regexp_matches(conbin, 'funcid (\d+)', 'g') id, pg_catalog.pg_proc p WHERE p.oid = id[1]::pg_catalog.oid AND provolatile <> 'i')))
	AND NOT EXISTS (SELECT FROM pg_catalog.pg_operator, pg_catalog.pg_type t, domains WHERE t.oid = type AND typtype = 'd' AND type IN (oprleft, oprright))`

// dropLaxDomains edits the inputs of a new plan.
func (e *env) dropLaxDomains(p *plan.Plan, d *Description) error {
	if p.Stages == 1 || e.metRoutine || d.Row != nil && slices.ContainsFunc(d.Row.Fields, isRecord) {
		return nil
	}
	answers := map[string]string{}
	var lax []*catalog.Type
	for _, t := range p.Tasks() {
		for _, in := range t.Query.Inputs() {
			in.Columns = slices.Clone(in.Columns)
			for i := range in.Columns {
				typ := &in.Columns[i].Type
				if typ.OID != typ.Base && answers[typ.SQL] == "" {
					result, err := e.run.stmt.view.Query(laxQuery, typ.SQL)
					if err != nil {
						return err
					}
					answers[typ.SQL] = result.Value()
				}
				if answers[typ.SQL] == "t" {
					lax = append(lax, typ)
				}
			}
		}
	}
	if lax != nil && !slices.ContainsFunc(p.Tasks(), e.showsTypes) {
		for _, typ := range lax {
			typ.OID, typ.SQL = typ.Base, typ.Bare
		}
	}
	return nil
}

func isRecord(f pgproto3.FieldDescription) bool { return f.DataTypeOID == pgtype.RecordOID }

// showsTypes reports whether a task may ask for the type of an input's value, or make an array of it.
func (e *env) showsTypes(t *plan.Task) bool {
	if len(t.Query.Inputs()) == 0 {
		return false
	}
	stmt, err := e.run.statement(t.Query, nil, nil)
	if err != nil {
		return true
	}
	parts, err := sql.Parse(stmt.SQL)
	return err != nil || sql.Contains(parts[0].Tree, func(n *pg.Node) bool {
		names := bind.Names(n.GetFuncCall().GetFuncname())
		shows := n.GetAArrayExpr() != nil || n.GetSubLink().GetSubLinkType() == pg.SubLinkType_ARRAY_SUBLINK ||
			len(names) > 0 && slices.Contains(typeShowers, names[len(names)-1])
		return shows && sql.Contains(n, func(n *pg.Node) bool { return n.GetColumnRef() != nil })
	})
}

// typeShowers are the built-in functions whose result names an argument's type, or can be an array of it.
var typeShowers = []string{"pg_typeof", "array_agg", "array_fill", "array_append", "array_prepend", "array_remove", "array_replace"}
