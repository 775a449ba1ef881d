package vector

import (
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
)

// Bound says that a column's value must lie between two decimals, which are included. An empty one is no bound.
type Bound struct {
	Column    int
	Low, High string
}

// Decimal returns the text of a value that is in Ints.
func Decimal(n int64, scale int) string { return strconv.FormatInt(n, 10) + "e-" + strconv.Itoa(scale) }

// Bounds returns some that follow from conditions.
func Bounds(conditions []*Expr, constants []Vector) (bounds []Bound) {
	for _, e := range conditions {
		if e.Op == And {
			bounds = append(bounds, Bounds(e.Args, constants)...)
		}
		if e.Op != Compare && e.Op != In {
			continue
		}
		column, perUnit := e.Args[0], int64(1)
		if column.Op == Cast && column.Args[0].Type == pgtype.DateOID {
			column, perUnit = column.Args[0], microsPerDay
		}
		if column.Op != Column || !IsOrdered(column.Type) || slices.ContainsFunc(e.Args[1:], func(arg *Expr) bool {
			return arg.Op != Constant || constants[arg.Index].Dict != nil || constants[arg.Index].Scale != constants[e.Args[1].Index].Scale
		}) {
			continue
		}
		all := constants[e.Args[1].Index]
		for _, arg := range e.Args[2:] {
			all.Min, all.Max = min(all.Min, constants[arg.Index].Min), max(all.Max, constants[arg.Index].Max)
		}
		bound := Bound{Column: column.Index}
		if e.Op == In || e.Index&Less == 0 {
			bound.Low = Decimal(all.Min/perUnit-bit(perUnit > 1), all.Scale)
		}
		if e.Op == In || e.Index&Greater == 0 {
			bound.High = Decimal(all.Max/perUnit+bit(perUnit > 1), all.Scale)
		}
		// An infinite timestamp is no number of days.
		if bound.Low+bound.High != "" && (perUnit == 1 || all.Min > math.MinInt64 && all.Max < math.MaxInt64) {
			bounds = append(bounds, bound)
		}
	}
	return bounds
}
