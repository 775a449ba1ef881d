package exec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/plan"
)

// env answers the planner from the nodes.
type env struct {
	catalog.Schema
	run run
	// metRoutine says that some answer had UserCode.
	metRoutine bool
}

func (e *env) Routine(schema, name string) (*catalog.Routine, error) {
	r, err := e.Schema.Routine(schema, name)
	e.metRoutine = e.metRoutine || r != nil && r.UserCode
	return r, err
}

func (e *env) Code(source string) (catalog.Effects, error) {
	effects, err := e.Schema.Code(source)
	e.metRoutine = e.metRoutine || effects.UserCode
	return effects, err
}

// Temporary can shape a plan, since a session with temporary objects shares its plans with no other.
func (e *env) Temporary() bool { return e.run.Temporary() }

func (e *env) Role() string {
	role, _ := e.run.Txn.Settings.Get("role")
	session, _ := e.run.Txn.Settings.Get("session_authorization")
	if role == "none" {
		role = ""
	}
	return cmp.Or(role, session, e.run.Txn.Login().Role)
}

func (e *env) Columns(query *plan.Template, writes bool) ([]catalog.Column, error) {
	stmt, err := e.run.statement(query, nil, nil)
	if err != nil {
		return nil, err
	}
	var described node.Description
	var exact node.Result
	err = e.run.stmt.view.Ask(harmless(func(c *node.Conn) error {
		if described, err = e.StandIn.Describe(c, stmt.SQL, stmt.ParamTypes); err != nil || writes || len(described.Row.Fields) == 0 {
			return err
		}
		stmt.SQL = exactTypesQuery(stmt.SQL, len(described.Row.Fields))
		exact, err = c.Run(stmt)
		return err
	}))
	if err != nil || described.Row == nil {
		return nil, withoutPosition(err)
	}
	columns := make([]catalog.Column, len(described.Row.Fields))
	for i, field := range described.Row.Fields {
		c := &columns[i]
		c.Name = e.run.Charset.Read(string(field.Name))
		oid, typmod := field.DataTypeOID, field.TypeModifier
		if len(exact.Rows) > 0 {
			row := exact.Rows[i]
			number, _ := strconv.ParseUint(string(row[0]), 10, 32)
			own := uint32(number)
			if err := e.StandIn.HomeType(&own); err != nil {
				return nil, err
			}
			if own != oid {
				oid, typmod = own, -1 // a domain, which descriptions resolve
			}
			if string(row[1]) != `"default"` {
				c.Collation = string(row[1])
			}
			c.Nondeterministic, c.Bytewise = string(row[2]) == "t", string(row[3]) == "t"
		}
		if c.Type, err = e.Type(oid, typmod); err != nil {
			return nil, err
		}
		if !c.Type.Collatable {
			c.Collation = ""
		}
	}
	return columns, nil
}

// Collations returns that of each of the width columns of a query that only reads, as SQL, or "" for the default.
func (r *Runner) Collations(query string, types []uint32, width int) ([]string, error) {
	view, err := r.View()
	if err != nil {
		return nil, err
	}
	var exact node.Result
	err = view.Ask(func(c *node.Conn) error {
		exact, err = c.Run(&node.Statement{SQL: r.Charset.Show(exactTypesQuery(query, width)), ParamTypes: types, Params: make([][]byte, len(types))})
		return err
	})
	collations := make([]string, width)
	for i := 0; err == nil && i < width; i++ {
		if name := r.Charset.Read(string(exact.Rows[i][1])); name != `"default"` {
			collations[i] = name
		}
	}
	return collations, withoutPosition(err)
}

// exactTypesQuery returns a row for each column of query: its type, its collation, whether that is
// nondeterministic, and whether the column is text that it orders by bytes. It does not run query.
func exactTypesQuery(query string, width int) string {
	names, facts := make([]string, width), make([]string, width)
	for i := range width {
		names[i] = plan.ColumnName(i)
		facts[i] = fmt.Sprintf("(%d, pg_catalog.pg_typeof(%[2]s)::pg_catalog.oid, pg_catalog.pg_collation_for(%[2]s::pg_catalog.text))", i, names[i])
	}
	return fmt.Sprintf("SELECT type, name, sherd.nondeterministic(name), "+
		"type OPERATOR(pg_catalog.=) ANY ('{%d,%d}') AND sherd.bytewise(name::pg_catalog.regcollation) "+
		"FROM (SELECT) one LEFT JOIN (SELECT * FROM (%s) q (%s) WHERE false OFFSET 0) q ON true, LATERAL (VALUES %s) facts (i, type, name) ORDER BY i",
		pgtype.TextOID, pgtype.VarcharOID, query, strings.Join(names, ", "), strings.Join(facts, ", "))
}

func (e *env) Estimate(query *plan.Template, n *catalog.Node) (float64, error) {
	stmt, err := e.run.statement(query, nil, nil)
	if err != nil {
		return 0, err
	}
	stmt.SQL = "EXPLAIN (FORMAT json) " + stmt.SQL
	var explained []struct {
		Plan struct {
			Rows  float64 `json:"Plan Rows"`
			Width float64 `json:"Plan Width"`
		}
	}
	if n.ID == catalog.HomeID {
		n = e.run.stmt.view.Describer()
	}
	err = e.run.Txn.Consult(n, harmless(func(c *node.Conn) error {
		result, err := c.Run(stmt)
		if err != nil {
			return withoutPosition(err)
		}
		return json.Unmarshal([]byte(e.run.Charset.Read(result.Value())), &explained)
	}))
	if err != nil {
		return 0, err
	}
	const rowOverhead = 16
	return explained[0].Plan.Rows * (explained[0].Plan.Width + rowOverhead), nil
}
