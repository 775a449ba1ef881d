package ddl

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/citus"
	"sherd/internal/pgerr"
)

// ownTriggerPrefix starts the name of each of Sherd's triggers.
const ownTriggerPrefix = "sherd_"

// refuse turns down a statement that cannot be right on a cluster.
func (s *statement) refuse() error {
	if err := s.refuseOwnObjects(); err != nil {
		return err
	}
	switch n := s.Tree.Node.(type) {
	case *pg.Node_CreateEventTrigStmt:
		return refuseLoginTrigger(n.CreateEventTrigStmt)
	case *pg.Node_CreatePublicationStmt, *pg.Node_AlterPublicationStmt, *pg.Node_CreateSubscriptionStmt, *pg.Node_AlterSubscriptionStmt:
		return pgerr.Unsupported("logical replication is not supported through the coordinator").
			WithDetail("It works on one server's rows, and no node has them all.").
			WithHint("To stream changes out, create a publication directly on each node.")
	case *pg.Node_LoadStmt:
		return pgerr.Unsupported("LOAD is not supported").
			WithDetail("A session does not keep to one back end.").
			WithHint("Name the library in session_preload_libraries, with ALTER ROLE or ALTER DATABASE.")
	case *pg.Node_CreateStmt:
		return s.refuseTemporaryChild(n.CreateStmt.InhRelations)
	case *pg.Node_CreateTrigStmt:
		return s.refuseTrigger(n.CreateTrigStmt)
	case *pg.Node_AlterDomainStmt:
		return s.refuseDomainCheck(n.AlterDomainStmt)
	case *pg.Node_DropOwnedStmt:
		return s.refuseServiceRole(n.DropOwnedStmt.Roles)
	case *pg.Node_ReassignOwnedStmt:
		return s.refuseServiceRole(n.ReassignOwnedStmt.Roles)
	}
	return nil
}

func ownObjectError(name string) error {
	return pgerr.Unsupported("cannot change %s, which belongs to Sherd", name).
		WithHint("Schema %s, and triggers whose names start with %s, change only through the management functions.", ownSchema, ownTriggerPrefix)
}

func (s *statement) refuseOwnObjects() error {
	for _, o := range s.subjects {
		if o.class == newClass && citus.InPublic(o.Schema, o.Name) {
			return ownObjectError(o.SQL())
		}
		// Who may use a management function or view is the administrator's choice.
		if o.own && (s.Tree.GetGrantStmt() == nil || o.Schema == ownSchema) {
			if o.Name == "" {
				return ownObjectError("schema " + ownSchema)
			}
			return ownObjectError(o.SQL())
		}
	}
	if s.Tree.GetAlterObjectSchemaStmt().GetNewschema() == ownSchema {
		return ownObjectError("schema " + ownSchema)
	}
	triggers := []string{s.Tree.GetCreateTrigStmt().GetTrigname()}
	if rename := s.Tree.GetRenameStmt(); rename.GetRenameType() == pg.ObjectType_OBJECT_TRIGGER {
		triggers = append(triggers, rename.Subname, rename.Newname)
	}
	if drop := s.Tree.GetDropStmt(); drop.GetRemoveType() == pg.ObjectType_OBJECT_TRIGGER {
		_, name := splitName(drop.Objects[0].GetList().GetItems())
		triggers = append(triggers, name)
	}
	for _, name := range triggers {
		if strings.HasPrefix(strings.TrimPrefix(name, "!"), ownTriggerPrefix) {
			return ownObjectError("trigger " + name)
		}
	}
	return nil
}

// refuseServiceRole keeps Sherd's schema with its owner.
func (s *statement) refuseServiceRole(roles []*pg.Node) error {
	for _, role := range roles {
		name, err := s.roleName(role.GetRoleSpec())
		if err != nil {
			return err
		}
		if name == s.client.DB.Cluster.Pools.Service().Role {
			return pgerr.Unsupported("cannot drop or reassign all that role %q owns, because it owns Sherd's catalog", name).
				WithHint("Drop or reassign its other objects by name.")
		}
	}
	return nil
}

// refuseTemporaryMentions stops a worker from taking the name of a temporary table
// to mean a permanent one.
func (s *statement) refuseTemporaryMentions() error {
	if i := slices.IndexFunc(s.mentions, (*object).temporary); i >= 0 {
		return pgerr.Unsupported("a permanent object cannot be defined from the temporary relation %q", s.mentions[i].Name).
			WithHint("Make both temporary or both permanent, or use CREATE TABLE AS.")
	}
	return nil
}

// refuseTemporaryChild keeps a table that only the home node has from under one that every node scans.
func (s *statement) refuseTemporaryChild(parents []*pg.Node) error {
	for _, name := range parents {
		if parent := s.mention(name.GetRangeVar()); parent.placed() && s.subjects[0].temporary() {
			return pgerr.Unsupported("a temporary table cannot be a child of the %s table %q", parent.Placement, parent.Name).
				WithHint("Use CREATE TEMP TABLE ... (LIKE ...).")
		}
	}
	return nil
}

func (s *statement) refuseTrigger(trigger *pg.CreateTrigStmt) error {
	table := s.subjects[0]
	if table.Placement != catalog.Distributed {
		return nil
	}
	return s.checkEvaluable(table, "the trigger's condition", trigger.WhenClause)
}

// refuseDomainCheck looks at a constraint that is about to be checked against every
// column of the domain.
func (s *statement) refuseDomainCheck(alter *pg.AlterDomainStmt) error {
	check := alter.Def.GetConstraint().GetRawExpr()
	if alter.Subtype == "V" {
		var err error
		check, err = s.storedExpression(`SELECT pg_catalog.pg_get_expr(conbin, 0) FROM pg_catalog.pg_constraint
			WHERE conrelid = 0 AND contypid = pg_catalog.to_regtype($1) AND conname = $2`, s.subjects[0].SQL(), alter.Name)
		if err != nil {
			return err
		}
	}
	if check == nil {
		return nil
	}
	users, err := s.ask(`
		WITH RECURSIVE users (type) AS (
			SELECT pg_catalog.to_regtype($1)::pg_catalog.oid
			UNION SELECT objid FROM users JOIN pg_catalog.pg_depend ON refclassid = 'pg_catalog.pg_type'::pg_catalog.regclass
			      AND refobjid = type AND classid = refclassid)
		SELECT objid::pg_catalog.regclass, placement FROM users JOIN pg_catalog.pg_depend ON refclassid = 'pg_catalog.pg_type'::pg_catalog.regclass
		AND refobjid = type AND classid = 'pg_catalog.pg_class'::pg_catalog.regclass, sherd.placement(objid) placement
		ORDER BY placement = 'local' LIMIT 1`, s.subjects[0].SQL())
	if err != nil || len(users.Rows) == 0 {
		return err
	}
	table := newObject(relationClass, "", users.Value())
	table.Placement = catalog.Placement(users.Rows[0][1])
	return s.checkEvaluable(table, "the constraint", check)
}
