package ddl

import (
	"fmt"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/sql"
)

func nextval(sequence string) string { return "pg_catalog.nextval(" + sql.QuoteLiteral(sequence) + ")" }

// sequencesOf returns the sequences that expr names in calls of nextval, and takes the calls out.
func sequencesOf(expr *pg.Node) []string {
	var sequences []string
	sql.Walk(expr, func(n *pg.Node) bool {
		call := n.GetFuncCall()
		if _, name := splitName(call.GetFuncname()); name != "nextval" || len(call.Args) != 1 {
			return true
		}
		arg := uncast(call.Args[0])
		if name := arg.GetAConst().GetSval(); name != nil {
			sequences, n.Node = append(sequences, name.Sval), arg.Node
		}
		return true
	})
	return sequences
}

// numberOnWorkers runs tree, whose fills may draw on sequences. A worker numbers its rows of a distributed table
// from its own copies of those. So the workers take turns, and each goes on from where the one before has stopped.
func (s *statement) numberOnWorkers(table *object, tree *pg.Node, fills []*fill) error {
	if table.Placement != catalog.Distributed {
		return s.treeOnWorkers(tree)
	}
	var names []string
	var owners []*fill
	for _, f := range fills {
		if f.sequence != "" {
			owners = append(owners, f)
			continue
		}
		expr, err := parseExpression(f.value)
		if err != nil {
			return err
		}
		names = append(names, sequencesOf(expr)...)
		if effects, err := s.effectsOf(expr); err != nil {
			return err
		} else if effects.Has(catalog.UsesHome) {
			return s.alterIfEmpty(table, tree)
		}
	}
	if len(names)+len(owners) == 0 {
		return s.treeOnWorkers(tree)
	}
	if err := s.onWorkers("LOCK TABLE " + table.SQL()); err != nil {
		return err
	}
	filled, err := s.workersWithRows(table)
	if err != nil {
		return err
	}
	empty := slices.DeleteFunc(slices.Clone(s.view.Map.Workers()), func(n *catalog.Node) bool { return slices.Contains(filled, n) })
	if err := s.treeOn(empty, tree); err != nil || len(filled) == 0 {
		return err
	}
	sequences, err := s.holdSequences(names)
	for _, worker := range filled {
		if err == nil {
			err = s.numberOn(worker, table, tree, sequences, owners)
		}
	}
	return err
}

// alterIfEmpty runs tree, whose new column only the home node could fill.
func (s *statement) alterIfEmpty(table *object, tree *pg.Node) error {
	if err := s.treeOnWorkers(tree); err != nil {
		return err
	}
	filled, err := s.workersWithRows(table)
	if err == nil && len(filled) > 0 {
		return needsHomeError(table, "the new column's default")
	}
	return err
}

// numberOn runs tree on one worker, with the home node's state of the sequences and of those that owners create, and brings it back.
func (s *statement) numberOn(worker *catalog.Node, table *object, tree *pg.Node, sequences []string, owners []*fill) error {
	home := s.view.Map.Home()
	if err := s.handOver(sequences, home, worker); err != nil {
		return err
	}
	own := sql.Clone(tree)
	var after []string
	for _, f := range owners {
		sequences = append(slices.Clip(sequences), f.sequence)
		i := slices.IndexFunc(commands(tree), func(cmd *pg.AlterTableCmd) bool { return cmd.Def.GetColumnDef() == f.added })
		def := commands(own)[i].Def.GetColumnDef()
		next, err := s.ask("SELECT " + nextval(f.sequence))
		if err != nil {
			return err
		}
		var adoption []string
		if identity := constraint(def, pg.ConstrType_CONSTR_IDENTITY); identity != nil {
			err = restartAt(identity, next.Value())
		} else {
			adoption, err = s.spellOutSerial(worker, table, f, def, fmt.Sprint("sherd_serial_", i), next.Value())
		}
		if err != nil {
			return err
		}
		after = append(after, adoption...)
	}
	if err := s.treeOn([]*catalog.Node{worker}, own); err != nil {
		return err
	}
	if err := s.eachOn(worker, after...); err != nil {
		return err
	}
	return s.handOver(sequences, worker, home)
}

func restartAt(identity *pg.Constraint, next string) error {
	restart, err := parseStatement("ALTER SEQUENCE s RESTART " + next)
	others := slices.DeleteFunc(identity.Options, func(n *pg.Node) bool { return n.GetDefElem().Defname == "restart" })
	identity.Options = append(others, restart.GetAlterSeqStmt().GetOptions()...)
	return err
}

// spellOutSerial makes def, a serial column, which cannot be told where to start, draw on a sequence that it creates on worker.
// It returns the statements that then make that the column's own. Until then its name may belong to a column that is being dropped.
func (s *statement) spellOutSerial(worker *catalog.Node, table *object, f *fill, def *pg.ColumnDef, interimName, next string) ([]string, error) {
	found, err := s.ask(`SELECT relname, relowner::pg_catalog.regrole, CASE relpersistence WHEN 'u' THEN 'UNLOGGED' END
		FROM pg_catalog.pg_class WHERE oid = $1::pg_catalog.regclass`, f.sequence)
	if err != nil {
		return nil, err
	}
	row, interim := found.Rows[0], sql.QuoteName(table.Schema, interimName)
	value, err := parseExpression(nextval(interim) + "::" + f.typeName)
	if err != nil {
		return nil, err
	}
	def.TypeName = value.GetTypeCast().TypeName
	if constraint(def, pg.ConstrType_CONSTR_NOTNULL) == nil {
		def.Constraints = append(def.Constraints, pg.MakeNotNullConstraintNode(-1))
	}
	def.Constraints = append(def.Constraints, pg.MakeDefaultConstraintNode(value.GetTypeCast().Arg, -1))
	alter := "ALTER SEQUENCE " + interim
	adoption := []string{alter + " OWNED BY " + table.SQL() + "." + sql.QuoteIdent(f.column), alter + " RENAME TO " + sql.QuoteIdent(string(row[0]))}
	return adoption, s.eachOn(worker, fmt.Sprintf("CREATE %s SEQUENCE %s AS %s RESTART %s", row[2], interim, f.typeName, next), alter+" OWNER TO "+string(row[1]))
}

func (s *statement) eachOn(n *catalog.Node, texts ...string) error {
	for _, text := range texts {
		if err := s.onNodes([]*catalog.Node{n}, text); err != nil {
			return err
		}
	}
	return nil
}

// workersWithRows goes by size, which no policy hides. Dead rows count, unless the table has just been rewritten.
func (s *statement) workersWithRows(table *object) ([]*catalog.Node, error) {
	var filled []*catalog.Node
	for _, worker := range s.view.Map.Workers() {
		found, err := s.askNode(worker, node.Statement{SQL: `
			SELECT FROM (SELECT $1::pg_catalog.regclass UNION SELECT relid FROM pg_catalog.pg_partition_tree($1)) p (rel)
			WHERE pg_catalog.pg_relation_size(rel) > 0 LIMIT 1`}.With(table.SQL()))
		if err != nil {
			return nil, err
		}
		if len(found.Rows) > 0 {
			filled = append(filled, worker)
		}
	}
	return filled, nil
}

// holdSequences returns the sequences' names as SQL, and keeps other sessions from drawing on them until the transaction ends.
func (s *statement) holdSequences(names []string) ([]string, error) {
	found, err := s.ask(`SELECT seqrelid::pg_catalog.regclass, seqincrement FROM pg_catalog.pg_sequence
		WHERE seqrelid = ANY ($1::pg_catalog.regclass[])`, catalog.ArrayLiteral(names))
	for _, row := range found.Rows {
		if err == nil {
			_, err = s.ask("ALTER SEQUENCE " + string(row[0]) + " INCREMENT BY " + string(row[1]))
		}
	}
	return column(found), err
}

func (s *statement) handOver(sequences []string, from, to *catalog.Node) error {
	for _, sequence := range sequences {
		state, err := s.askNode(from, &node.Statement{SQL: "SELECT last_value, is_called FROM " + sequence})
		if err != nil {
			return err
		}
		set := node.Statement{SQL: "SELECT pg_catalog.setval($1, $2, $3)"}
		if _, err := s.askNode(to, set.With(sequence, string(state.Rows[0][0]), string(state.Rows[0][1]))); err != nil {
			return err
		}
	}
	return nil
}
