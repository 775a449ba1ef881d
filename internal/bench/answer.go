package bench

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrWrongAnswer marks a result that differs from plain PostgreSQL's, or a load that lost or gained rows.
var ErrWrongAnswer = errors.New("wrong answer")

// An answer is a query's rows in order.
type answer [][]value

// A value is a column in text format.
type value struct {
	text string
	null bool
}

func (v value) String() string {
	if v.null {
		return "NULL"
	}
	return strconv.Quote(v.text)
}

func answerOf(result *pgconn.Result) answer {
	rows := make(answer, len(result.Rows))
	for i, row := range result.Rows {
		for _, column := range row {
			rows[i] = append(rows[i], value{string(column), column == nil})
		}
	}
	return rows
}

// mustEqual describes the first difference from want.
func (a answer) mustEqual(want answer) error {
	if len(a) != len(want) {
		return fmt.Errorf("%w: %d rows, want %d", ErrWrongAnswer, len(a), len(want))
	}
	for i := range a {
		if !slices.Equal(a[i], want[i]) {
			return fmt.Errorf("%w: row %d is %v, want %v", ErrWrongAnswer, i+1, a[i], want[i])
		}
	}
	return nil
}
