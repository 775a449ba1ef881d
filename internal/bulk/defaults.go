package bulk

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/copyfmt"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

// usedDefault is a default that the COPY may evaluate.
type usedDefault struct {
	catalog.Column
	catalog.Effects
	field int // the place in the file of a column that may hold the DEFAULT marker, or else -1
	timed bool
}

func (c *command) usedDefaults() (used []usedDefault, err error) {
	inFile := c.fileColumns()
	for _, column := range c.table.Columns {
		d := usedDefault{Column: column, field: slices.Index(inFile, column.Name)}
		if column.Default == "" || d.field >= 0 && c.option("default") == nil {
			continue
		}
		if d.Effects, err = c.view.Code(column.Default); err != nil {
			return nil, err
		}
		tree, err := bind.ParseFragment("SELECT " + column.Default)
		if err != nil {
			return nil, err
		}
		d.timed = plan.UsesTime(tree)
		used = append(used, d)
	}
	return used, nil
}

// fill is a column whose default the coordinator puts in: the key, which it must
// know, and whatever a worker would get wrong.
type fill struct {
	usedDefault
	// A default that is not volatile is computed once, for the first row that needs it.
	known bool
	value []byte
}

func (f *fill) volatile() bool { return f.Has(catalog.Volatile | catalog.UsesSequences) }

// asksLater reports whether the home node may be needed after the first batch.
func (f *fill) asksLater() bool { return f.volatile() || f.field >= 0 }

// atHome makes a query run on the home node, and not on one that is in the COPY.
const atHome = "/* COPY */ "

func (l *loader) planFills(defaults []usedDefault) error {
	timed := false
	for _, d := range defaults {
		isKey := l.distributed() && d.Name == l.table.Columns[l.table.Key].Name
		digits, _ := l.Txn.Settings.Get("extra_float_digits")
		switch {
		case d.Refusal != "":
			return plan.Refuse(d.Effects)
		case !isKey && !d.timed && (l.allAtHome() || !d.Has(catalog.UsesHome)):
			continue
		case d.Has(catalog.WritesReference | catalog.Manages):
			return pgerr.Unsupported("COPY cannot compute the default of column %q, which changes other nodes", d.Name).
				WithHint("Give the column's values in the data, or use INSERT.")
		case !l.binary && (d.Type.Base == pgtype.Float4OID || d.Type.Base == pgtype.Float8OID) && (digits == "0" || strings.HasPrefix(digits, "-")):
			return pgerr.Unsupported("COPY would round the default of column %q", d.Name).WithHint("Set extra_float_digits to 1.")
		}
		l.fills, timed = append(l.fills, &fill{usedDefault: d}), timed || d.timed
	}
	if !timed {
		return nil
	}
	// The transaction's time may have to be fetched from a worker, which is free only now.
	_, err := l.Query("SELECT pg_catalog.now()", exec.Args{Prefix: atHome}, exec.Discard)
	return err
}

// fileSQL returns the SQL for a default whose binary result is the field's value.
func (l *loader) fileSQL(f *fill) string {
	value := "(" + f.Default + ")::" + f.Type.Bare // the node applies the modifier, by the rules of assignment
	switch {
	case l.binary:
		return value
	case f.Type.Base == pgtype.TimestamptzOID:
		// Under some date styles, the zone's abbreviation would read back as another zone.
		value = "(pg_catalog.to_json(" + value + ") OPERATOR(pg_catalog.#>>) '{}')"
	case f.Type.Base == pgtype.BPCharOID: // its cast would drop trailing spaces
		value = "pg_catalog.textin(pg_catalog.bpcharout(" + value + "))"
	}
	return "pg_catalog.convert_to(" + value + "::pg_catalog.text, " + sql.QuoteLiteral(l.file) + ")"
}

// fillDefaults puts the defaults into the rows. It draws exactly the values that
// they need, in the order of the input.
func (l *loader) fillDefaults(batch []waiting) error {
	if len(l.fills) == 0 {
		return nil
	}
	needs := make([][]byte, len(l.fills)) // by fill, then by row
	var asked []int
	var columns []string
	args := exec.Args{Prefix: atHome, ParamFormats: binaryFormat, ResultFormats: binaryFormat}
	count := 1
	for i, f := range l.fills {
		if needs[i] = l.needs(f, batch); f.known || !slices.Contains(needs[i], 1) {
			continue
		}
		column := l.fileSQL(f)
		if f.volatile() {
			count = len(batch)
		}
		if f.volatile() && f.field >= 0 {
			args.Params = append(args.Params, needs[i])
			column = fmt.Sprintf("CASE pg_catalog.get_byte($%d::pg_catalog.bytea, sherd_row) WHEN 1 THEN %s END", len(args.Params), column)
		}
		asked, columns = append(asked, i), append(columns, column)
	}
	var drawn [][]byte
	if len(asked) > 0 {
		query := "SELECT " + strings.Join(columns, ", ") + " FROM pg_catalog.generate_series(0, " + strconv.Itoa(count-1) + ") sherd_row"
		_, err := l.Query(query, args, exec.Rows(func(body []byte) error {
			drawn = wire.Row(drawn, bytes.Clone(body))
			return nil
		}))
		if err != nil {
			e := pgerr.From(err)
			e.Position = 0
			return e
		}
	}
	added := make([][]byte, 0, l.added)
	for row := range batch {
		for column, i := range asked {
			if f := l.fills[i]; !f.known {
				f.value, f.known = drawn[row*len(asked)+column], !f.volatile()
			}
		}
		if err := l.fillRow(&batch[row].row, added, func(i int) bool { return needs[i][row] == 1 }); err != nil {
			return err
		}
	}
	return nil
}

// needs returns, for each row, 1 if it takes the default.
func (l *loader) needs(f *fill, batch []waiting) []byte {
	needs := make([]byte, len(batch))
	for i := range batch {
		if f.field < 0 || l.fields.Field(batch[i].row, f.field).Kind == copyfmt.Default {
			needs[i] = 1
		}
	}
	return needs
}

// fillRow puts in the current value of each fill that the row needs. added is scratch.
func (l *loader) fillRow(row *copyfmt.Row, added [][]byte, needs func(fill int) bool) (err error) {
	for i, f := range l.fills {
		if f.field < 0 {
			added = append(added, f.value)
		} else if needs(i) {
			if *row, err = l.fields.Replace(*row, f.field, f.value); err != nil {
				return err
			}
		}
	}
	if len(added) > 0 {
		*row, err = l.fields.Prepend(*row, added)
	}
	l.arena = append(l.arena, row.Raw...)
	row.Raw = l.arena[len(l.arena)-len(row.Raw):]
	return err
}
