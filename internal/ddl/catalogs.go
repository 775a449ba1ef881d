package ddl

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// WrittenBy returns the table that n writes, or nil if n is no write.
func WrittenBy(n *pg.Node) *pg.RangeVar {
	return cmp.Or(n.GetInsertStmt().GetRelation(), n.GetUpdateStmt().GetRelation(), n.GetDeleteStmt().GetRelation(), n.GetMergeStmt().GetRelation())
}

// editCatalog runs a write to a system catalog on every node, such as Rails sends to check
// foreign keys again. Each node has its own OIDs, so the statement must find its rows by name.
func (s *statement) editCatalog() error {
	if err := s.refuseCatalogEdit(); err != nil && len(s.view.Map.Nodes) > 1 {
		return err
	}
	return s.change(s.Text, func() error {
		results, err := s.client.Txn.Everywhere(s.view.Map.Workers(), txn.Write, &node.Statement{SQL: s.Text, Mute: true})
		if err == nil && slices.ContainsFunc(results, func(r node.Result) bool { return r.Tag != s.tag }) {
			return catalogEditError("finds other rows on a worker than on the home node")
		}
		return err
	})
}

func catalogEditError(reason string) error {
	return pgerr.Unsupported("this write to a system catalog %s", reason).
		WithDetail("It runs on every node, and each has its own OIDs.").
		WithHint("Use DDL, or a statement that reads only catalogs and names objects as in 'orders'::regclass.")
}

func (s *statement) refuseCatalogEdit() error {
	if slices.ContainsFunc(s.mentions, func(o *object) bool { return !catalog.Builtin(o.OID) }) {
		return catalogEditError("uses other tables")
	}
	var err error
	sql.Walk(s.Tree, func(n *pg.Node) bool {
		if holdsOID(n.GetAConst()) {
			err = catalogEditError("has a number that may be an OID")
		}
		return err == nil
	})
	return err
}

var (
	number     = regexp.MustCompile(`\d+`)
	numberList = regexp.MustCompile(`^[\d\s{},]+$`)
)

func holdsOID(c *pg.A_Const) bool {
	text := cmp.Or(c.GetSval().GetSval(), c.GetFval().GetFval(), strconv.Itoa(int(c.GetIval().GetIval())))
	return numberList.MatchString(text) && slices.ContainsFunc(number.FindAllString(text, -1), func(digits string) bool {
		return !catalog.Builtin(parseOID([]byte(digits)))
	})
}
