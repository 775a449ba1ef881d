package catalog

import (
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// Meaning is what a relation's name stands for. It is zero if that is nothing.
type Meaning struct {
	OID uint32
	// Definition is a digest of what a plan may have copied: the schema, a view's query, and a columnar table's name.
	Definition string
	// Layout is equal for two tables only if a plan for one is right for the other.
	Layout string
	// Columns lists their names and types in order, so that it stays a prefix if columns are only added.
	Columns string
}

// Serves reports whether a plan that was made for planned is right for m.
func (m Meaning) Serves(planned Meaning) bool {
	return m.Definition == planned.Definition && (m.OID == planned.OID || m.Layout == planned.Layout)
}

// lookup is a name, with the array of the schemas in which it is looked for.
type lookup struct{ schemas, name string }

// FindMeaning returns what a name means in the first of schemas that has it.
func FindMeaning(home Querier, schemas []string, name string) (Meaning, error) {
	return lookup{ArrayLiteral(schemas), name}.find(home)
}

func (l lookup) find(home Querier) (m Meaning, err error) {
	err = queryJSON(home, &m, "sherd.find_meaning("+utf8Param(1)+"::pg_catalog.name[], "+utf8Param(2)+")", hexText(l.schemas), hexText(l.name))
	return m, err
}

// CheckNames fails if the name by which one of relations was found has come to mean something that its plans are not right for.
// With exact, no other relation will do. m must be the current map. It asks the home node once for each name, by way of service.
//
// A name that now means nothing passes: a statement that came too late for it has failed by itself.
func (m *Map) CheckNames(service func(func(*node.Conn) error) error, exact bool, relations ...*Relation) error {
	return m.checkMeanings(service, relations, func(r *Relation, now Meaning) bool {
		return now.Serves(r.meaning) && (!exact || now.OID == r.OID)
	})
}

// CheckColumns is CheckNames for the relations' columns. Unless exact is set, they may have gained some.
func (m *Map) CheckColumns(service func(func(*node.Conn) error) error, exact bool, relations ...*Relation) error {
	return m.checkMeanings(service, relations, func(r *Relation, now Meaning) bool {
		added, kept := strings.CutPrefix(now.Columns, r.meaning.Columns)
		return kept && (!exact || added == "")
	})
}

func (m *Map) checkMeanings(service func(func(*node.Conn) error) error, relations []*Relation, fits func(*Relation, Meaning) bool) error {
	for _, r := range relations {
		if r.foundBy.name == "" || Builtin(r.OID) || strings.HasPrefix(r.Schema, "pg_temp") {
			continue
		}
		now, err := m.meanings.get(r.foundBy, func() (now Meaning, err error) {
			err = service(func(c *node.Conn) (err error) {
				now, err = r.foundBy.find(c)
				return err
			})
			return now, err
		})
		if err != nil {
			return err
		}
		if now.OID != 0 && !fits(r, now) {
			return Replaced("relation " + strconv.Quote(r.foundBy.name))
		}
	}
	return nil
}

const replacedConstraint = "sherd_replaced"

// Replaced returns the error of a statement that was planned before a name changed its meaning.
func Replaced(what string) error {
	e := pgerr.New(pgerrcode.SerializationFailure, "%s was replaced by a concurrent transaction", what).WithHint("Run the transaction again.")
	e.ConstraintName = replacedConstraint
	return e
}

// IsReplaced reports whether err is such an error.
func IsReplaced(err error) bool {
	return err != nil && pgerr.From(err).ConstraintName == replacedConstraint
}
