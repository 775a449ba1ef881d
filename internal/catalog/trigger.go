package catalog

import "slices"

// Trigger is one of the user's triggers.
type Trigger struct {
	Name          string
	Schema, Table string
	RowType       uint32
	Distributed   bool

	FunctionSchema, Function string
	// Call is a call of it, as source.
	Call string
	// Args is the text of an array of Count values.
	Args  string
	Count int

	Type       TriggerType
	Enabled    string   // as in pg_trigger
	Columns    []string // of UPDATE OF
	Deferrable bool
	// OldTable and NewTable name its transition tables.
	OldTable, NewTable string
	Definition         string
	// Diverted says that the coordinator runs its function.
	Diverted bool
}

// TriggerType holds the bits of tgtype.
type TriggerType uint16

// The bits.
const (
	ForEachRow TriggerType = 1 << iota
	Before
	OnInsert
	OnDelete
	OnUpdate
	OnTruncate
	InsteadOf

	OnWrite = OnInsert | OnDelete | OnUpdate
)

// Is reports whether any of bits is set.
func (t *Trigger) Is(bits TriggerType) bool { return t.Type&bits != 0 }

// Triggers returns the triggers that a write to r can set off, and that its WriteCode leaves out:
// those that are diverted, and those that run on workers.
func (s Schema) Triggers(r *Relation) []*Trigger {
	triggers, _ := s.triggers.get(r, func() ([]*Trigger, error) { return nil, nil })
	return triggers
}

// divertCall is what a node calls for a diverted trigger.
const divertCall = "pg_toast.sherd_divert()"

func (s Schema) loadTriggers(r *Relation) error {
	if len(r.WriteCode) == 0 {
		return nil
	}
	var all, apart []*Trigger
	query := "SELECT sherd.describe_triggers(sherd.reached(" + findRelation + "))"
	if err := queryJSON(s.Home, &all, query, hexText(r.Schema), hexText(r.Name)); err != nil {
		return err
	}
	var kept []string
	for _, t := range all {
		if t.Diverted || t.Distributed && s.Map.Divided() || !t.Is(OnWrite) {
			apart = append(apart, t)
		} else {
			kept = append(kept, t.Call)
		}
	}
	r.WriteCode = slices.DeleteFunc(r.WriteCode, func(call string) bool {
		return call == divertCall || !slices.Contains(kept, call) && slices.ContainsFunc(apart, func(t *Trigger) bool { return t.Call == call })
	})
	apart = slices.DeleteFunc(apart, func(t *Trigger) bool { return t.Enabled == "D" || !t.Is(OnWrite) && !t.Diverted })
	_, err := s.triggers.get(r, func() ([]*Trigger, error) { return apart, nil })
	return err
}

// ConcernedTriggers returns the triggers that a change to things of these names may concern, or the
// transaction's placing of tables. If names is nil, it returns all.
func (s Schema) ConcernedTriggers(names []string) (found []*Trigger, err error) {
	list := "NULL"
	if names != nil {
		list = utf8Literal(ArrayLiteral(names))
	}
	err = queryJSON(s.Home, &found, "SELECT sherd.describe_triggers(sherd.concerned_tables("+list+"::pg_catalog.text[]))")
	return found, err
}

// PathWith returns the session's search path, followed by those of some schemas that it lacks.
func (s Schema) PathWith(schemas []string) (string, error) {
	result, err := s.Home.Query(`SELECT pg_catalog.concat_ws(', ', pg_catalog.current_setting('search_path') || CASE pg_catalog.current_setting('search_path') WHEN '' THEN '""' ELSE '' END,
		(SELECT pg_catalog.string_agg(pg_catalog.quote_ident(name), ', ') FROM pg_catalog.unnest(` + utf8Literal(ArrayLiteral(schemas)) + `::pg_catalog.name[]) name
		 WHERE name <> ALL (pg_catalog.current_schemas(true))))`)
	return result.Value(), err
}

// TriggerFunction returns the user's function of t, or nil if it is gone.
func (s Schema) TriggerFunction(t *Trigger) (*Function, error) {
	functions, err := s.Functions(t.FunctionSchema, t.Function)
	if i := slices.IndexFunc(functions, func(f *Function) bool { return len(f.Args) == 0 }); i >= 0 {
		return functions[i], err
	}
	return nil, err
}
