package columnar

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/google/uuid"

	"sherd/internal/catalog"
	"sherd/internal/chunk"
	"sherd/internal/vector"
)

// Terms are what a ticket for sherd.read_chunks allows.
type Terms struct {
	Schema, Table string
	Columns       []string
	Only          bool
	// Guarded says that the caller is not to see all the rows.
	Guarded bool
}

// Reading is one pass over some columns of a table's chunks.
type Reading struct {
	sieve  Sieve
	enough int
	keys   []cacheKey
	// cached has those columns of the chunks that the nodes need not send.
	cached map[uuid.UUID][][]byte
	// Origin asks for one more column, the name of each row's table.
	Origin bool
}

// NewReading returns that of the sieve's columns. If enough is not 0, a node may stop after that many rows.
func NewReading(r *catalog.Relation, sieve Sieve, enough int) *Reading {
	reading := &Reading{sieve: sieve, enough: enough}
	for _, c := range sieve.Columns {
		reading.keys = append(reading.keys, cacheKey{r.Columnar.Edition, c.Name})
	}
	reading.cached = shared.find(reading.keys)
	return reading
}

// Request returns the second argument of sherd.read_chunks.
func (r *Reading) Request() string {
	type bound struct {
		Column int    `json:"i"`
		Low    string `json:"low,omitempty"`
		High   string `json:"high,omitempty"`
	}
	request := struct {
		Bounds []bound
		Cached []uuid.UUID
		Hashes []int32 `json:",omitzero"`
		Enough int     `json:",omitzero"`
	}{[]bound{}, []uuid.UUID{}, r.sieve.Hashes, r.enough}
	for _, b := range vector.Bounds(r.sieve.Filter, r.sieve.Constants) {
		request.Bounds = append(request.Bounds, bound{b.Column + 1, b.Low, b.High})
	}
	for id := range r.cached {
		request.Cached = append(request.Cached, id)
	}
	text, _ := json.Marshal(request) // it is only strings and numbers
	return string(text)
}

// Part is a chunk, or some of the rows that are in none.
type Part struct {
	vector.Source
	// Packed says which.
	Packed bool
	id     uuid.UUID
	table  string
}

// Intake makes parts of the rows that one node sends. A row has the three columns of sherd.read_chunks or, if
// those are NULL, the values of an ordinary row behind them. All are in binary format.
type Intake struct {
	*Reading
	use func(Part) error

	part Part
	data [][]byte // of the chunk at hand, if there is one

	builders   []*vector.Builder
	rows, size int
}

// From returns an Intake that passes each part to use, which may keep it.
func (r *Reading) From(use func(Part) error) *Intake { return &Intake{Reading: r, use: use} }

// Add takes a row.
func (in *Intake) Add(row [][]byte) error {
	if row[0] == nil {
		return in.addValues(row[3:])
	}
	switch number := int(integer(row[1])); {
	case number == 0:
		if err := in.endChunk(); err != nil {
			return err
		}
		in.part, in.data = Part{Packed: true, id: uuid.UUID(row[0]), table: string(row[2])}, make([][]byte, len(in.keys))
	case number < 0:
		in.part.Rows = -number
	default:
		in.data[number-1] = bytes.Clone(row[2])
	}
	return nil
}

func (in *Intake) endChunk() error {
	part, data := in.part, in.data
	if in.data = nil; data == nil {
		return nil
	}
	if cached, ok := in.cached[part.id]; ok {
		data = cached
	} else if !slices.ContainsFunc(data, func(d []byte) bool { return !chunk.Intact(d) }) { // it may be repaired
		shared.add(in.keys, part.id, data)
	}
	part.Column = func(i int, scratch *vector.Scratch) (vector.Vector, error) {
		if i == len(data) {
			origin := vector.Of(0, []byte(part.table))
			origin.Ints = vector.Fill(scratch.Ints(part.Rows), 0)
			return origin, nil
		}
		v, err := shared.decode(in.keys[i], part.id, data[i], part.Rows, scratch)
		return v, damaged(err, part.table, in.sieve.Columns[i])
	}
	return in.use(part)
}

func (in *Intake) addValues(values [][]byte) error {
	if err := in.endChunk(); err != nil {
		return err
	}
	if in.rows == 0 {
		in.builders = nil
		for _, c := range in.sieve.Columns {
			in.builders = append(in.builders, vector.NewBuilder(c.Type.Base))
		}
		if in.Origin {
			in.builders = append(in.builders, vector.NewBuilder(0))
		}
	}
	for i, b := range in.builders {
		in.size += b.Add(values[i])
	}
	const partRows, partBytes = 1 << 15, 8 << 20
	if in.rows++; in.rows < partRows && in.size < partBytes {
		return nil
	}
	return in.End()
}

// End passes on what is left.
func (in *Intake) End() error {
	if err := in.endChunk(); err != nil || in.rows == 0 {
		return err
	}
	columns := make([]vector.Vector, len(in.builders))
	for i, b := range in.builders {
		columns[i] = b.Vector()
	}
	part := Part{Source: vector.Loaded(in.rows, columns)}
	in.rows, in.size = 0, 0
	return in.use(part)
}
