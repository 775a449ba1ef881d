// Package plan decides where a statement runs. PostgreSQL evaluates all SQL.
//
// A plan is a tree of tasks. A task is one query, run on one node or on several,
// whose results are appended. It may read inputs: the results of other tasks, sent
// whole to each of its nodes or split among them by key. Build takes the first
// tier that it can prove right:
//
//	local    no distributed table                        build.go
//	routed   every distributed table is pinned to keys   pins.go, route.go, keyvalue.go
//	scatter  each node's share can be computed alone     layout.go, scatter.go, splitter.go, aggregate.go
//	staged   the same, once other tables are inputs      obstacle.go, stage.go, input.go
//	gather   every distributed table is an input         stage.go
//
// Writes use the same analysis, with their target as the table that stays put
// (insert.go, values.go, modify.go, identity.go, merge.go). A task's tree becomes
// SQL in emit.go. The planner does no I/O of its own: what it needs from PostgreSQL
// it asks of an Env (describe.go, estimate.go).
package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// Tier is a way of running a statement. Tiers combine into sets.
type Tier uint8

// The tiers, cheapest first.
const (
	Local Tier = 1 << iota
	Routed
	Scatter
	Staged
	Gather
)

func (t Tier) String() string {
	return map[Tier]string{Local: "local", Routed: "routed", Scatter: "scatter", Staged: "staged", Gather: "gather"}[t]
}

// Options select a variant of a statement's plan.
type Options struct {
	// Skip holds the tiers not to use. Local and Gather cannot be skipped.
	Skip Tier
	// Unroute gives up on a routed plan whose keys may lie on several nodes.
	Unroute bool
	// FixNow passes the transaction's start time to the nodes, instead of using theirs.
	FixNow bool
	// Home makes the main task run on the home node, as a cursor needs.
	Home bool
	// OnNodes leaves no part of a merge to the coordinator, as a portal needs.
	OnNodes bool
	// Frozen says that the transaction has one snapshot throughout.
	Frozen bool
	// Sample says that the parameters stand for constants, as Repeat needs.
	Sample bool
	// Void says that one of the plan's Voids holds.
	Void bool
	Approximations
}

// Env answers the planner's questions.
type Env interface {
	bind.Catalog
	Type(oid uint32, typmod int32) (catalog.Type, error)
	Triggers(r *catalog.Relation) []*catalog.Trigger
	TriggerFunction(t *catalog.Trigger) (*catalog.Function, error)
	Structure(oid uint32) (*catalog.Structure, error)
	Coercion(from, to uint32) (catalog.Coercion, error)
	// Role returns the current role.
	Role() string
	// Temporary reports whether the session may have temporary objects.
	Temporary() bool
	// Columns describes a query's result without running it.
	Columns(query *Template, writes bool) ([]catalog.Column, error)
	// Estimate returns how many bytes a node expects a query to return.
	Estimate(query *Template, n *catalog.Node) (float64, error)
}

// Plan is how to run one statement. It is immutable.
type Plan struct {
	Tier Tier
	Main *Task
	// Before and After run in order around Main, whether or not anything reads them.
	Before, After []*Input
	// Verb replaces the first word of the command tag, if it is set.
	Verb string
	// Procedure is set for a CALL that the coordinator makes. Main gives its arguments.
	Procedure *Call
	// StableCalls says that the coordinator runs a routine which must use the statement's snapshot.
	StableCalls bool
	Firing      Firing
	Packing     Packing
	// Cascades is set if a write to a reference table may give rows of this group new keys.
	Cascades *catalog.Group
	// PassesTime says that the code on the nodes must be given the start time of the transaction.
	PassesTime bool

	catalog.Effects
	Relations []*catalog.Relation
	// Sees and Changes leave out what triggers, and routines that the coordinator runs, do.
	Sees, Changes Footprint
	// OneRow says that it is an INSERT of one row.
	OneRow bool
	// Functions names the management functions that the statement calls.
	Functions []string
	// Stages counts the tasks, and Reads those that read tables.
	Stages, Reads int
	// Writes says that some task writes or locks rows.
	Writes bool
	// Ordered says that some task is Ordered.
	Ordered bool
	// Guarded says that the plan is for READ COMMITTED, where its late tasks keep to the snapshot
	// of the others. Apart says that they read their other tables as inputs.
	Guarded, Apart bool
	// Overtakable says that some task is Overtakable.
	Overtakable bool
	// Atomic says that the plan needs a transaction block even on one node.
	Atomic bool
	// NodeTime says that the plan uses a node's own transaction start time.
	NodeTime bool
	// SequenceState says that it calls currval or lastval.
	SequenceState bool
	// Sequences names the sequences that the home node may advance. If it is nil
	// and UsesSequences applies, they are not known.
	Sequences []Value
	// SetConfigs lists the statement's own calls of set_config.
	SetConfigs []SetConfig

	// Voids lists conditions that each leave the statement no rows.
	Voids []Void

	// Fixed lists the literals whose values the plan depends on. It serves every
	// statement of the same shape that has the same values there.
	Fixed []int
	// Estimated says that row estimates shaped the plan, so that it ages.
	Estimated bool
}

// Tasks returns each task once.
func (p *Plan) Tasks() []*Task {
	tasks := []*Task{p.Main}
	add := func(inputs []*Input) {
		for _, in := range inputs {
			if !slices.Contains(tasks, in.Task) {
				tasks = append(tasks, in.Task)
			}
		}
	}
	add(slices.Concat(p.Before, p.After))
	for done := 0; done < len(tasks); done++ { //nolint:intrange // tasks grows
		for _, in := range tasks[done].Query.Inputs() {
			add(append([]*Input{in}, in.Checks...))
		}
	}
	return tasks
}

// SetConfig is a call of set_config.
type SetConfig struct {
	Name  *Value
	Local Value
}

// Task is a query and the nodes that it runs on.
type Task struct {
	Tier   Tier
	Query  *Template
	Target Target
	Writes bool
	// Reads says that it uses a table.
	Reads bool
	// Locks says that it locks rows, so that its transaction must last.
	Locks bool
	// Probes says that it gives those locks up again at once.
	Probes bool
	// Sealed says that it works on what a view hides from the caller.
	Sealed bool
	// Moves is set if it may give rows keys that other nodes of this group own.
	Moves *catalog.Group
	// Missed follows it on each node, and fails if it has missed a row that moved meanwhile.
	Missed *Template

	// Calls is set if Query has stubs.
	Calls *Calls
	// Commits says that it is a CALL, which may end its transaction if it is alone in its batch.
	Commits bool

	// Finish is set if each node's result is sorted, and the coordinator merges them.
	Finish *Finish
	// Fold is set if the coordinator can stand in for Query.
	Fold *Fold

	// Acked is Query with a call of sherd.ack, for a write that reads on several nodes.
	Acked *Template
	// Matches selects a late task's rows, for the functions in node/14_newcomers.sql.
	Matches *Template
	// Overtakable says that the task may fail if a commit has changed those rows since the shared
	// snapshot. ChecksApart says that Query does not call sherd.undisturbed, so the caller must.
	Overtakable, ChecksApart bool
	guarded                  *pg.Node // Query, if guard has changed it
	onlyInserts, byVersion   bool
	// Lifted is Query with its literals as parameters, where that cannot change the
	// node's plan. It applies while the literals in LiftedFixed keep their values.
	Lifted      *Template
	LiftedFixed []int
	// Point says that it only reads a row by a unique key, and calls no function by name.
	Point bool
	// Contact is that of a write.
	Contact Contact
	// Starred says that a new column would change its result, which fails a prepared statement.
	Starred bool

	// Rows splits the query, an INSERT, among the nodes. Draws come first.
	Rows  []Row
	Draws []Draw
	// DrawsWrite says that a draw may change more on the home node than a sequence.
	DrawsWrite bool
	// Ordered asks for the result in the order of the rows that were split: those of
	// Rows, or of Target.Input.
	Ordered bool
}

// Place is a kind of Target.
type Place uint8

// The places.
const (
	Home    Place = iota
	AnyNode       // whichever is at hand
	OneNode       // the owner of all the Keys; if they have several, the plan does not apply
	Owners        // the owners of the Keys, or all of the Group's nodes if there are none
	Filled        // the nodes that get rows, from Task.Rows or from Input
)

// Target says which nodes a task runs on.
type Target struct {
	Place Place
	Group *catalog.Group
	Keys  []Key
	// Limits narrow down the Group's nodes.
	Limits []Limit
	Input  *Input
}

// Key is a value of a distribution column.
type Key struct {
	Group *catalog.Group
	Value
}

// Source is where a Value comes from.
type Source uint8

// The sources.
const (
	Null     Source = iota
	Literal         // the statement's literal number Index
	Param           // the statement's parameter number Index, from 0
	Constant        // Text
	Drawn           // value number Row of the task's draw number Index
	Computed        // Hashes, a query that gives the hash of each value
)

// Value is a value that is known when the statement runs.
type Value struct {
	Source     Source
	Index, Row int
	Negated    bool
	Text       string
	Hashes     *Template
	// Type is the type that it is read as. Array says that it is an array of those.
	Type  catalog.Type
	Array bool
}

// Row is one row of an INSERT: Query.Pieces[From:To], which goes to the owner of Key.
type Row struct {
	From, To int
	Key      Value
}

// Draw is an expression that the home node evaluates Count times. Query gives the
// values as text.
type Draw struct {
	Query *Template
	Count int
	// Sequence is set if the values are this sequence's.
	Sequence string
	// Many, if it is set, draws $1 of them for any session.
	Many *Template
}

// Input is a task's result, kept for other tasks to read as a table.
type Input struct {
	ID   int
	Task *Task
	// Columns describes the result. A column travels in binary format if its type
	// allows that, and otherwise as text.
	Columns []catalog.Column
	// Unique is the position, from 1, of a column that is joined on and differs in every row, or 0.
	Unique int
	// Counts says that the rows which its task writes count in the command tag.
	Counts bool
	// Group is set if each row goes only to the owner of its key. Key is then the
	// index of a result column that holds an integer key or, if it is past Columns,
	// the key's hash. A row with a NULL key goes to the group's first node.
	Group *catalog.Group
	Key   int
	// Scan is set if the coordinator makes the rows of a columnar table's chunks. With a Group, each goes back to its own node.
	Scan *Scan
	// Dealt asks for a record of where each row went.
	Dealt bool
	// Number is the position, from 1, of a bigint column in which the coordinator numbers the rows, or 0.
	Number int
	// Turns is set if its task locks rows in an order that spans nodes.
	Turns *Turns

	// Checks lock the rows that the input has picked, and give a row for each that is still
	// the same. If one falls short, they and Parts, the input's own stages, run again.
	// The input that has a sealed view's rows also has Parts, which are then not nil.
	Checks, Parts []*Input

	relation *catalog.Relation
	inner    bool // it is one of the Parts of a sealed view
	turn     int  // of a writing CTE: how far before or after the main query it runs
}
