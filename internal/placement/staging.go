package placement

import (
	"crypto/rand"
	"errors"
	"strconv"
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/columnar"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

var (
	openStaging = node.Prepared("SELECT sherd.open_staging($1, $2, $3, $4)")
	dropStaging = node.Prepared("SELECT sherd.drop_staging($1, $2)")
)

// Staging names a table in the schema sherd that stands in for a user's, and takes the rows of one statement.
type Staging string

// NewStaging returns a name that is not in use.
func NewStaging() Staging { return Staging("staging_" + strings.ToLower(rand.Text())) }

// SQL returns its qualified name.
func (s Staging) SQL() string { return "sherd." + string(s) }

// Open creates it on nodes, like the table with this name.
func (s Staging) Open(c *cluster.Client, nodes []*catalog.Node, table string, logged bool) error {
	_, err := cluster.Call(c, nodes, txn.Write, openStaging, table, string(s), strconv.FormatBool(logged))
	return err
}

// Drop drops it on nodes.
func (s Staging) Drop(c *cluster.Client, nodes []*catalog.Node) error {
	_, err := cluster.Call(c, nodes, txn.Write, dropStaging, string(s))
	return err
}

// Pack turns its rows on nodes into chunks of a columnar table, and drops it.
func (s Staging) Pack(c *cluster.Client, nodes []*catalog.Node, table *catalog.Relation) error {
	if err := columnar.PackStaged(c, table, nodes, s.SQL()); err != nil {
		return err
	}
	return s.Drop(c, nodes)
}

// Blame makes an error about the staging table one about the table that it stands in for.
func (s Staging) Blame(err error, table *catalog.Relation) error {
	if e, ok := errors.AsType[*pgerr.Error](err); ok {
		rename := strings.NewReplacer(string(s), table.Name).Replace
		if e.Message, e.Where = rename(e.Message), rename(e.Where); e.TableName == string(s) {
			e.SchemaName, e.TableName = table.Schema, table.Name
		}
	}
	return err
}
