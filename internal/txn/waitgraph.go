package txn

import (
	"cmp"
	"slices"
	"time"
)

// backend is a process on a node.
type backend struct {
	Node int32
	PID  uint32
}

// wait says that one back end waits for another on the same node.
type wait struct {
	from, to backend
	since    string // tells one wait from the next
	// queued says that to only has the turn before from, for a row that a third holds.
	queued bool
	// changing says that from has lately asked for a table lock, as a schema change does.
	changing bool
}

// waiter is a transaction with several back ends, in the middle of a slow statement.
type waiter struct {
	ID       string // also names the statement
	Began    time.Time
	Backends []backend
	// Fresh says that this is its first statement.
	Fresh bool
	// Yields says that its statement would be tried again.
	Yields bool
	// Look counts the looks of its coordinator.
	Look uint64

	txn        *Txn // nil on other coordinators
	serial     uint64
	committing bool
}

// deadlock is a set of transactions that all wait for each other.
type deadlock struct {
	victim  *waiter
	members []*waiter
}

// findDeadlocks returns the deadlocks that no node can see. Every coordinator that has
// the same graph chooses the same victims.
func findDeadlocks(waits []wait, waiters []*waiter) (found []deadlock) {
	// A cycle within a node is that node's to end.
	local := components(waits, func(b backend) backend { return b })
	waits = slices.DeleteFunc(slices.Clone(waits), func(w wait) bool { return local[w.from] == local[w.to] })

	// A transaction's first back end stands for all of them.
	owners := map[backend]*waiter{}
	for _, w := range waiters {
		for _, b := range w.Backends {
			owners[b] = w
		}
	}
	// A schema change would give way, so its coordinator gets time to list it.
	waits = slices.DeleteFunc(waits, func(w wait) bool { return w.changing && owners[w.from] == nil })
	vertex := func(b backend) backend {
		if w := owners[b]; w != nil {
			return w.Backends[0]
		}
		return b
	}
	component := components(waits, vertex)
	members, holds := map[int][]*waiter{}, map[*waiter]bool{}
	for _, w := range waits {
		id, owner := component[vertex(w.to)], owners[w.to]
		if owner == nil || id != component[vertex(w.from)] {
			continue
		}
		if !slices.Contains(members[id], owner) {
			members[id] = append(members[id], owner)
		}
		holds[owner] = holds[owner] || !w.queued
	}
	for _, all := range members {
		// Ending one that only stands in a queue would leave the others deadlocked.
		candidates := slices.DeleteFunc(slices.Clone(all), func(w *waiter) bool { return !holds[w] })
		if len(candidates) == 0 {
			candidates = all
		}
		if slices.ContainsFunc(candidates, func(w *waiter) bool { return w.Yields }) {
			candidates = slices.DeleteFunc(slices.Clone(candidates), func(w *waiter) bool { return !w.Yields })
		}
		youngest := slices.MaxFunc(candidates, func(a, b *waiter) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.ID, b.ID)) })
		found = append(found, deadlock{youngest, all})
	}
	return found
}

// components numbers the strongly connected components of a graph, by Tarjan's algorithm.
func components(waits []wait, vertex func(backend) backend) map[backend]int {
	edges := map[backend][]backend{}
	for _, w := range waits {
		edges[vertex(w.from)] = append(edges[vertex(w.from)], vertex(w.to))
	}
	var stack []backend
	order, component := map[backend]int{}, map[backend]int{}
	var visit func(v backend) (low int)
	visit = func(v backend) int {
		low, depth := len(order)+1, len(stack)
		order[v], stack = low, append(stack, v)
		for _, next := range edges[v] {
			if order[next] == 0 {
				low = min(low, visit(next))
			} else if component[next] == 0 {
				low = min(low, order[next])
			}
		}
		if low == order[v] {
			for _, member := range stack[depth:] {
				component[member] = low
			}
			stack = stack[:depth]
		}
		return low
	}
	for v := range edges {
		if order[v] == 0 {
			visit(v)
		}
	}
	return component
}
