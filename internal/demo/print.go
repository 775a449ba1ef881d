package demo

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

const indent = "    "

// printer lays out the demo's output. It keeps the first write error.
type printer struct {
	w   io.Writer
	err error
}

func (p *printer) heading(text string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.w, text+"\n\n")
	}
}

func (p *printer) block(text string) {
	p.heading(indent + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+indent))
}

// table prints rows in aligned columns, with a rule under the first.
func (p *printer) table(rows [][]string) {
	rule := make([]string, len(rows[0]))
	for i, name := range rows[0] {
		rule[i] = strings.Repeat("-", utf8.RuneCountInString(name))
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range slices.Concat(rows[:1], [][]string{rule}, rows[1:]) {
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t")) // A Builder does not fail.
	}
	_ = columns.Flush()
	p.block(text.String())
}

// plan prints the first rows of an EXPLAIN.
func (p *printer) plan(rows [][]string) {
	lines := slices.Concat(rows...)
	if len(lines) > planLines {
		lines = append(lines[:planLines], "...")
	}
	p.block("EXPLAIN says:\n  " + strings.Join(lines, "\n  "))
}
