package plpgsql

// scope is a list of names, the latest first. An entry with no variable starts a block or a loop.
type scope struct {
	outer    *scope
	name     string
	variable *Var
}

// find returns the variable of this name, within the latest block of that label unless it is empty.
func (s *scope) find(label, name string) *Var {
	var found *Var
	for ; s != nil; s = s.outer {
		switch {
		case s.variable == nil && label != "" && s.name == label && found != nil:
			return found
		case s.variable == nil:
			found = nil
		case s.name == name && label == "":
			return s.variable
		case s.name == name && found == nil:
			found = s.variable
		}
	}
	return nil
}

// resolve returns what a dotted name begins with, and how many of its parts that takes.
func (s *scope) resolve(names []string) (*Var, int) {
	if len(names) > 1 {
		if v := s.find(names[0], names[1]); v != nil {
			return v, 2
		}
	}
	return s.find("", names[0]), 1
}

// ref returns the variable or the field that a whole dotted name means. Its Var is nil if there is none.
func (s *scope) ref(names []string) Ref {
	switch v, used := s.resolve(names); {
	case v == nil:
	case used == len(names):
		return Ref{Var: v}
	case used == len(names)-1:
		return Ref{Var: v, Field: names[used]}
	}
	return Ref{}
}
