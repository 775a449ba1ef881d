package vector

import (
	"encoding/binary"
	"io"
	"sync"
	"sync/atomic"

	"sherd/internal/ram"
	"sherd/internal/spool"
)

// partitions holds the groups that a worker has set aside, divided by their hash so that each part can be merged by itself.
type partitions struct {
	parts *[partCount]part
	store spool.Spool
}

type part struct {
	open   []int64
	blocks [][]int64
	stored [][2]int64 // the offsets and words of the blocks that are in store
}

const (
	partBits  = 8
	partCount = 1 << partBits
	// blockWords is the usual size of a block.
	blockWords = 1 << 12
)

var (
	// held counts the words of the full blocks that all runs keep in memory. Beyond heldWords, blocks wait in files.
	held       atomic.Int64
	heldWords  = ram.Size() / 32 / 8
	freeBlocks = sync.Pool{New: func() any { return new([blockWords]int64) }}
)

// add empties g.
func (p *partitions) add(g *groups) error {
	if p.parts == nil {
		p.parts = new([partCount]part)
	}
	defer g.reset()
	for words := g.words; len(words) > 0; {
		to, size := &p.parts[uint64(words[0])>>(64-partBits)], keyLength(words[0])+g.stride
		if len(to.open)+size > blockWords && len(to.open) > 0 {
			if err := p.seal(to); err != nil {
				return err
			}
		}
		for _, word := range words[:size] { //nolint:staticcheck // they are too few for one append to pay
			to.open = append(to.open, word)
		}
		words = words[size:]
	}
	return nil
}

func (p *partitions) seal(to *part) error {
	if size := int64(cap(to.open)); held.Load()+size <= heldWords {
		held.Add(size)
		to.blocks, to.open = append(to.blocks, to.open), freeBlocks.Get().(*[blockWords]int64)[:0]
		return nil
	}
	to.stored = append(to.stored, [2]int64{p.store.Size(), int64(len(to.open))})
	err := binary.Write(&p.store, binary.LittleEndian, to.open)
	to.open = to.open[:0]
	return err
}

// take passes each block of part i to use, and frees it.
func (p *partitions) take(i int, use func(words []int64) error) error {
	if p.parts == nil {
		return nil
	}
	from := &p.parts[i]
	defer from.free()
	for _, block := range append(from.blocks, from.open) {
		if err := use(block); err != nil {
			return err
		}
	}
	for _, place := range from.stored {
		from.open = append(from.open[:0], make([]int64, place[1])...)
		err := binary.Read(io.NewSectionReader(&p.store, place[0], 8*place[1]), binary.LittleEndian, from.open)
		if err == nil {
			err = use(from.open)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *part) free() {
	for i, block := range append(p.blocks, p.open) {
		if i < len(p.blocks) {
			held.Add(-int64(cap(block)))
		}
		if cap(block) == blockWords {
			freeBlocks.Put((*[blockWords]int64)(block[:blockWords]))
		}
	}
	*p = part{}
}

func (p *partitions) close() {
	for i := 0; p.parts != nil && i < partCount; i++ {
		p.parts[i].free()
	}
	p.store.Close()
}
