package ddl

import (
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
)

// class says how an object's name is looked up.
type class string

const (
	relationClass class = "relation"
	typeClass     class = "type"
	routineClass  class = "routine"
	newClass      class = "new"   // the statement creates the object
	otherClass    class = "other" // not looked up: only the schema as written counts
	homeClass     class = "home"  // only the home node has objects of this kind
)

// object is something that a statement names. Once resolved, Schema is the one that
// the object is in or will be in. Of Relation, only the names, the OIDs and the
// placement are set; an index has those of its table but for its name and OID.
type object struct {
	catalog.Relation
	class class
	kind  string // pg_class.relkind; for a new object, that of a relation in its way
	key   string // the distribution column
	group string // the id of the co-location group
	own   bool   // part of Sherd

	written string // the schema as written
}

const temporarySchema = "pg_temp"

func (o *object) temporary() bool { return strings.HasPrefix(o.Schema, temporarySchema) }

func (o *object) homeOnly() bool { return o.temporary() || o.own || o.class == homeClass }

func (o *object) placed() bool { return o.Placement != catalog.Local }

func newObject(c class, schema, name string) *object {
	return &object{class: c, written: schema, Relation: catalog.Relation{Schema: schema, Name: name, Placement: catalog.Local}}
}

func fromRangeVar(c class, r *pg.RangeVar) *object {
	if r.Relpersistence == "t" {
		return newObject(c, temporarySchema, r.Relname)
	}
	return newObject(c, r.Schemaname, r.Relname)
}

func fromNames(c class, names []*pg.Node) *object {
	schema, name := splitName(names)
	return newObject(c, schema, name)
}

func splitName(names []*pg.Node) (schema, name string) {
	for _, part := range names {
		schema, name = name, part.GetString_().GetSval()
	}
	return schema, name
}

// fromNode reads the name of an object as DROP, GRANT, COMMENT and ALTER give it.
// A part of a table or of a domain stands for the whole.
func fromNode(kind pg.ObjectType, n *pg.Node) *object {
	names := n.GetList().GetItems()
	switch {
	case n.GetRangeVar() != nil:
		return fromRangeVar(relationClass, n.GetRangeVar())
	case n.GetTypeName() != nil:
		return fromNames(typeClass, n.GetTypeName().Names)
	case n.GetObjectWithArgs() != nil:
		return fromNames(routineClass, n.GetObjectWithArgs().Objname)
	}
	switch kind {
	case pg.ObjectType_OBJECT_COLUMN, pg.ObjectType_OBJECT_TRIGGER, pg.ObjectType_OBJECT_RULE,
		pg.ObjectType_OBJECT_POLICY, pg.ObjectType_OBJECT_TABCONSTRAINT:
		return fromNames(relationClass, names[:max(len(names)-1, 0)])
	case pg.ObjectType_OBJECT_TABLE, pg.ObjectType_OBJECT_VIEW, pg.ObjectType_OBJECT_MATVIEW,
		pg.ObjectType_OBJECT_INDEX, pg.ObjectType_OBJECT_SEQUENCE, pg.ObjectType_OBJECT_FOREIGN_TABLE:
		return fromNames(relationClass, names)
	case pg.ObjectType_OBJECT_TYPE, pg.ObjectType_OBJECT_DOMAIN, pg.ObjectType_OBJECT_DOMCONSTRAINT:
		if len(names) > 0 && names[0].GetTypeName() != nil {
			names = names[0].GetTypeName().Names
		}
		return fromNames(typeClass, names)
	case pg.ObjectType_OBJECT_SCHEMA:
		return newObject(otherClass, n.GetString_().GetSval(), "")
	case pg.ObjectType_OBJECT_LARGEOBJECT, pg.ObjectType_OBJECT_EVENT_TRIGGER,
		pg.ObjectType_OBJECT_PUBLICATION, pg.ObjectType_OBJECT_SUBSCRIPTION:
		return newObject(homeClass, "", "")
	case pg.ObjectType_OBJECT_OPCLASS, pg.ObjectType_OBJECT_OPFAMILY:
		return fromNames(otherClass, names[min(len(names), 1):]) // the access method is first
	}
	return fromNames(otherClass, names)
}

func fromNodes(kind pg.ObjectType, nodes []*pg.Node) []*object {
	objects := make([]*object, len(nodes))
	for i, n := range nodes {
		objects[i] = fromNode(kind, n)
	}
	return objects
}

// subjectsOf returns what a statement creates, changes or drops, in the order of
// the statement's own list if it has one.
func subjectsOf(tree *pg.Node) []*object {
	switch n := tree.Node.(type) {
	case *pg.Node_DropStmt:
		return fromNodes(n.DropStmt.RemoveType, n.DropStmt.Objects)
	case *pg.Node_GrantStmt:
		if n.GrantStmt.Targtype == pg.GrantTargetType_ACL_TARGET_ALL_IN_SCHEMA {
			return fromNodes(pg.ObjectType_OBJECT_SCHEMA, n.GrantStmt.Objects)
		}
		return fromNodes(n.GrantStmt.Objtype, n.GrantStmt.Objects)
	case *pg.Node_TruncateStmt:
		return fromNodes(pg.ObjectType_OBJECT_TABLE, n.TruncateStmt.Relations)
	case *pg.Node_CreateStatsStmt:
		return fromNodes(pg.ObjectType_OBJECT_TABLE, n.CreateStatsStmt.Relations)
	case *pg.Node_VacuumStmt:
		var objects []*object
		for _, r := range n.VacuumStmt.Rels {
			objects = append(objects, fromRangeVar(relationClass, r.GetVacuumRelation().Relation))
		}
		return objects
	}
	for _, find := range []func(*pg.Node) *object{createdBy, changedBy} {
		if o := find(tree); o != nil {
			return []*object{o}
		}
	}
	return nil
}

func createdBy(tree *pg.Node) *object {
	switch n := tree.Node.(type) {
	case *pg.Node_CreateStmt:
		return fromRangeVar(newClass, n.CreateStmt.Relation)
	case *pg.Node_CreateForeignTableStmt:
		return fromRangeVar(newClass, n.CreateForeignTableStmt.BaseStmt.Relation)
	case *pg.Node_CreateTableAsStmt:
		return fromRangeVar(newClass, n.CreateTableAsStmt.Into.Rel)
	case *pg.Node_SelectStmt:
		return fromRangeVar(newClass, selectInto(n.SelectStmt).IntoClause.Rel)
	case *pg.Node_ViewStmt:
		return fromRangeVar(newClass, n.ViewStmt.View)
	case *pg.Node_CreateSeqStmt:
		return fromRangeVar(newClass, n.CreateSeqStmt.Sequence)
	case *pg.Node_CompositeTypeStmt:
		return fromRangeVar(newClass, n.CompositeTypeStmt.Typevar)
	case *pg.Node_CreateEnumStmt:
		return fromNames(newClass, n.CreateEnumStmt.TypeName)
	case *pg.Node_CreateRangeStmt:
		return fromNames(newClass, n.CreateRangeStmt.TypeName)
	case *pg.Node_CreateDomainStmt:
		return fromNames(newClass, n.CreateDomainStmt.Domainname)
	case *pg.Node_DefineStmt:
		return fromNames(newClass, n.DefineStmt.Defnames)
	case *pg.Node_CreateFunctionStmt:
		return fromNames(newClass, n.CreateFunctionStmt.Funcname)
	case *pg.Node_CreateConversionStmt:
		return fromNames(newClass, n.CreateConversionStmt.ConversionName)
	case *pg.Node_CreateOpClassStmt:
		return fromNames(newClass, n.CreateOpClassStmt.Opclassname)
	case *pg.Node_CreateOpFamilyStmt:
		return fromNames(newClass, n.CreateOpFamilyStmt.Opfamilyname)
	}
	return nil
}

func changedBy(tree *pg.Node) *object {
	relation := func(r *pg.RangeVar) *object {
		if r == nil {
			return nil
		}
		return fromRangeVar(relationClass, r)
	}
	either := func(r *pg.RangeVar, kind pg.ObjectType, n *pg.Node) *object {
		if r == nil {
			return fromNode(kind, n)
		}
		return relation(r)
	}
	switch n := tree.Node.(type) {
	case *pg.Node_AlterTableStmt:
		return relation(n.AlterTableStmt.Relation)
	case *pg.Node_IndexStmt:
		return relation(n.IndexStmt.Relation)
	case *pg.Node_CreateTrigStmt:
		return relation(n.CreateTrigStmt.Relation)
	case *pg.Node_RuleStmt:
		return relation(n.RuleStmt.Relation)
	case *pg.Node_CreatePolicyStmt:
		return relation(n.CreatePolicyStmt.Table)
	case *pg.Node_AlterPolicyStmt:
		return relation(n.AlterPolicyStmt.Table)
	case *pg.Node_AlterSeqStmt:
		return relation(n.AlterSeqStmt.Sequence)
	case *pg.Node_RefreshMatViewStmt:
		return relation(n.RefreshMatViewStmt.Relation)
	case *pg.Node_ClusterStmt:
		return relation(n.ClusterStmt.Relation)
	case *pg.Node_ReindexStmt:
		if strings.HasPrefix(n.ReindexStmt.Name, temporarySchema) {
			return newObject(otherClass, n.ReindexStmt.Name, "")
		}
		return relation(n.ReindexStmt.Relation)
	case *pg.Node_AlterEnumStmt:
		return fromNames(typeClass, n.AlterEnumStmt.TypeName)
	case *pg.Node_AlterDomainStmt:
		return fromNames(typeClass, n.AlterDomainStmt.TypeName)
	case *pg.Node_AlterFunctionStmt:
		return fromNames(routineClass, n.AlterFunctionStmt.Func.Objname)
	case *pg.Node_CreateEventTrigStmt, *pg.Node_AlterEventTrigStmt, *pg.Node_DropSubscriptionStmt:
		return newObject(homeClass, "", "")
	case *pg.Node_CommentStmt:
		return fromNode(n.CommentStmt.Objtype, n.CommentStmt.Object)
	case *pg.Node_SecLabelStmt:
		return fromNode(n.SecLabelStmt.Objtype, n.SecLabelStmt.Object)
	case *pg.Node_AlterExtensionContentsStmt:
		return fromNode(n.AlterExtensionContentsStmt.Objtype, n.AlterExtensionContentsStmt.Object)
	case *pg.Node_RenameStmt:
		if n.RenameStmt.RenameType == pg.ObjectType_OBJECT_SCHEMA {
			return newObject(otherClass, n.RenameStmt.Subname, "")
		}
		return either(n.RenameStmt.Relation, n.RenameStmt.RenameType, n.RenameStmt.Object)
	case *pg.Node_AlterObjectSchemaStmt:
		return either(n.AlterObjectSchemaStmt.Relation, n.AlterObjectSchemaStmt.ObjectType, n.AlterObjectSchemaStmt.Object)
	case *pg.Node_AlterOwnerStmt:
		return either(n.AlterOwnerStmt.Relation, n.AlterOwnerStmt.ObjectType, n.AlterOwnerStmt.Object)
	case *pg.Node_AlterObjectDependsStmt:
		return either(n.AlterObjectDependsStmt.Relation, n.AlterObjectDependsStmt.ObjectType, n.AlterObjectDependsStmt.Object)
	}
	return nil
}
