package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// An errand is a command that a function on the home node wants run on some node. The
// function asks for it with an error. The coordinator undoes the statement, runs the
// errand as the client, and runs the statement again with the answers so far in a setting.

const (
	errandCode      = "SH002"
	errandSavepoint = "sherd_errand"
)

var (
	asksForErrands = regexp.MustCompile(`^(run_command_on_\w+|citus_check_\w+|citus_(dist_)?stat_\w+|sherd_nodes|check_cluster|citus_lock(s|_waits)|citus_remote_connection_stats|citus_create_restore_point|citus_columnar_(stripe|chunk|chunk_group)|pg_(cancel|terminate)_backend)$`)
	// harmless matches the errands that anyone may ask for. The node applies the client's own rights.
	harmless   = regexp.MustCompile(`^SELECT (sherd\.(backends|vitals|locks|lock_waits|list_chunks)\(\)|pg_catalog\.pg_(cancel|terminate)_backend\([\d, ]+\)|true)$`)
	setAnswers = node.Prepared("SELECT pg_catalog.set_config('sherd.answers', $1, true), pg_catalog.set_config('sherd.answered', '0', true)")
)

// errand is one that a function has asked for. Node is the id of a node, restorePointErrand or coordinatorsErrand.
type errand struct {
	Node    int32
	Command string
}

// restorePointErrand, in place of a node, asks for a restore point. The command is its name.
const restorePointErrand = -1

type answer struct {
	Success bool
	Result  string
}

// WithErrands calls run, which runs a statement, as often as that asks for errands.
// Only the last call counts.
func WithErrands(c *cluster.Client, run func() error) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	set := func(text string) error {
		_, err := c.Txn.Everywhere(view.Map.Nodes[:1], txn.Read, setAnswers.With(text))
		return err
	}
	for answers := [][]answer{}; ; {
		text, _ := json.Marshal(answers) // it holds only strings and Booleans
		if err := c.Txn.Savepoint(errandSavepoint); err != nil {
			return err
		}
		if err = set(string(text)); err == nil {
			err = run()
		}
		if err == nil {
			if err := set(""); err != nil {
				return err
			}
			return c.Txn.Release(errandSavepoint)
		}
		var errands []errand
		if !pgerr.Is(err, errandCode) || json.Unmarshal([]byte(pgerr.From(err).Detail), &errands) != nil {
			return err
		}
		c.Txn.Quiesce()
		if err := c.Txn.RollbackTo(errandSavepoint); err != nil {
			return err
		}
		if err := c.Txn.Release(errandSavepoint); err != nil {
			return err
		}
		more, err := runErrands(c, view, errands)
		if err != nil {
			return err
		}
		answers = append(answers, more)
	}
}

// NeedsErrands reports whether a statement that reads these relations and calls these functions may ask for any.
func NeedsErrands(relations []*catalog.Relation, functions ...string) bool {
	return slices.ContainsFunc(namesOf(relations, functions), asksForErrands.MatchString)
}

func runErrands(c *cluster.Client, view cluster.View, errands []errand) ([]answer, error) {
	if slices.ContainsFunc(errands, func(e errand) bool {
		return e.Node == restorePointErrand || e.Node != coordinatorsErrand && !harmless.MatchString(e.Command)
	}) {
		if _, err := view.Home.Query("SELECT sherd.check_admin()"); err != nil {
			return nil, cluster.Redact(err)
		}
	}
	answers := make([]answer, len(errands))
	for i, e := range errands {
		if e.Node == coordinatorsErrand {
			var err error
			if answers[i], err = askCoordinators(c, view, e.Command); err != nil {
				return nil, err
			}
			continue
		}
		if e.Node == restorePointErrand {
			point, err := c.DB.Cluster.MarkPoint(context.Background(), e.Command)
			if err != nil {
				return nil, err
			}
			answers[i] = answer{c.DB.Cluster.Archive != nil, point.Marks[0].LSN}
			continue
		}
		n := view.Map.Node(e.Node)
		if n == nil {
			return nil, catalog.Stale("pg_dist_node")
		}
		result, err := e.run(c, n)
		if err != nil {
			failure := pgerr.From(err)
			if failure.Code == pgerrcode.QueryCanceled || c.Txn.Holds(n.ID) && (failure.Fatal() || unreachable(err)) {
				return nil, err
			}
			answers[i].Result = "ERROR:  " + failure.Message
			continue
		}
		answers[i] = answerOf(result)
		// Plans come from the home node's catalogs.
		if n.ID == catalog.HomeID && !strings.HasPrefix(result.Tag, "SELECT") {
			c.CatalogChanged()
		}
	}
	return answers, nil
}

// run is part of the transaction on a node that has joined it, where it could otherwise
// wait for the transaction's own locks for ever. On any other it commits by itself.
func (e errand) run(c *cluster.Client, n *catalog.Node) (result node.Result, err error) {
	parts, err := sql.Parse(e.Command)
	if err != nil {
		return result, err
	}
	if slices.ContainsFunc(parts, func(p sql.Statement) bool { return p.Tree.GetTransactionStmt() != nil || p.Tree.GetCopyStmt() != nil }) {
		return result, pgerr.Unsupported("the command cannot be COPY, or control a transaction")
	}
	use := func(conn *node.Conn) (err error) {
		if !harmless.MatchString(e.Command) {
			conn.Spend() // it may leave state in the back end
		}
		if err := conn.ApplyNow(c.Txn.Settings); err != nil {
			return err
		}
		for _, part := range parts {
			conn.Send(&node.Statement{SQL: e.Command[part.Start:part.End]})
		}
		if err = conn.Sync(); err == nil {
			result, err = conn.Collect()
		}
		return err
	}
	if !c.Txn.Holds(n.ID) {
		return result, c.Txn.Consult(n, use)
	}
	if err := c.Txn.Savepoint(errandSavepoint); err != nil {
		return result, err
	}
	conn, failure := c.Txn.Conn(n, txn.Access(!harmless.MatchString(e.Command)))
	if failure == nil {
		failure = use(conn)
		conn.Assume(nil)
	}
	if failure != nil {
		err = c.Txn.RollbackTo(errandSavepoint)
	}
	if err == nil {
		err = c.Txn.Release(errandSavepoint)
	}
	return result, cmp.Or(err, failure)
}

func answerOf(result node.Result) answer {
	switch {
	case len(result.Rows) > 1:
		return answer{false, "expected a single row in query result"}
	case len(result.Rows) == 1 && len(result.Rows[0]) != 1:
		return answer{false, "expected a single column in query result"}
	case len(result.Rows) == 1, strings.HasPrefix(result.Tag, "SELECT"):
		return answer{true, result.Value()}
	}
	return answer{true, result.Tag}
}
