package exec

import (
	"slices"

	"sherd/internal/plan"
	"sherd/internal/wire"
)

// finishFormats returns the client's formats, and binary for the columns that are only sorted by.
func (x *run) finishFormats(f *plan.Finish) wire.Formats {
	width := f.Width
	for _, key := range f.Order {
		width = max(width, key.Column+1)
	}
	formats := make(wire.Formats, width)
	for i := range formats {
		if formats[i] = wire.Binary; i < f.Width {
			formats[i] = x.args.ResultFormats.At(i)
		}
	}
	return formats
}

// interleaveSorted passes on the rows of sorted streams in order, holding one of each.
// Every stream has its first row at hand.
func (x *run) interleaveSorted(f *plan.Finish, streams []stream, sink Sink) (Result, error) {
	from, to, _ := x.window(f)
	heads := make([][][]byte, len(streams))
	for i, s := range streams {
		if s.row != nil {
			heads[i] = wire.Row(nil, s.row)
		}
	}
	result := Result{Verb: "SELECT"}
	var row []byte
	for position := int64(0); ; position++ {
		least := -1
		for i, s := range streams {
			if s.row != nil && (least < 0 || compareRows(f.Order, heads[i], heads[least]) < 0) {
				least = i
			}
		}
		if least < 0 {
			return result, nil
		}
		s := &streams[least]
		if from <= position && position < to {
			row = wire.AppendRow(row[:0], heads[least][:f.Width])
			s.row = row
			if err := s.pass(sink); err != nil {
				return result, err
			}
			result.Count++
		}
		if err := s.next(); err != nil {
			return result, err
		}
		if s.row != nil {
			heads[least] = wire.Row(heads[least][:0], s.row)
		}
	}
}

// interleaveDealt returns RETURNING's rows in the order in which their rows were given.
// order holds the node that each went to.
func interleaveDealt(order []int32, streams []stream, sink Sink) error {
	for _, id := range order {
		s := &streams[slices.IndexFunc(streams, func(s stream) bool { return s.share.node.ID == id })]
		if s.row == nil {
			continue
		}
		if err := s.pass(sink); err != nil {
			return err
		}
		if err := s.next(); err != nil {
			return err
		}
	}
	return nil
}
