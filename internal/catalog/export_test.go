package catalog

import "fmt"

// Contents spells out where a map puts rows.
func Contents(m *Map) string {
	groups := map[int32]string{}
	for id, g := range m.Groups {
		groups[id] = fmt.Sprint(g.Ranges, g.Keyless, g.stamps, g.leaving, g.edition, g.filled, g.Spans != nil)
		for _, n := range g.Owners {
			groups[id] += fmt.Sprint(n.ID, n == m.Node(n.ID))
		}
	}
	return fmt.Sprint(groups, m.placed, m.eras, m.Moving)
}
