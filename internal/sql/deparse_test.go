package sql

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"sherd/internal/pgerr"
)

// corpus returns statements that between them use most of the grammar of queries.
func corpus(t testing.TB) []string {
	data, err := os.ReadFile("testdata/statements.sql")
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(data)), "\n")
}

func mustParse(t testing.TB, text string) *pg.Node {
	t.Helper()
	statements, err := Parse(text)
	require.NoError(t, err, "%.200s", text)
	require.Len(t, statements, 1)
	return statements[0].Tree
}

func mustDeparse(t testing.TB, tree *pg.Node) string {
	t.Helper()
	text, err := Deparse(tree)
	if err != nil {
		t.Fatalf("%v: %s", err, pgerr.From(err).Detail)
	}
	return text
}

// parameterize replaces each constant expression by a parameter.
func parameterize(tree *pg.Node) {
	Walk(tree, func(n *pg.Node) bool {
		if n.GetAConst() != nil && n.GetAConst().Location >= 0 && !n.GetAConst().Isnull {
			n.Node = pg.MakeParamRefNode(50_000_000-n.GetAConst().Location, -1).Node
		}
		return true
	})
}

func TestDeparseCorpus(t *testing.T) {
	for _, text := range corpus(t) {
		t.Run(text[:min(len(text), 40)], func(t *testing.T) {
			tree := mustParse(t, text)
			before := proto.Clone(tree)
			mustDeparse(t, tree)
			require.True(t, proto.Equal(before, tree))

			// These have places where the grammar takes only a constant.
			for _, word := range []string{"CYCLE", "json_table", "SET TIME", "xmlroot"} {
				if strings.Contains(text, word) {
					return
				}
			}
			parameterize(tree)
			mustDeparse(t, tree)
		})
	}
}

func TestDeparseText(t *testing.T) {
	for _, text := range []string{
		`SELECT (a OR b) IN (c)`,
		`SELECT (NOT a) IS NULL`,
		`UPDATE t "set" SET a = f("B c" := 1)`,
		`SELECT a::pg_catalog.bpchar, a::char(1), '""'`,
		`CREATE VIEW v AS SELECT extract ('year' FROM a)`,
		`SELECT (($1)).a, $1[1]`,
		`SELECT FROM NULLIF((SELECT FROM NULLIF(a, b)), f(c)) n, LATERAL JSON_ARRAY(n) j`,
		`CREATE TABLE t (a int) USING columnar WITH (fillfactor=70)`,
	} {
		require.Equal(t, text, mustDeparse(t, mustParse(t, text)))
	}
}

func TestDeparseOtherSpellings(t *testing.T) {
	for _, text := range []string{
		`SELECT FROM t, LATERAL json_table(t.a, '$' COLUMNS (b int)) j`,
		`CREATE TABLE t (LIKE u INCLUDING ALL EXCLUDING INDEXES)`,
		`COPY (TABLE t) TO STDOUT CSV HEADER DELIMITER ';'`,
		`COPY (TABLE t) TO STDOUT (FORMAT csv, HEADER on)`,
		`COPY t FROM STDIN (FREEZE, HEADER 1)`,
	} {
		mustDeparse(t, mustParse(t, text))
	}
}

var expressionForms = strings.Split(`@ + @|@ - @|@ * @|@ ^ @|@ < @|@ = @|@ <> @|@ -> @|- @|+ @|~ @|@ OPERATOR(s.+) @|`+
	`@ AND @|@ OR @|NOT @|@ IS NULL|@ IS NOT NULL|@ IS TRUE|@ IS NOT UNKNOWN|@ IS DISTINCT FROM @|@ IS NOT DISTINCT FROM @|`+
	`@ IN (@, @)|@ NOT IN (@)|@ IN (SELECT @)|@ NOT IN (SELECT @)|@ = ANY (@)|@ < ALL (@)|@ > ALL (SELECT @)|@ LIKE ANY (@)|`+
	`@ LIKE @|@ NOT ILIKE @ ESCAPE @|@ SIMILAR TO @|@ NOT SIMILAR TO @ ESCAPE @|@ BETWEEN @ AND @|@ NOT BETWEEN SYMMETRIC @ AND @|`+
	`@::int|@::boolean|@::interval day|@::char|@::point|@::time|@ COLLATE "C"|@[@]|@[@:@]|@.f|@ AT TIME ZONE @|@ AT LOCAL|`+
	`f(@, x => @)|coalesce(@, @)|nullif(@, @)|least(@)|CASE @ WHEN @ THEN @ ELSE @ END|CASE WHEN @ THEN @ END|ARRAY[@]|ROW(@)|(@, @)|`+
	`(SELECT @)|EXISTS (SELECT @)|ARRAY(SELECT @)|(SELECT @ ORDER BY @ LIMIT @ OFFSET @)|(SELECT ORDER BY @ FETCH FIRST @ ROWS WITH TIES)|`+
	`(SELECT FROM a JOIN b ON @, f(@), CAST(@ AS int) WHERE @ GROUP BY @, ROLLUP (@))|grouping(@)|`+
	`extract(day FROM @)|substring(@ FROM @ FOR @)|position(@ IN @)|trim(@ FROM @)|overlay(@ PLACING @ FROM @ FOR @)|(@, @) OVERLAPS (@, @)|`+
	`sum(@) FILTER (WHERE @) OVER (ORDER BY @ ROWS BETWEEN @ PRECEDING AND @ FOLLOWING)|@ IS NORMALIZED|@ IS DOCUMENT|@ IS JSON|`+
	`xmlexists(@ PASSING @)|xmlelement(NAME a, @)|xmlserialize(CONTENT @ AS text)|json_object(@: @)|json_array(@)|json_value(@, @ DEFAULT @ ON ERROR)|`+
	`(SELECT FROM xmltable(xmlnamespaces(@ AS a), @ PASSING @ COLUMNS a int PATH @ DEFAULT @))`, "|")

func randomExpression(r *rand.Rand, depth int) string {
	if depth == 0 || r.IntN(5) == 0 {
		leaves := []string{"a", "t.b", "t.*", "1", "-1", "1.5", "-2147483648", "'t'", "NULL", "true", "$1", "current_date", "B'1'"}
		return leaves[r.IntN(len(leaves))]
	}
	parts := strings.Split(expressionForms[r.IntN(len(expressionForms))], "@")
	text := parts[0]
	for _, part := range parts[1:] {
		text += "(" + randomExpression(r, depth-1) + ")" + part
	}
	return text
}

func TestDeparseRandomExpressions(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 2000 {
		frame := []string{"SELECT @", "SELECT @", "CREATE TABLE t (a int DEFAULT (@) NOT NULL)", "INSERT INTO t VALUES (1) ON CONFLICT ((@)) DO NOTHING"}[i%4]
		tree := mustParse(t, strings.Replace(frame, "@", randomExpression(r, 2+i%3/2), 1))
		if i%4 == 1 {
			parameterize(tree)
		}
		mustDeparse(t, tree)
	}
}

func TestDeparseHandBuiltTrees(t *testing.T) {
	column := func(name string) *pg.Node { return pg.MakeColumnRefNode([]*pg.Node{pg.MakeStrNode(name)}, 0) }
	and := func(args ...*pg.Node) *pg.Node { return pg.MakeBoolExprNode(pg.BoolExprType_AND_EXPR, args, -1) }
	minus := func(arg *pg.Node) *pg.Node {
		return pg.MakeAExprNode(pg.A_Expr_Kind_AEXPR_OP, []*pg.Node{pg.MakeStrNode("-")}, nil, arg, 0)
	}
	query := &pg.SelectStmt{
		FromClause:  []*pg.Node{{Node: &pg.Node_RangeVar{RangeVar: &pg.RangeVar{Relname: "t", Inh: true}}}},
		WhereClause: and(and(column("a"), column("b")), and(and(column("c")), column("d"))),
		SortClause:  []*pg.Node{{Node: &pg.Node_SortBy{SortBy: &pg.SortBy{Node: column("a")}}}},
		LimitCount:  pg.MakeParamRefNode(50_000_000, 0),
	}
	for _, value := range []*pg.Node{
		minus(pg.MakeAConstIntNode(1, 0)),
		minus(pg.MakeAConstIntNode(-1, 0)),
		pg.MakeAConstIntNode(-2147483648, 0),
		{Node: &pg.Node_FuncCall{FuncCall: &pg.FuncCall{Funcname: []*pg.Node{pg.MakeStrNode("f")}, Over: &pg.WindowDef{}}}},
		{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: column("a"), TypeName: &pg.TypeName{Names: []*pg.Node{pg.MakeStrNode("text")}}}}},
	} {
		query.TargetList = append(query.TargetList, pg.MakeResTargetNodeWithVal(value, 0))
	}
	tree := &pg.Node{Node: &pg.Node_SelectStmt{SelectStmt: query}}
	before := proto.Clone(tree)
	require.Equal(t, "SELECT -1, 1, -2147483648, f() OVER (), a::text FROM t WHERE a AND b AND c AND d ORDER BY a LIMIT $50000000", mustDeparse(t, tree))
	require.True(t, proto.Equal(before, tree))

	for range 10_000 {
		query.WhereClause = minus(query.WhereClause.GetBoolExpr().GetArgs()[0])
		query.WhereClause = and(query.WhereClause, column("a"))
	}
	_, err := Deparse(tree)
	require.True(t, pgerr.Is(err, pgerrcode.StatementTooComplex), "%v", err)
}

func TestDeparseRefusesAChangeOfMeaning(t *testing.T) {
	// No text gives a list of one scalar subquery: it would be read as IN (SELECT ..).
	tree := mustParse(t, "SELECT WHERE a IN ((SELECT 1), 2)")
	list := tree.GetSelectStmt().WhereClause.GetAExpr().Rexpr.GetList()
	list.Items = list.Items[:1]
	for _, tree := range []*pg.Node{tree, nil, {}} {
		_, err := Deparse(tree)
		require.True(t, pgerr.Is(err, pgerrcode.FeatureNotSupported), "%v", err)
	}
}

const pointQuery = "SELECT abalance FROM pgbench_accounts WHERE aid = 12345;"

func BenchmarkDeparse(b *testing.B) {
	tree := mustParse(b, pointQuery)
	for b.Loop() {
		mustDeparse(b, tree)
	}
}
