package vector

// Expr is an expression. Whoever builds one sees to it that its operands have types which its Op takes.
type Expr struct {
	Op Op
	// Type is that of its result.
	Type  uint32
	Args  []*Expr
	Index int
	Unit  string
}

// Op is what an Expr does.
type Op uint8

// The operations.
const (
	Column   Op = iota // number Index of the Source
	Constant           // number Index
	Compare            // true for the outcomes that Index holds
	In                 // the first argument equals some row of the others, which are constants
	Like               // the second argument is a constant
	IsNull
	Not
	And
	Or
	Case // conditions and results in turn, and perhaps a result for the rest
	Add
	Subtract
	Multiply
	Divide
	Modulo
	Cast
	Length    // in characters
	Size      // in bytes
	Substring // from a position, and perhaps so many characters, which are constants
	SplitPart // with a delimiter and a position that are constants
	Extract   // Unit of a date or a timestamp; a second argument is a constant that must name the time zone UTC
	Truncate  // to Unit, with the same arguments
)

// The outcomes of a comparison.
const (
	Less = 1 << iota
	Equal
	Greater
)

func (b *batch) eval(e *Expr) Vector {
	switch e.Op {
	case Column:
		return b.column(e.Index)
	case Constant:
		return b.repeat(b.constants[e.Index])
	case Compare:
		return b.compare(e)
	case In:
		return b.in(e)
	case Like, Length, Size:
		return b.textual(e)
	case Substring, SplitPart:
		return b.excerpt(e)
	case IsNull:
		nulls, out := b.eval(e.Args[0]).Nulls, Fill(b.Ints(b.rows), 0)
		for i, null := range nulls {
			out[i] = bit(null)
		}
		return boolean(out, nil)
	case Not:
		return b.not(b.eval(e.Args[0]))
	case And, Or:
		return b.connect(e)
	case Case:
		return b.choose(e)
	case Cast:
		return b.cast(b.number(e.Args[0]), e.Args[0].Type, e.Type)
	case Extract, Truncate:
		return b.calendar(e)
	default:
		return b.arithmetic(e)
	}
}

// number evaluates an expression whose values must be in Ints.
func (b *batch) number(e *Expr) Vector {
	v := b.eval(e)
	if v.Dict != nil || v.High != nil {
		return b.fail(ErrInexact)
	}
	return v
}

func boolean(values []int64, nulls []bool) Vector { return Vector{Ints: values, Max: 1, Nulls: nulls} }

func (b *batch) not(v Vector) Vector {
	out := b.Ints(b.rows)
	for i, n := range v.Ints {
		out[i] = n ^ 1
	}
	return boolean(out, v.Nulls)
}

// connect is AND or OR. The result is NULL where no argument decides it and one is NULL.
func (b *batch) connect(e *Expr) Vector {
	decided, unknown := Fill(b.Ints(b.rows), 0), Vector{}
	for _, arg := range e.Args {
		v := b.eval(arg)
		if e.Op == And {
			v = b.not(v)
		}
		for i, truth := range b.truths(v) {
			decided[i] |= truth
		}
		unknown.Nulls = b.eitherNull(unknown, v)
	}
	result := boolean(decided, nil)
	if unknown.Nulls != nil {
		result.Nulls = b.Flags(b.rows)
		for i, null := range unknown.Nulls {
			result.Nulls[i] = null && decided[i] == 0
		}
	}
	if e.Op == And {
		return b.not(result)
	}
	return result
}

// choose is CASE. It evaluates every result for every row, so a guarded failure is inexact too.
func (b *batch) choose(e *Expr) Vector {
	out := Vector{Ints: Fill(b.Ints(b.rows), 0), Nulls: Fill(b.Flags(b.rows), true)}
	scaled := false
	for i := (len(e.Args) - 1) &^ 1; i >= 0; i -= 2 {
		result := e.Args[min(i+1, len(e.Args)-1)]
		v := b.eval(result)
		if v.High != nil || v.Dict != nil && len(e.Args) > 2 || scaled && !v.allNull() && v.Scale != out.Scale {
			return b.fail(ErrInexact)
		}
		if out.Dict = v.Dict; !v.allNull() {
			out.Scale, scaled = v.Scale, true
		}
		var when []int64
		if i+1 < len(e.Args) {
			when = b.truths(b.eval(e.Args[i]))
		}
		for row, n := range v.Ints {
			if when == nil || when[row] != 0 {
				out.Ints[row], out.Nulls[row] = n, v.IsNull(row)
			}
		}
	}
	out.Measure()
	return out
}
