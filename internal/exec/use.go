package exec

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/plan"
	"sherd/internal/sql"
	"sherd/internal/stats"
	"sherd/internal/wire"
)

// noteUse leaves in the Runner what the statistics count of a run. first is its first node, if it has one.
func (x *run) noteUse(first *catalog.Node) {
	use, v := &x.Use, x.variant
	if use.Statement, use.Group = nil, 0; v == nil || x.plan == nil {
		return
	}
	if use.Statement = v.counts.Load(); !use.Statement.Counted() {
		use.Statement = x.DB.Cluster.Stats.Statements.Find(x.DB.Name, x.RoleOID, x.stmt.key, stats.TierOf(x.plan.Tier.String()), func() (string, string) {
			return sql.Mask(x.stmt.Text, stats.MaxText), hint(x.plan)
		})
		v.counts.Store(use.Statement)
	}
	if x.plan.Tier != plan.Routed || first == nil {
		return
	}
	var key *plan.Value
	t := x.plan.Main
	group := t.Target.Group
	if len(t.Rows) > 0 {
		key = &t.Rows[0].Key
	} else if len(t.Target.Keys) > 0 {
		group, key = t.Target.Keys[0].Group, &t.Target.Keys[0].Value
	}
	known := group != nil && group.Keyless
	if use.Tenant = use.Tenant[:0]; !known && group != nil && key != nil && !key.Array && !x.isRun(*key) {
		value, format := x.value(*key)
		use.Tenant, known = appendTenant(use.Tenant, value, format, &key.Type)
	}
	if known {
		use.Group, use.Node, use.Writes = group.ID, first.ID, x.plan.Writes
	}
}

// NoteUse is Runner.Run's for a step.
func (s *Step) NoteUse() { s.run.noteUse(s.share.node) }

// appendTenant appends the text of a key, if it knows it.
func appendTenant(dst, value []byte, format int16, t *catalog.Type) (_ []byte, known bool) {
	whole := t.Base == pgtype.Int8OID || t.Base == pgtype.Int4OID || t.Base == pgtype.Int2OID
	switch {
	case value == nil:
	case format == wire.Text && whole:
		n, err := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
		return strconv.AppendInt(dst, n, 10), err == nil
	case format == wire.Text || t.Collatable || t.Enum:
		return append(dst, value[:min(len(value), 256)]...), true
	case t.Base == pgtype.UUIDOID && len(value) == len(uuid.UUID{}):
		return append(dst, uuid.UUID(value).String()...), true
	case whole && len(value) > 0:
		return strconv.AppendInt(dst, integer(value), 10), true
	}
	return dst, false
}

// hint says why a plan needs several nodes.
func hint(p *plan.Plan) string {
	var keys []string
	var groups []*catalog.Group
	for _, r := range p.Relations {
		if r.Columnar != nil {
			return fmt.Sprintf("%s is columnar, so the coordinator scans it. EXPLAIN shows whether it also groups it.", r.Name)
		}
		if r.Group != nil && !slices.Contains(groups, r.Group) {
			groups = append(groups, r.Group)
		}
		if r.Group != nil && !r.Keyless() {
			keys = append(keys, r.Name+"."+r.Columns[r.Key].Name)
		}
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	switch local := slices.IndexFunc(p.Relations, func(r *catalog.Relation) bool { return r.Placement == catalog.Local && r.View == "" }); {
	case p.Tier <= plan.Routed:
		return ""
	case p.Tier == plan.Scatter && len(keys) > 0:
		return fmt.Sprintf("Nothing holds %s to one value, so every node runs it.", strings.Join(keys, " or "))
	case p.Tier == plan.Gather:
		return "The nodes cannot run it in parts, so one of them gets the rows of all. A filter on the distribution column would route it."
	case local >= 0:
		return fmt.Sprintf("The local table %s travels to the workers. A reference table would be there already.", p.Relations[local].Name)
	case len(groups) > 1:
		return "Its tables are not co-located, so rows travel between nodes."
	case len(keys) > 0:
		return fmt.Sprintf("A join, subquery or write is not on %s, so rows travel between nodes.", strings.Join(keys, " = "))
	}
	return "Its rows are on several nodes."
}
