package catalog

import "slices"

// Split is how an aggregate that is not PostgreSQL's own is computed in parts. The names are SQL.
// Its value is Finish(Combine(Carry(Partial(arguments)), direct arguments)). Carry and Finish may be empty.
type Split struct {
	Partial, Carry, Combine, Finish string
	// Direct is how many of the last arguments are the same for every row, and go to Combine instead of Partial.
	Direct int
}

func (r describedRoutine) takes(arguments int) bool {
	return arguments >= r.Arguments-r.Defaults && (arguments <= r.Arguments || r.Variadic)
}

// Split returns the one that all overloads which take so many arguments have, or nil.
func (r *Routine) Split(arguments int) (split *Split) {
	for _, o := range r.overloads {
		if o.Kind != "a" || !o.takes(arguments) {
			continue
		}
		if o.Split == nil || split != nil && *split != *o.Split {
			return nil
		}
		split = o.Split
	}
	return split
}

// MayBePlain reports whether a call with so many arguments can mean a function that is not an aggregate.
// first is the type of the first argument, if that is known.
func (r *Routine) MayBePlain(arguments int, first *Type) bool {
	return slices.ContainsFunc(r.overloads, func(o describedRoutine) bool {
		return o.Kind != "a" && o.takes(arguments) && (first == nil || o.TakesArrayOf != first.Base)
	})
}
