package ddl

import (
	"fmt"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// Only the home node has the user's event triggers, so each fires once. What they do must be right there.

var eventTriggers = node.Prepared(`
	SELECT evtname, evtfoid::pg_catalog.regproc FROM pg_catalog.pg_event_trigger e
	WHERE evtenabled <> 'D' AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE (classid, objid, deptype) = (e.tableoid, e.oid, 'e'))`)

// checkEventTriggers refuses a statement that may fire, or that has made, an event trigger which needs other nodes.
func (s *statement) checkEventTriggers() error {
	view, err := s.client.View()
	if err != nil {
		return err
	}
	found, err := s.askNode(view.Map.Home(), eventTriggers.With())
	if err != nil {
		return err
	}
	for _, row := range found.Rows {
		effects, err := view.Code(string(row[1]) + "()")
		if err != nil {
			return err
		}
		if err := refuseEffects(fmt.Sprintf("event trigger %q", row[0]), effects); err != nil {
			return pgerr.From(err).WithHint("An event trigger can raise errors, notify and use local tables. Drop or disable one that does more.")
		}
	}
	return nil
}

func mayFireEvents(tree *pg.Node) bool {
	switch n := tree.Node.(type) {
	case *pg.Node_DropStmt:
		return n.DropStmt.RemoveType != pg.ObjectType_OBJECT_EVENT_TRIGGER
	case *pg.Node_CreateEventTrigStmt, *pg.Node_AlterEventTrigStmt, *pg.Node_TruncateStmt, *pg.Node_CreateRoleStmt, *pg.Node_AlterRoleStmt:
		return false
	}
	return !isMaintenance(tree) || tree.GetReindexStmt() != nil
}

// definesEventCode reports whether a statement can change what event triggers do.
func definesEventCode(tree *pg.Node) bool {
	return tree.GetCreateEventTrigStmt() != nil || tree.GetAlterEventTrigStmt() != nil || tree.GetCreateFunctionStmt() != nil
}

func refuseLoginTrigger(trigger *pg.CreateEventTrigStmt) error {
	if trigger.Eventname != "login" {
		return nil
	}
	return pgerr.Unsupported("event triggers on login are not supported").
		WithDetail("A session does not keep to one back end.").
		WithHint("Have the application do that work when it connects.")
}
