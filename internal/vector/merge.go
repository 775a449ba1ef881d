package vector

import (
	"encoding/binary"
	"hash/maphash"
	"sync"

	"sherd/internal/spool"
)

// partitions holds groups that have been set aside, divided by their hash so that each part can be merged by
// itself. A group is its hash, its key behind its length, and its states. Most of them wait in a file.
type partitions struct {
	parts [partCount]struct {
		sync.Mutex
		open   []byte
		sealed [][2]int64 // the offsets and sizes of what is in store
	}
	mu    sync.Mutex
	store spool.Spool
}

const (
	partCount = 64
	// openBytes is how much of each part stays in memory.
	openBytes = 1 << 20
)

// add empties g.
func (p *partitions) add(g *groups) error {
	var members [partCount][]int32
	for i, hash := range g.hashes {
		members[hash%partCount] = append(members[hash%partCount], int32(i))
	}
	defer g.reset()
	for part, numbers := range members {
		if err := p.addTo(part, g, numbers); err != nil {
			return err
		}
	}
	return nil
}

func (p *partitions) addTo(i int, g *groups, numbers []int32) error {
	part, le := &p.parts[i], binary.LittleEndian
	part.Lock()
	defer part.Unlock()
	for _, number := range numbers {
		key := g.At(int64(number))
		part.open = append(binary.AppendUvarint(le.AppendUint32(part.open, uint32(g.hashes[number]>>32)), uint64(len(key))), key...)
		for _, word := range g.states[int(number)*g.stride:][:g.stride] {
			part.open = binary.AppendVarint(part.open, word)
		}
	}
	if len(part.open) < openBytes {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	part.sealed = append(part.sealed, [2]int64{p.store.Size(), int64(len(part.open))})
	_, err := p.store.Write(part.open)
	part.open = part.open[:0]
	return err
}

// mergePart fills g with the groups of one part. Nothing may be added meanwhile.
func (r *Run) mergePart(p *partitions, i int, g *groups) error {
	var buffer []byte
	for _, place := range p.parts[i].sealed {
		buffer = append(buffer[:0], make([]byte, place[1])...)
		if _, err := p.store.ReadAt(buffer, place[0]); err != nil {
			return err
		}
		if r.mergeEntries(buffer, g); len(g.Data) > 1<<31 {
			return ErrInexact
		}
	}
	r.mergeEntries(p.parts[i].open, g)
	p.parts[i].open = nil
	return nil
}

func (r *Run) mergeEntries(entries []byte, g *groups) {
	states := make([]int64, g.stride)
	for len(entries) > 0 {
		hash := uint64(binary.LittleEndian.Uint32(entries)) << 32
		size, width := binary.Uvarint(entries[4:])
		key := entries[4+width:][:size]
		entries = entries[4+width+len(key):]
		for i := range states {
			states[i], width = binary.Varint(entries)
			entries = entries[width:]
		}
		r.mergeStates(g, g.start(key, hash), states)
	}
}

func (r *Run) mergeStates(g *groups, start int64, states []int64) {
	for i, term := range r.Terms {
		term.merge(g.states[int(start)+r.offsets[i]:], states[r.offsets[i]:])
	}
}

// countDistinct takes merged groups, each of which has one value of the distinct argument, into those of the result.
func (w *Worker) countDistinct(merged *groups) error {
	r, term := w.run, w.run.keyTerms[0]
	for i := range merged.hashes {
		value, key := cutKey(merged.At(int64(i)), isString(r.Terms[term].Arg.Type))
		states := merged.states[i*merged.stride:]
		states[r.offsets[term]] = bit(value != nil)
		r.mergeStates(&w.groups, w.groups.start(key, maphash.Bytes(seed, key)), states)
	}
	if w.groups.full() {
		return r.counted.add(&w.groups)
	}
	return nil
}

// columnsOf returns the terms of finished groups.
func (r *Run) columnsOf(g *groups) (columns []Vector, err error) {
	count := len(g.hashes)
	rests := make([][]byte, count)
	for i := range rests {
		rests[i] = g.At(int64(i))
	}
	columns = make([]Vector, len(r.Terms))
	for i, term := range r.Terms {
		if term.Func == Key {
			columns[i] = takeKeys(rests, isString(term.Arg.Type))
		} else if columns[i], err = term.result(g.states[r.offsets[i]:], count, g.stride); err != nil {
			return nil, err
		}
		if term.Func != CountDistinct {
			columns[i].Scale = int(max(r.scales[i].Load()-1, 0))
		}
	}
	return columns, nil
}

// takeKeys takes the first value off each of keys.
func takeKeys(keys [][]byte, areStrings bool) Vector {
	v := Vector{Ints: make([]int64, len(keys)), Nulls: make([]bool, len(keys))}
	if areStrings {
		v.Dict = &Strings{}
	}
	for i := range keys {
		var value []byte
		value, keys[i] = cutKey(keys[i], areStrings)
		if v.Nulls[i] = value == nil; areStrings {
			v.Ints[i] = int64(i)
			v.Dict.add(value)
		} else if value != nil {
			v.Ints[i] = int64(binary.LittleEndian.Uint64(value))
		}
	}
	v.Measure()
	return v
}
