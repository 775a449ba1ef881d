package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"sherd/internal/copyfmt"
	"sherd/internal/remote"
	"sherd/internal/sql"
)

var errDiverged = errors.New("the target lacks rows that the source has changed; nothing else may write to it during an import")

func (b *batch) apply(ctx context.Context, workers []*worker) error {
	return each(ctx, workers, slices.Collect(maps.Values(b.tables)), func(ctx context.Context, w *worker, d *delta) error {
		if err := d.apply(ctx, w); err != nil {
			return fmt.Errorf("apply changes to %s: %w", d.Name, err)
		}
		return nil
	})
}

func (d *delta) apply(ctx context.Context, w *worker) error {
	if d.truncated {
		if err := d.empty(ctx, w); err != nil {
			return err
		}
	}
	remove := d.removeByKey
	if d.Key == nil {
		remove = d.removeByValue
	}
	if err := remove(ctx, w); err != nil {
		return err
	}
	return d.insert(ctx, w)
}

// removeByKey deletes the rows that are gone, and hands their large values to their successors.
func (d *delta) removeByKey(ctx context.Context, w *worker) error {
	heirs := map[string]*row{}
	for _, c := range d.fresh {
		if len(c.kept) > 0 {
			heirs[c.origin] = c.row
		}
	}
	var plain, bequeathing []*copies
	for id, c := range d.gone {
		if heirs[id] != nil {
			bequeathing = append(bequeathing, c)
		} else {
			plain = append(plain, c)
		}
	}
	var match []string
	for i, k := range d.Key {
		// Without the first cast, a domain over an enum has no equality.
		match = append(match, fmt.Sprintf("t.%s::%s %s k.c%d::%[2]s", sql.QuoteIdent(k.Name), d.Columns[d.position(k.Name)].Type, k.Equals, i))
	}
	statement := fmt.Sprintf("DELETE FROM ONLY %s t USING %s WHERE %s", d.Name, arrays(len(d.Key)), strings.Join(match, " AND "))
	deleted, err := d.delete(ctx, w, statement, plain, nil)
	if err != nil {
		return err
	}
	more, err := d.delete(ctx, w, statement, bequeathing, func(values [][]byte) {
		id := image(d.identify(values))
		heirs[id].inherit(&row{values: mapped(values, bytes.Clone)})
		delete(heirs, id)
	})
	if err == nil && (deleted+more != int64(len(d.gone)) || len(heirs) > 0) {
		return errDiverged
	}
	return err
}

// removeByValue deletes all rows that read like those that are gone, and has the surplus
// inserted again. As text, it can compare types that have no equality, such as json.
func (d *delta) removeByValue(ctx context.Context, w *worker) error {
	casts := make([]string, len(d.Columns))
	for i, c := range d.Columns {
		casts[i] = fmt.Sprintf("k.c%d::%s", i, c.Type)
	}
	statement := fmt.Sprintf(`DELETE FROM ONLY %s t WHERE ROW(%s)::text COLLATE "C" IN (SELECT ROW(%s)::text FROM %s)`,
		d.Name, columnList("t.", d.columnNames()), strings.Join(casts, ", "), arrays(len(casts)))
	found := map[string]int{}
	if _, err := d.delete(ctx, w, statement, slices.Collect(maps.Values(d.gone)), func(values [][]byte) { found[image(values)]++ }); err != nil {
		return err
	}
	if len(found) != len(d.gone) {
		return errDiverged
	}
	for id, c := range d.gone {
		if found[id] < c.n {
			return errDiverged
		}
		if d.fresh[id] == nil {
			d.fresh[id] = &copies{row: c.row}
		}
		d.fresh[id].n += found[id] - c.n
	}
	return nil
}

// arrays returns a table k whose columns c0, c1 and so on are the statement's parameters.
func arrays(n int) string {
	calls, names := make([]string, n), make([]string, n)
	for i := range n {
		calls[i], names[i] = fmt.Sprintf("unnest($%d::text[])", i+1), fmt.Sprintf("c%d", i)
	}
	return fmt.Sprintf("ROWS FROM (%s) k (%s)", strings.Join(calls, ", "), strings.Join(names, ", "))
}

// delete runs a statement over the rows' identities. If there is a visit, it gets each deleted row.
func (d *delta) delete(ctx context.Context, w *worker, statement string, rows []*copies, visit func([][]byte)) (int64, error) {
	if len(rows) == 0 {
		return 0, nil
	}
	columns := make([][]*string, len(d.identify(rows[0].values)))
	for _, r := range rows {
		for i, value := range d.identify(r.values) {
			var text *string
			if value != nil {
				text = new(string(value))
			}
			columns[i] = append(columns[i], text)
		}
	}
	if visit != nil {
		statement += " RETURNING " + columnList("t.", d.columnNames())
	}
	result, _ := w.target.Query(ctx, statement, mapped(columns, func(c []*string) any { return c })...)
	for result.Next() {
		visit(result.RawValues())
	}
	return result.CommandTag().RowsAffected(), result.Err()
}

func (d *delta) insert(ctx context.Context, w *worker) error {
	if len(d.fresh) == 0 {
		return nil
	}
	encoder, err := copyfmt.NewEncoder(copyfmt.NewOptions(copyfmt.Text, nil))
	if err != nil {
		return err
	}
	_, err = remote.CopyIn(ctx, w.loader.PgConn(), d.copyIn(), func(out io.Writer) error {
		var line []byte
		for _, c := range d.fresh {
			line = encoder.AppendRow(line[:0], c.values)
			for range c.n {
				if _, err := out.Write(line); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return err
}
