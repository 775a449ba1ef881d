package node

import (
	"math/rand/v2"
	"strconv"
	"unique"
)

// maxPrepared bounds the memory that a back end spends on prepared statements.
// A statement counts once more for each weightUnit bytes of its text.
const (
	maxPrepared = 512
	weightUnit  = 1024
)

// preparedSet tracks the statements that a back end holds. Names are never reused.
type preparedSet struct {
	byID      map[preparedKey]*preparedEntry
	pending   []preparedKey // the batch's Parse messages, in order
	confirmed int           // how many of them have succeeded
	clock     uint64
	weight    int // of all in byID
}

type preparedKey struct {
	id      ID
	reading unique.Handle[string]
}

type preparedEntry struct {
	name     string
	lastUsed uint64
	weight   int
}

func (p *preparedSet) use(id preparedKey) (string, bool) {
	p.clock++
	entry := p.byID[id]
	if entry == nil {
		return "", false
	}
	entry.lastUsed = p.clock
	return entry.name, true
}

// admits reports whether to prepare one more. PostgreSQL plans a statement anew for its first five runs, so
// a full set takes in only a few: with more in use than it can hold, none would otherwise last until then.
func (p *preparedSet) admits(weight int) bool {
	return p.weight+weight <= maxPrepared || weight <= maxPrepared/4 && rand.IntN(32) == 0
}

func (p *preparedSet) add(id preparedKey, weight int) string {
	if p.byID == nil {
		p.byID = map[preparedKey]*preparedEntry{}
	}
	name := "sherd_" + strconv.FormatUint(p.clock, 36)
	p.byID[id] = &preparedEntry{name: name, lastUsed: p.clock, weight: weight}
	p.weight += weight
	return name
}

// evict forgets the least recently used of a few statements, and returns its name.
func (p *preparedSet) evict() string {
	var oldest preparedKey
	var found *preparedEntry
	left := 16
	for id, entry := range p.byID {
		if found == nil || entry.lastUsed < found.lastUsed {
			oldest, found = id, entry
		}
		if left--; left == 0 {
			break
		}
	}
	p.forget(oldest)
	return found.name
}

func (p *preparedSet) forget(id preparedKey) {
	if entry := p.byID[id]; entry != nil {
		p.weight -= entry.weight
		delete(p.byID, id)
	}
}

func (p *preparedSet) confirm() { p.confirmed++ }

func (p *preparedSet) dropUnconfirmed() {
	for _, id := range p.pending[p.confirmed:] {
		p.forget(id)
	}
	p.pending, p.confirmed = p.pending[:0], 0
}
