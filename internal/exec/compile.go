package exec

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/introspect"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/sql"
	"sherd/internal/stats"
)

// Description is what the home node says of a statement. Clients get it whichever
// node runs the statement, so they see one set of OIDs.
type Description struct {
	ParamTypes []uint32
	// Row is nil if the statement returns no rows. RowBody is its encoding.
	Row     *pgproto3.RowDescription
	RowBody []byte
}

// NewDescription completes what a node has described.
func NewDescription(d node.Description) (*Description, error) {
	description := &Description{ParamTypes: d.ParamTypes, Row: d.Row}
	if d.Row == nil {
		return description, nil
	}
	message, err := d.Row.Encode(nil)
	if err != nil {
		return nil, err
	}
	description.RowBody = message[5:]
	return description, nil
}

// variant is a cached plan, for one choice of options and of the literals that it depends on.
type variant struct {
	options     plan.Options
	fixed       []fixedLiteral
	liftedFixed []fixedLiteral
	// plan is nil if the statement's runs must be unfolded.
	plan        *plan.Plan
	description *Description
	// text is the statement that was planned. Sessions that prepare the same text share id.
	text     string
	id       node.ID
	expires  time.Time
	pace     pace
	draws    drawQueue
	convoys  convoys
	liftedID node.ID
	counts   atomic.Pointer[stats.Statement]
	// callsRoutine says that the statement, or a view, policy or default that it uses, may name a user's routine.
	callsRoutine bool
}

const (
	// maxVariants bounds the plans of one shape.
	maxVariants = 16
	// estimateLifetime is how long row estimates are trusted.
	estimateLifetime = 10 * time.Second
)

func (v *variant) serves(s *Statement, options plan.Options) bool {
	return v.options == options && s.matches(v.fixed) && (v.plan == nil || !v.plan.Estimated || time.Now().Before(v.expires))
}

// see brings s to a view of the catalog.
func (s *Statement) see(view cluster.View, err error) error {
	if err == nil && view.Scope != s.view.Scope {
		s.view, s.description, s.last, s.id = view, nil, nil, 0
	}
	s.view = view
	return err
}

func (s *Statement) cached() []*variant {
	variants, _ := s.view.Version.Plan(s.view.Scope, s.key).([]*variant)
	return variants
}

// Describe checks a query, and returns its parameters and columns.
func (r *Runner) Describe(s *Statement) (*Description, error) {
	err := r.withCatalog(s, func() (_ *plan.Plan, err error) {
		if s.description == nil {
			for _, v := range s.cached() {
				if s.matches(v.fixed) {
					s.description = v.description
					return nil, nil
				}
			}
			if _, v, err := r.compileSample(s, r.sessionOptions()); err != nil {
				return nil, err
			} else if v != nil {
				s.description = &Description{Row: v.description.Row, RowBody: v.description.RowBody}
			}
		}
		_, err = r.describe(s)
		return nil, err
	})
	return s.description, err
}

func (r *Runner) describe(s *Statement) (*Description, error) {
	if s.description != nil {
		return s.description, nil
	}
	if err := s.CheckSyntax(); err != nil {
		return nil, err
	}
	err := s.view.Ask(harmless(func(c *node.Conn) error {
		described, err := s.view.StandIn.Describe(c, s.Text, s.Declared)
		if err == nil {
			s.description, err = NewDescription(described)
		}
		return err
	}))
	return s.description, err
}

// compile returns the plan for s, from the cache if it can.
func (r *Runner) compile(s *Statement, args *Args, options plan.Options) (*variant, error) {
	if s.last != nil && s.last.serves(s, options) {
		return s.last, nil
	}
	v, err := r.findOrBuild(s, args, options)
	// The whole text gives an error its place.
	if err == nil && v.plan == nil || err != nil && s.hasRuns() && r.survives(err) {
		s.unfold()
		v, err = r.findOrBuild(s, args, options)
	}
	if err == nil {
		s.last, s.description = v, v.description
	} else if s.hasRuns() {
		err = pgerr.KeepPosition(err, s.withoutRuns().Text, s.Text)
	}
	return v, err
}

func (r *Runner) findOrBuild(s *Statement, args *Args, options plan.Options) (*variant, error) {
	variants := s.cached()
	for _, v := range variants {
		if v.serves(s, options) {
			return v, nil
		}
	}
	v, err := r.build(s, args, options)
	if err != nil {
		return nil, err
	}
	variants = slices.DeleteFunc(slices.Clone(variants[:min(len(variants), maxVariants-1)]), func(old *variant) bool {
		return old.options == options && s.matches(old.fixed)
	})
	variants = slices.Insert(variants, 0, v)
	// A plan is a few times the size of its text.
	s.view.Version.StorePlan(s.view.Scope, string(s.key), variants, len(variants)*(2048+8*len(v.text)))
	return v, nil
}

func (r *Runner) build(s *Statement, args *Args, options plan.Options) (*variant, error) {
	source := s
	if s.hasRuns() {
		source = s.withoutRuns()
	}
	description, err := r.describe(source)
	if err == nil {
		err = source.CheckSyntax()
	}
	if err != nil {
		return nil, err
	}
	if source.tree == nil {
		return nil, pgerr.Unsupported("this kind of statement cannot be run here")
	}
	stmt := plan.Statement{
		Text: source.Text, Tree: source.tree, Literals: source.literals, ParamTypes: description.ParamTypes,
		Portable: !slices.ContainsFunc(s.Declared, func(oid uint32) bool { return !catalog.Builtin(oid) }),
	}
	source.tree = nil
	if err := r.checkSubstitute(stmt.Tree); err != nil {
		return nil, err
	}
	dropVoidArguments(stmt.Tree, stmt.ParamTypes)
	edited, err := introspect.Hide(stmt.Tree, s.view.Schema)
	if err != nil {
		return nil, err
	}
	stmt.Portable = stmt.Portable && !edited
	v := &variant{options: options, description: description, text: strings.Clone(source.Text), id: node.NewID(), expires: time.Now().Add(estimateLifetime)}
	e := &env{Schema: s.view.Schema, run: run{Runner: r, stmt: s, args: args, dry: true}}
	p, err := plan.Build(stmt, s.view.Map, e, options)
	if err == nil && !options.Home { // a new table takes the types of its query
		err = e.dropLaxDomains(p, description)
	}
	if errors.Is(err, plan.ErrRuns) {
		return v, nil
	} else if err != nil {
		return nil, err
	}
	v.callsRoutine = e.metRoutine
	v.plan, v.fixed, v.liftedFixed, v.liftedID = p, s.fix(p.Fixed), s.fix(p.Main.LiftedFixed), s.liftedID(p.Main.Lifted)
	return v, nil
}

// dropVoidArguments takes parameters of type void out of calls, as PostgreSQL does. JDBC sends one for each output of a function.
func dropVoidArguments(tree *pg.Node, types []uint32) {
	const voidOID = 2278
	if !slices.Contains(types, voidOID) {
		return
	}
	sql.Walk(tree, func(n *pg.Node) bool {
		if call := n.GetFuncCall(); call != nil && !call.AggWithinGroup {
			call.Args = slices.DeleteFunc(call.Args, func(arg *pg.Node) bool {
				return arg.GetParamRef() != nil && types[arg.GetParamRef().Number-1] == voidOID
			})
		}
		return true
	})
}

// liftedID returns the ID under which nodes prepare a lifted query. Lists of all lengths share one.
func (s *Statement) liftedID(t *plan.Template) node.ID {
	if t == nil {
		return 0
	}
	if !slices.ContainsFunc(t.Params, func(h plan.Hole) bool { return h.List != nil }) {
		return t.ID
	}
	key := append([]byte{0}, t.SQL...) // no shape starts so
	for _, h := range t.Params {
		key = binary.BigEndian.AppendUint32(key, h.Type)
	}
	id, known := s.view.Version.Plan(s.view.Scope, key).(node.ID)
	if !known {
		id = t.ID
		s.view.Version.StorePlan(s.view.Scope, string(key), id, 2*len(key))
	}
	return id
}

// sessionOptions reads the settings that steer the planner. Tests use sherd.skip_tiers to check one tier against another.
func (r *Runner) sessionOptions() plan.Options {
	if r.Txn.Settings == r.optionsFrom {
		return r.options
	}
	get := func(name string) string {
		value, _ := r.Txn.Settings.Get(name)
		return value
	}
	r.options, r.optionsFrom = plan.Options{}, r.Txn.Settings
	for _, tier := range []plan.Tier{plan.Routed, plan.Scatter, plan.Staged} {
		if strings.Contains(get("sherd.skip_tiers"), tier.String()) {
			r.options.Skip |= tier
		}
	}
	// A value that is missing or bad asks for exact answers.
	if rate, _ := strconv.ParseFloat(get("citus.count_distinct_error_rate"), 64); rate > 0 {
		r.options.DistinctError = rate
	}
	groups, _ := strconv.ParseInt(get("citus.limit_clause_row_fetch_count"), 10, 32)
	r.options.FetchedGroups = int32(groups)
	return r.options
}
