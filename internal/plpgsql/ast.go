// Package plpgsql parses the bodies of PL/pgSQL and SQL routines.
//
// PostgreSQL has usually checked a body when it was created, so the parser finds its
// structure and its variables, and keeps each piece of SQL as text. Link then parses
// such a piece, and tells the variables in it from columns.
package plpgsql

import (
	"slices"
	"strings"
)

// Header is what a body is parsed with.
type Header struct {
	// Name labels the arguments.
	Name string
	// Args holds the name of each argument, of whatever mode. A name may be empty.
	Args []string
	// Implicit names the variables that the caller provides besides FOUND, such as a trigger's.
	Implicit []string
	// Conflict holds unless the body chooses otherwise.
	Conflict Conflict
}

// Body is a parsed routine. It is immutable.
type Body struct {
	// Vars holds every variable by its Slot: the arguments, Implicit, FOUND, and then the declared ones.
	Vars  []*Var
	Found *Var
	Block *Block
	// SQL lists each piece of SQL.
	SQL []*SQL
	// Transactional says that it has COMMIT or ROLLBACK, and Dynamic that it runs computed SQL.
	Transactional, Dynamic bool
	// Opened lists the variables of OPEN.
	Opened []*Var
	// Inert is PL/pgSQL that compiles if the body does, and does nothing.
	Inert string
}

// Conflict says what a name means that is both a variable and a column.
type Conflict uint8

// The values of #variable_conflict.
const (
	Ambiguous Conflict = iota
	UseVariable
	UseColumn
)

// ConflictSetting is the setting that chooses among them.
const ConflictSetting = "plpgsql.variable_conflict"

func conflictOf(name string) Conflict {
	return map[string]Conflict{"use_variable": UseVariable, "use_column": UseColumn}[strings.ToLower(name)]
}

// Var is a variable.
type Var struct {
	Name string
	Slot int
	// Type is empty for what the Header brings in.
	Type              Type
	Collation         string // as SQL
	Constant, NotNull bool
	Default           *SQL
	Cursor            *Cursor
	// Assigned says that some statement stores to all of it, and Fields to which of its fields one does.
	Assigned bool
	Fields   []string
	// Sources lists those statements. CALL is not among them: only the catalog knows which arguments it stores to.
	Sources []Source
	// builtin says that it is an argument whose type is surely no user's.
	builtin bool
}

// Source is what a statement stores to a variable: the Value of an expression, or with Each
// every element of it in turn. Value is nil for anything else.
type Source struct {
	Value *SQL
	Each  bool
}

// AllSources returns Sources, followed by the Default if there is one.
func (v *Var) AllSources() []Source {
	if v.Default == nil {
		return v.Sources
	}
	return append(slices.Clip(v.Sources), Source{Value: v.Default})
}

func (v *Var) assign() { v.Assigned, v.Sources = true, append(v.Sources, Source{}) }

// storedFrom says what the statement that has just been parsed stores to r.
func (r Ref) storedFrom(source Source) {
	if last := len(r.Var.Sources) - 1; r.Field == "" && last >= 0 {
		r.Var.Sources[last] = source
	}
}

// Type is a type as it is declared.
type Type struct {
	// SQL names a type, or is the table of %ROWTYPE.
	SQL string
	// Row holds the parts of that table's name.
	Row []string
	// Like is what %TYPE follows: a variable, or else the parts of a column's name.
	Like   *Ref
	Column []string
	Array  bool
}

// Cursor is the query that a cursor variable is bound to.
type Cursor struct {
	Args   []*Var
	Scroll string // SCROLL, NO SCROLL or empty
	Query  *SQL
}

// Ref is a variable, or a field of one.
type Ref struct {
	// Nth is how many fields of the same name come before this one.
	Nth   int
	Var   *Var
	Field string
}

// SQL is a statement. An expression is kept as the SELECT of it.
type SQL struct {
	Text string
	// Index is its place in Body.SQL.
	Index    int
	scope    *scope
	conflict Conflict
}

// Stmt is a statement of the language.
type Stmt interface{ At() Place }

// Place is where a statement stands, and what PostgreSQL calls it in an error's context.
type Place struct {
	Line int
	Kind string
}

// At returns p.
func (p Place) At() Place { return p }

// Block is DECLARE ... BEGIN ... EXCEPTION ... END.
type Block struct {
	Place
	Label    string
	Vars     []*Var
	Body     []Stmt
	Handlers []Handler
	// State and Message are SQLSTATE and SQLERRM, if it has handlers.
	State, Message *Var
}

// Handler is WHEN ... THEN. A condition is a name or a SQLSTATE.
type Handler struct {
	Conditions []string
	Body       []Stmt
}

// Assign stores to a variable or a field, or to a part of one.
type Assign struct {
	Place
	Target Ref
	// Path leads to the part, as in [].name[:]. It is cut where each of Subscripts belongs.
	Path       []string
	Subscripts []*SQL
	Value      *SQL
}

// If is IF, or CASE. A CASE with a Subject stores it in Temporary, which its conditions read.
type If struct {
	Place
	Subject   *SQL
	Temporary *Var
	Branches  []Branch
	// Exhaustive says that it is an error if no branch is taken.
	Exhaustive bool
}

// Branch is a condition, which is nil for ELSE, and its statements.
type Branch struct {
	Condition *SQL
	Body      []Stmt
}

// Loop is any loop. With none of While, Range, Rows and Array, it is endless.
type Loop struct {
	Place
	Label   string
	Targets []Ref
	While   *SQL
	Range   *Range
	Rows    *Query
	Array   *SQL
	Slice   int
	Body    []Stmt
	// Leaves says that the body has a statement that may end the loop early.
	Leaves bool
	// Positions says that the body may use the cursor that the loop reads.
	Positions bool
}

// Range is the bounds of a FOR over integers. By may be nil.
type Range struct {
	From, To, By *SQL
	Reverse      bool
}

// Query is a statement that is written out (Static), computed (Dynamic), or bound to a Cursor variable.
type Query struct {
	Static, Dynamic *SQL
	Cursor          *Var
	// Args are the values of USING, or of the cursor's arguments in their order.
	Args []*SQL
}

// Exit is EXIT or CONTINUE.
type Exit struct {
	Place
	Label    string
	Continue bool
	When     *SQL
}

// Return is RETURN, RETURN NEXT (Next) or RETURN QUERY (Rows). In a SQL function,
// Rows is the last statement, whether or not it returns a set.
type Return struct {
	Place
	Next  bool
	Value *SQL
	Rows  *Query
}

// Raise is RAISE. With an empty Level, it raises again the error that is being handled.
type Raise struct {
	Place
	Level, Condition string
	Format           *string
	Args             []*SQL
	Options          []Option
}

// Option is an item of RAISE's USING.
type Option struct {
	Name  string
	Value *SQL
}

// Assert is ASSERT.
type Assert struct {
	Place
	Condition, Message *SQL
}

// Execute is a statement of SQL: plain, PERFORM, CALL or EXECUTE.
type Execute struct {
	Place
	Query
	Into   []Ref
	Strict bool
	// Discards says that it may return rows without having an Into.
	Discards bool
}

// Diagnostics is GET DIAGNOSTICS. Items are in lower case.
type Diagnostics struct {
	Place
	Stacked bool
	Targets []Ref
	Items   []string
}

// Open is OPEN.
type Open struct {
	Place
	Var    *Var
	Scroll string
	Query
}

// Fetch is FETCH, or without Into MOVE. The count, if any, follows Direction.
type Fetch struct {
	Place
	Var       *Var
	Direction string
	Count     *SQL
	Into      []Ref
}

// Close is CLOSE.
type Close struct {
	Place
	Var *Var
}

// End is COMMIT or ROLLBACK.
type End struct {
	Place
	Commit, Chain bool
}
