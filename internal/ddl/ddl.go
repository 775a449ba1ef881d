// Package ddl runs utility statements: on the home node first, and then as written
// on every other node, in one distributed transaction.
package ddl

import (
	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

// Request is one statement to run.
type Request struct {
	Text string
	Tree *pg.Node
	// InBlock says that an explicit or multi-statement transaction is under way.
	InBlock bool
	// Execute runs one SELECT, INSERT, UPDATE or DELETE through the planner, in the
	// same transaction, and drops its rows.
	Execute func(sql string) (tag string, err error)
}

// Run runs a statement that Handles takes, and returns its command tag. The caller
// then commits or rolls back.
func Run(c *cluster.Client, r Request) (tag string, err error) {
	name := standaloneName(r.Tree)
	if name != "" && r.InBlock {
		return "", pgerr.New(pgerrcode.ActiveSQLTransaction, "%s cannot run inside a transaction block", name)
	}
	view, err := c.View()
	if err != nil {
		return "", err
	}
	if name == "" {
		c.Txn.Begin()
	}
	results, err := c.Txn.Everywhere(view.Map.Nodes[:1], txn.Write, &node.Statement{SQL: r.Text})
	if err == nil {
		_, err = c.Txn.Everywhere(view.Map.Workers(), txn.Write, &node.Statement{SQL: r.Text, Mute: true})
	}
	if err != nil {
		return "", err
	}
	if name == "" {
		c.CatalogChanged()
	}
	return results[0].Tag, nil
}
