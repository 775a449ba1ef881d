package vector

import (
	"bytes"
	"hash/maphash"
)

var seed = maphash.MakeSeed()

// dictionary numbers distinct strings in the order of their arrival. The zero value is empty.
type dictionary struct {
	Strings
	// A slot that is in use has the upper half of a string's hash, and then its number from 1.
	slots []uint64
}

const hashHalf = 1<<64 - 1<<32

// find returns the number of a string, which it adds if need be.
func (d *dictionary) find(value []byte) (number int64, added bool) {
	if 2*len(d.Ends) >= len(d.slots) {
		d.slots = grown(d.slots)
	}
	hash, mask := maphash.Bytes(seed, value), uint64(len(d.slots)-1)
	for i := hash >> 32 & mask; ; i = (i + 1) & mask {
		switch slot := d.slots[i]; {
		case slot == 0:
			d.add(value)
			d.slots[i] = hash&hashHalf | uint64(len(d.Ends))
			return int64(len(d.Ends) - 1), true
		case (slot^hash)&hashHalf == 0 && bytes.Equal(d.At(int64(uint32(slot))-1), value):
			return int64(uint32(slot)) - 1, false
		}
	}
}

// grown returns twice the slots of a hash table.
func grown(old []uint64) []uint64 {
	slots := make([]uint64, max(2*len(old), 16))
	mask := uint64(len(slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		i := slot >> 32 & mask
		for slots[i] != 0 {
			i = (i + 1) & mask
		}
		slots[i] = slot
	}
	return slots
}
