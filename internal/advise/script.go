package advise

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"sherd/internal/sql"
)

type script struct{ strings.Builder }

// A name can hold a line break, which would end a comment.
var oneLine = strings.NewReplacer("\n", " ", "\r", " ")

func (s *script) comment(format string, args ...any) {
	s.WriteString("-- " + oneLine.Replace(fmt.Sprintf(format, args...)) + "\n")
}

func (s *script) statement(format string, args ...any) {
	s.WriteString(fmt.Sprintf(format, args...) + ";\n")
}

func (s *script) section(title string, body *script) {
	if body.Len() > 0 {
		s.WriteString("-- " + title + "\n" + body.String() + "\n")
	}
}

func list(names []string, write func(string) string) string {
	written := make([]string, len(names))
	for i, name := range names {
		written[i] = write(name)
	}
	return strings.Join(written, ", ")
}

// placement returns the calls that place each table, parents first.
func (a *advisor) placement() string {
	if len(a.tables) == 0 {
		return "-- The database has no tables.\n"
	}
	p := &placer{placed: map[*table]bool{}, anchors: map[*family]*table{}}
	for _, k := range []kind{reference, distributed, local} {
		for _, t := range a.tables {
			if t.kind == k {
				p.add(t)
			}
		}
	}
	return p.String()
}

type placer struct {
	script
	placed  map[*table]bool
	anchors map[*family]*table // the first of each family
}

// add places t after what it refers to. Tables that refer to each other share a statement.
func (p *placer) add(t *table) {
	if p.placed[t] {
		return
	}
	cycle := []*table{t}
	for _, ancestor := range p.ancestors(t, nil) {
		if ancestor == t {
			continue
		}
		if slices.Contains(p.ancestors(ancestor, nil), t) {
			cycle = append(cycle, ancestor)
		} else {
			p.add(ancestor)
		}
	}
	var calls []string
	for _, t := range cycle {
		p.placed[t] = true
		about := fmt.Sprintf("%s (about %s rows, %s)", t.Name, humanize.Comma(t.Rows), humanize.Bytes(uint64(t.Bytes)))
		if t.kind == local {
			p.comment("%s stays local: %s.", about, t.reason)
			continue
		}
		p.comment("%s: %s.", about, t.reason)
		if t.kind == distributed && !t.key.NotNull && t.fill == nil && t.avoidsNotNull() {
			p.comment("Its key has no NULL now, and will accept none.")
		}
		calls = append(calls, p.call(t))
	}
	if len(calls) > 0 {
		p.statement("SELECT %s", strings.Join(calls, ",\n       "))
	}
}

// ancestors appends the unplaced tables that t refers to, at any depth.
func (p *placer) ancestors(t *table, found []*table) []*table {
	for _, l := range t.Links {
		remains := l.enforceable() || t.family != nil && t.family == l.parent.family
		if l.declared() && remains && !p.placed[l.parent] && !slices.Contains(found, l.parent) {
			found = p.ancestors(l.parent, append(found, l.parent))
		}
	}
	return found
}

func (p *placer) call(t *table) string {
	if t.kind == reference {
		return fmt.Sprintf("create_reference_table(%s)", sql.QuoteLiteral(t.Name))
	}
	var with string
	if anchor := p.anchors[t.family]; anchor != nil {
		with = ", colocate_with => " + sql.QuoteLiteral(anchor.Name)
	} else if t.family != nil {
		p.anchors[t.family] = t
	}
	return fmt.Sprintf("create_distributed_table(%s, %s%s)", sql.QuoteLiteral(t.Name), sql.QuoteLiteral(t.key.Name), with)
}
