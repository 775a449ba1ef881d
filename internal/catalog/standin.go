package catalog

import (
	"encoding/json"

	"github.com/jackc/pgerrcode"

	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// Directory lists one node's OIDs for the user's objects, by name.
type Directory struct {
	Types, Relations map[string]uint32
	// Placed holds the group and the key of each table that is not local. Only the home node knows them.
	Placed map[uint32]json.RawMessage
	// Deferrable says that some constraint of the user's is.
	Deferrable bool
}

// LoadDirectory reads the directory of the node that q asks.
func LoadDirectory(q Querier) (*Directory, error) {
	d := &Directory{}
	return d, queryJSON(q, d, "SELECT sherd.describe_directory()")
}

// StandIn is a worker that describes the schema in place of the home node. Its answers
// are put into the home node's OIDs. A nil StandIn is the home node itself.
//
// What it says holds for statements on distributed tables and for reads of reference
// tables. Its copies of other tables lack what only the home node runs.
type StandIn struct {
	Node *Node

	types, relations oids // its own to the home node's
	ownTypes         oids
	placed           string // for the setting sherd.placed, in hexadecimal
}

// NewStandIn pairs the directory of a worker with that of the home node.
func NewStandIn(worker *Node, own, home *Directory) (*StandIn, error) {
	s := &StandIn{
		Node: worker, types: pair(own.Types, home.Types), relations: pair(own.Relations, home.Relations), ownTypes: pair(home.Types, own.Types),
	}
	placed := map[uint32]json.RawMessage{}
	for oid, homeOID := range s.relations {
		if place, ok := home.Placed[homeOID]; ok {
			placed[oid] = place
		}
	}
	text, err := json.Marshal(placed)
	s.placed = hexText(string(text))
	return s, err
}

// oids leads from one node's OIDs to another's.
type oids map[uint32]uint32

func pair(from, to map[string]uint32) oids {
	paired := oids{}
	for name, oid := range from {
		if other, ok := to[name]; ok {
			paired[oid] = other
		}
	}
	return paired
}

func (m oids) translate(list ...*uint32) error {
	for _, oid := range list {
		if other, ok := m[*oid]; ok {
			*oid = other
		} else if !Builtin(*oid) {
			return pgerr.New(pgerrcode.UndefinedObject, "the object with OID %d is not on every node", *oid)
		}
	}
	return nil
}

// HomeType turns the OID of a type that s has named into the home node's.
func (s *StandIn) HomeType(oid *uint32) error {
	if s == nil {
		return nil
	}
	return s.types.translate(oid)
}

// OwnType is the reverse of HomeType.
func (s *StandIn) OwnType(oid *uint32) error {
	if s == nil {
		return nil
	}
	return s.ownTypes.translate(oid)
}

// Prepare queues on c, a connection to s, what the describing functions need there.
func (s *StandIn) Prepare(c *node.Conn) {
	if s != nil {
		c.Queue(node.Statement{SQL: "SELECT pg_catalog.set_config('sherd.placed', " + utf8Param(1) + ", true) IS NULL"}.With(s.placed))
	}
}

// Describe is Describe on c, a connection to s, with the home node's OIDs.
func (s *StandIn) Describe(c *node.Conn, sql string, paramTypes []uint32) (node.Description, error) {
	if s == nil {
		return c.Describe(sql, paramTypes)
	}
	own := append([]uint32{}, paramTypes...)
	for i := range own {
		if err := s.OwnType(&own[i]); err != nil {
			return node.Description{}, err
		}
	}
	d, err := c.Describe(sql, own)
	if err != nil {
		return d, err
	}
	var types []*uint32
	for i := range d.ParamTypes {
		types = append(types, &d.ParamTypes[i])
	}
	for i := 0; d.Row != nil && i < len(d.Row.Fields); i++ {
		// A column's number can differ between nodes, so no column is traced to its table.
		field := &d.Row.Fields[i]
		field.TableOID, field.TableAttributeNumber, types = 0, 0, append(types, &field.DataTypeOID)
	}
	return d, s.types.translate(types...)
}

func (s *StandIn) adoptType(t *Type) error {
	if s == nil {
		return nil
	}
	return s.types.translate(&t.OID, &t.Base)
}

func (s *StandIn) adoptRelation(r *Relation, m *Map) error {
	if s == nil {
		return nil
	}
	for i := range r.Columns {
		if err := s.adoptType(&r.Columns[i].Type); err != nil {
			return err
		}
	}
	oids := []*uint32{&r.OID, &r.Root}
	for i, k := range r.ReferredBy {
		oids = append(oids, &r.ReferredBy[i].Child)
		for j := range k.Reached {
			oids = append(oids, &k.Reached[j])
		}
	}
	err := s.relations.translate(oids...)
	r.Era = max(m.eras[r.OID], 1)
	return err
}
