package ddl

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// nodeSettings say where a server is, or what it follows: one value cannot suit every node.
var nodeSettings = []string{
	"port", "listen_addresses", "cluster_name", "data_directory", "hba_file", "ident_file", "external_pid_file",
	"primary_conninfo", "primary_slot_name", "synchronous_standby_names", "synchronized_standby_slots",
}

// alterSystem reloads every node at once: pg_reload_conf() reaches only the home node,
// and nodes that differ in a setting can give different answers.
func (s *statement) alterSystem(set *pg.VariableSetStmt) error {
	if err := s.client.DB.Cluster.NeedSuperuser("run ALTER SYSTEM"); err != nil {
		return err
	}
	if slices.Contains(nodeSettings, strings.ToLower(set.Name)) {
		return pgerr.Unsupported("cannot give %s one value on every node", set.Name).WithHint("Set it directly on each node.")
	}
	if err := s.onHome(s.Text); err != nil {
		return err
	}
	if err := s.onNodes(s.view.Map.Workers(), s.Text); err != nil {
		return pgerr.From(err).WithHint("Some nodes have the new value. Run the statement again.")
	}
	defer s.client.DB.Cluster.Retire()
	for _, n := range s.view.Map.Nodes {
		// The file that it writes is not replicated.
		for _, standby := range n.Pool.Standbys() {
			for _, text := range []string{s.Text, "SELECT pg_reload_conf()"} {
				if err := s.asService(&catalog.Node{ID: n.ID, Pool: standby}, text); err != nil {
					return err
				}
			}
		}
		if err := s.asService(n, "SELECT pg_reload_conf()"); err != nil {
			return err
		}
	}
	return nil
}

func (s *statement) createTablespace(create *pg.CreateTableSpaceStmt) error {
	return s.createInTurn(s.view.Map.Nodes, "DROP TABLESPACE "+sql.QuoteIdent(create.Tablespacename))
}

// createInTurn runs a statement that cannot be rolled back on one node after another.
// If one fails, those before it run undo.
func (s *statement) createInTurn(nodes []*catalog.Node, undo string) error {
	for i, n := range nodes {
		if err := s.onNodes(nodes[i:i+1], s.Text); err != nil {
			s.undo(nodes[:i], undo)
			if n.ID != catalog.HomeID {
				return pgerr.From(err).WithDetail("The statement failed on node %s.", n.Pool.Address())
			}
			return err
		}
	}
	return nil
}

// undo runs as the service role, since the session's statement may have been cancelled.
func (s *statement) undo(nodes []*catalog.Node, text string) {
	for _, n := range nodes {
		if err := s.asService(n, text); err != nil {
			s.client.DB.Cluster.Log.Warn("cannot undo a failed statement", "node", n.Pool.Address(), "undo", text, "error", err)
		}
	}
}

func (s *statement) asService(n *catalog.Node, text string) error {
	return n.Pool.Service(s.client.DB.Name, func(c *node.Conn) error { return c.Script(text) })
}
