package advise

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"sherd/internal/remote"
	"sherd/internal/sql"
)

// prober looks for rows that would make a piece of advice fail. A search that takes too
// long, or is not allowed, finds nothing: the advice's own constraints check again.
type prober struct {
	query   func(string) pgx.Row
	answers map[string]bool
	err     error // the first; later searches find nothing
}

func newProber(ctx context.Context, conn *pgx.Conn) (*prober, error) {
	_, err := conn.Exec(ctx, "SET statement_timeout = '5s'")
	return &prober{query: func(q string) pgx.Row { return conn.QueryRow(ctx, q) }, answers: map[string]bool{}}, err
}

func (p *prober) finds(format string, args ...any) bool {
	query := "SELECT EXISTS (SELECT FROM " + fmt.Sprintf(format, args...) + ")"
	found, known := p.answers[query]
	if known || p.err != nil {
		return found
	}
	err := p.query(query).Scan(&found)
	if err != nil && !remote.Failed(err, pgerrcode.QueryCanceled, pgerrcode.InsufficientPrivilege, pgerrcode.UndefinedFunction) {
		p.err = err
	}
	p.answers[query] = found
	return found
}

func (p *prober) hasNulls(t *table, c *column) bool {
	return !c.NotNull && p.finds("%s WHERE %s IS NULL", t.Name, sql.QuoteIdent(c.Name))
}

// hasOrphans reports whether some row of the link's child has no parent.
func (p *prober) hasOrphans(l *link) bool {
	return (!l.Valid || !l.required() || l.On != l.child.Name) &&
		p.finds("%s c WHERE NOT EXISTS (SELECT FROM %s p WHERE %s)", l.child.Name, l.To, l.join("c", "p"))
}

// crosses reports whether some row refers to a row that has, or will have, another key.
func (p *prober) crosses(l *link) bool {
	return p.finds("%s c JOIN %s p ON %s WHERE %s <> %s", l.On, l.To, l.join("c", "p"), l.child.keyValue("c"), l.parent.keyValue("p"))
}

// keyValue returns an expression for the key that a row has once it is filled.
func (t *table) keyValue(alias string) string {
	own := alias + "." + sql.QuoteIdent(t.key.Name)
	if t.fill == nil {
		return own
	}
	parent := alias + "p"
	copied := fmt.Sprintf("(SELECT %s FROM %s %s WHERE %s)", t.fill.parent.keyValue(parent), t.fill.To, parent, t.fill.join(alias, parent))
	if t.column(t.key.Name) == nil {
		return copied
	}
	return "coalesce(" + own + ", " + copied + ")"
}

func (l *link) join(child, parent string) string {
	terms := make([]string, len(l.Columns))
	for i, name := range l.Columns {
		terms[i] = fmt.Sprintf("%s.%s = %s.%s", parent, sql.QuoteIdent(l.Targets[i]), child, sql.QuoteIdent(name))
	}
	return strings.Join(terms, " AND ")
}
