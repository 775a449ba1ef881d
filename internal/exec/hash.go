package exec

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/charset"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/wire"
)

// Hash returns the hash of a value of type t, if Go can be sure of it.
func (r *Runner) Hash(t catalog.Type, value []byte, format int16) (int32, bool) {
	if r.Recoded && (t.Collatable || t.Enum) && !charset.IsASCII(value) {
		return 0, false
	}
	if format == wire.Binary {
		return t.Key().HashBinary(value)
	}
	return t.Key().HashText(value)
}

// AskHashes has a node hash values of type t, none of them NULL. It fails as
// PostgreSQL does if one is not valid. The node that it picks must not be busy.
func (r *Runner) AskHashes(view cluster.View, t catalog.Type, values [][]byte, format int16) ([]int32, error) {
	element, elements := uint32(pgtype.TextOID), "pg_catalog.text"
	if format == wire.Binary {
		element, elements = t.Base, t.Bare
	}
	array := wire.AppendArray(nil, element, values)
	return r.ask(view, &node.Statement{SQL: hashQuery(t, elements), Params: [][]byte{array}, ParamFormats: wire.Formats{wire.Binary}})
}

func hashQuery(t catalog.Type, elements string) string {
	return "SELECT " + t.HashSQL("k::"+t.SQL) + " FROM (SELECT pg_catalog.unnest($1::" + elements + "[])) s (k)"
}

// ask runs a query that returns hashes, and leaves out the NULLs.
func (r *Runner) ask(view cluster.View, stmt *node.Statement) (hashes []int32, err error) {
	err = r.consult(view, harmless(func(c *node.Conn) error {
		result, err := c.Run(stmt)
		for _, row := range result.Rows {
			if hash, err := strconv.ParseInt(string(row[0]), 10, 32); err == nil {
				hashes = append(hashes, int32(hash))
			}
		}
		return withoutPosition(err)
	}))
	return hashes, err
}

func (x *run) quickHash(v plan.Value) (int32, bool) {
	if x.isRun(v) {
		return 0, false
	}
	value, format := x.value(v)
	if value == nil || v.Array {
		return 0, false
	}
	return x.Hash(v.Type, value, format)
}

// hashes calls found for each value that is not NULL, and for each element of an array.
func (x *run) hashes(values []plan.Value, found func(i int, hash int32)) error {
	// The values that Go cannot hash go to a node together.
	type kind struct {
		typ    catalog.Type
		format int16
	}
	type question struct {
		indexes []int
		values  [][]byte
	}
	questions := map[kind]*question{}
	hash := func(i int, value []byte, format int16) {
		if hash, ok := x.Hash(values[i].Type, value, format); ok {
			found(i, hash)
			return
		}
		k := kind{values[i].Type, format}
		if questions[k] == nil {
			questions[k] = &question{}
		}
		q := questions[k]
		q.indexes, q.values = append(q.indexes, i), append(q.values, append([]byte{}, value...))
	}
	var batches [][]int
	for i, v := range values {
		if x.eachMember(v, func(value []byte) { hash(i, value, wire.Text) }) {
			continue
		}
		value, format := x.value(v)
		elements, simple := [][]byte{value}, true
		if v.Array && value != nil {
			elements, simple = splitArray(value, format)
		}
		if v.Source == plan.Computed || !simple {
			// The node's replies must not fill the socket while their batch is being written.
			const batchSize = 100
			if last := len(batches) - 1; last < 0 || len(batches[last]) == batchSize || values[batches[last][len(batches[last])-1]].Array {
				batches = append(batches, nil)
			}
			batches[len(batches)-1] = append(batches[len(batches)-1], i)
			continue
		}
		for _, element := range elements {
			if element != nil {
				hash(i, element, format)
			}
		}
	}
	for k, q := range questions {
		hashes, err := x.AskHashes(x.stmt.view, k.typ, q.values, k.format)
		if err != nil {
			return err
		}
		for j, hash := range hashes {
			found(q.indexes[j], hash)
		}
	}
	for _, batch := range batches {
		ask := func() error {
			return x.consult(x.stmt.view, func(c *node.Conn) error { return x.askWhole(c, values, batch, found) })
		}
		var err error
		if slices.ContainsFunc(batch, func(i int) bool { return values[i].Source == plan.Computed && values[i].Hashes.Unsure }) {
			err = x.orUnroute(ask)
		} else {
			err = ask()
		}
		if err != nil {
			return withoutPosition(err)
		}
	}
	return nil
}

// orUnroute undoes a failure of ask that its values have caused, and asks for another plan.
func (x *run) orUnroute(ask func() error) (err error) {
	undone := true
	if x.Txn.Open() {
		undone, err = x.Try(ask)
	} else {
		err = ask()
	}
	if err != nil && undone && !slices.Contains([]string{"08", "40", "57"}, pgerr.From(err).Code[:2]) {
		return errUnroute
	}
	return err
}

// askWhole has a node hash expressions, and arrays that Go did not take apart, in one round trip.
func (x *run) askWhole(c *node.Conn, values []plan.Value, indexes []int, found func(i int, hash int32)) error {
	if x.plan.SequenceState {
		x.sequences.claim(c)
	}
	for _, i := range indexes {
		v := values[i]
		if v.Source != plan.Computed {
			value, format := x.value(v)
			c.Send(&node.Statement{SQL: hashQuery(v.Type, v.Type.Bare), Params: [][]byte{value}, ParamFormats: wire.Formats{format}})
			continue
		}
		stmt, err := x.statement(v.Hashes, nil, nil)
		if err != nil {
			c.Spend()
			return err
		}
		stmt.ID = v.Hashes.ID
		c.Send(stmt)
	}
	err := c.Sync()
	for err == nil && c.Busy() {
		var kind byte
		var body []byte
		if kind, body, err = c.Receive(); kind == 'C' {
			indexes = indexes[1:]
		} else if kind == 'D' {
			if hash, err := strconv.ParseInt(string(wire.Row(nil, body)[0]), 10, 32); err == nil {
				found(indexes[0], int32(hash))
			}
		}
	}
	return err
}

// splitArray returns the elements of an array. As text, it must have one dimension and need no unescaping.
func splitArray(array []byte, format int16) (elements [][]byte, ok bool) {
	if format == wire.Binary {
		return wire.Elements(array)
	}
	list, opened := bytes.CutPrefix(array, []byte("{"))
	list, closed := bytes.CutSuffix(list, []byte("}"))
	if !opened || !closed || bytes.ContainsAny(list, "{}\\ \t\r\n\v\f") {
		return nil, false
	}
	for element := range bytes.SplitSeq(list, []byte(",")) {
		if len(element) >= 2 && element[0] == '"' && element[len(element)-1] == '"' {
			element = element[1 : len(element)-1]
		} else if len(element) == 0 {
			continue
		} else if bytes.EqualFold(element, []byte("null")) {
			return nil, false // its meaning depends on array_nulls
		}
		if elements = append(elements, element); bytes.ContainsRune(element, '"') {
			return nil, false
		}
	}
	return elements, true
}
