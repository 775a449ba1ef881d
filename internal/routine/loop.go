package routine

import (
	"strconv"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
)

// loop runs any loop. Its head calls pass for each round, until that returns false.
func (f *frame) loop(s *plpgsql.Loop) (j jump, failure error) {
	rounds := 0
	pass := func() bool {
		rounds++
		waiting := f.waiting()
		if failure = f.located(f.runner.Txn.Canceled()); failure == nil {
			j, failure = f.statements(s.Body)
		}
		if f.waiting() == waiting { // so that a long computation holds nothing back
			failure = f.settle(failure)
		}
		f.at = s.Place
		if j == nil || j.Label != "" && j.Label != s.Label {
			return j == nil && failure == nil
		}
		again := j.Continue
		j = nil
		return again && failure == nil
	}
	var err error
	switch {
	case s.Range != nil:
		err = f.overRange(s, pass)
	case s.Rows != nil && s.Rows.Cursor != nil:
		err = f.overCursor(s, pass)
	case s.Rows != nil:
		err = f.overQuery(s, s.Rows, pass)
	case s.Array != nil:
		err = f.overArray(s, pass)
	default:
		for more := true; more && err == nil; more = more && pass() {
			more, err = f.test(s.While)
		}
	}
	if failure == nil {
		failure = f.located(err)
	}
	if s.Targets != nil {
		if failure = f.settle(failure); failure == nil {
			f.setFound(rounds > 0)
		}
	}
	return j, failure
}

func (f *frame) overRange(s *plpgsql.Loop, pass func() bool) error {
	bounds := [3]int64{2: 1}
	for i, bound := range []*plpgsql.SQL{s.Range.From, s.Range.To, s.Range.By} {
		if bound == nil {
			continue
		}
		v, err := f.evaluateAs(bound, pgtype.Int4OID)
		if err != nil {
			return err
		}
		if v.isNull() {
			return pgerr.New(pgerrcode.NullValueNotAllowedDataException, "%s of FOR loop cannot be null", []string{"lower bound", "upper bound", "BY value"}[i])
		}
		bounds[i], _ = strconv.ParseInt(string(v.data), 10, 64)
	}
	if bounds[2] <= 0 {
		return pgerr.New(pgerrcode.InvalidParameterValue, "BY value of FOR loop must be greater than zero")
	}
	sign, counter := int64(1), s.Targets[0].Var
	if s.Range.Reverse {
		sign = -1
	}
	err := f.declare(counter)
	for i := bounds[0]; err == nil && sign*i <= sign*bounds[1]; i += sign * bounds[2] {
		if f.values[counter.Slot] = integer(pgtype.Int4OID, i); !pass() {
			break
		}
	}
	return err
}

func (f *frame) overArray(s *plpgsql.Loop, pass func() bool) error {
	array, err := f.evaluate(s.Array)
	if err != nil {
		return err
	}
	if array.isNull() {
		return pgerr.New(pgerrcode.NullValueNotAllowedDataException, "FOREACH expression must not be null")
	}
	if elements, ok := f.elements(array); ok && s.Slice == 0 && len(s.Targets) == 1 {
		for _, data := range elements {
			if err := f.store(s.Targets[0], plain(elementTypes[array.oid], data)); err != nil || !pass() {
				return err
			}
		}
		return nil
	}
	query := "SELECT pg_catalog.unnest($1)"
	if s.Slice > 0 {
		query = "SELECT sherd.slices($1, " + strconv.Itoa(s.Slice) + ")"
	}
	r, err := f.runText(query, []value{array}, true)
	defer r.close()
	if err != nil {
		return err
	}
	return r.each(func(fields []value) (bool, error) {
		var err error
		element := fields[0]
		switch {
		case len(s.Targets) == 1:
			err = f.store(s.Targets[0], element)
		case element.isNull():
			err = f.storeRow(s.Targets, &shape{}, nil)
		default:
			if element, err = f.coerce(element, record); err == nil && element.row != nil {
				err = f.storeRow(s.Targets, element.row.shape, element.row.fields)
			} else if err == nil {
				err = pgerr.Unsupported("FOREACH cannot take anonymous records apart in a routine that spans nodes")
			}
		}
		return err == nil && pass(), err
	})
}
