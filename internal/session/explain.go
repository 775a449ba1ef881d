package session

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

// explainOptions is what Sherd needs to know of EXPLAIN's options.
type explainOptions struct {
	analyze, generic bool
	format           string
	// estimate is an EXPLAIN with those options that make sense without ANALYZE.
	estimate string
}

func readExplainOptions(options []*pg.Node) explainOptions {
	o, kept := explainOptions{format: "text"}, []string{}
	for _, node := range options {
		option := node.GetDefElem()
		value := strings.ToLower(option.Arg.GetString_().GetSval())
		if number := option.Arg.GetInteger(); number != nil {
			value = strconv.Itoa(int(number.Ival))
		}
		on := !slices.Contains([]string{"false", "off", "0"}, value)
		switch option.Defname {
		case "analyze":
			o.analyze = on
		case "generic_plan":
			o.generic, kept = on, append(kept, "generic_plan "+strconv.FormatBool(on))
		case "format":
			o.format = value
		case "verbose", "costs", "settings":
			kept = append(kept, option.Defname+" "+strconv.FormatBool(on))
		}
	}
	o.estimate = "EXPLAIN (" + strings.Join(append(kept, "FORMAT "+sql.QuoteIdent(o.format)), ", ") + ") "
	return o
}

// explained returns where the statement begins in the text of an EXPLAIN.
func explained(text string, stmt *pg.ExplainStmt) int {
	tokens := slices.Collect(sql.Tokens(text))
	next := 1 + len(stmt.Options)
	if len(stmt.Options) > 0 && text[tokens[1].Start] == '(' {
		next = 1 + slices.IndexFunc(tokens, func(t sql.Token) bool { return text[t.Start] == ')' })
	}
	return tokens[next].Start
}

func (s *Session) explain(stmt *exec.Statement, explain *pg.ExplainStmt, args *exec.Args, sink exec.Sink) (exec.Result, error) {
	options, start := readExplainOptions(explain.Options), explained(stmt.Text, explain)
	description, err := s.describeAtHome(stmt.Text, stmt.Declared)
	if err != nil {
		return exec.Result{}, err
	}
	query, err := s.inner(stmt, start)
	inner := &exec.Args{Params: args.Params, ParamFormats: args.ParamFormats}
	if execute := query.Utility.GetExecuteStmt(); execute != nil && err == nil {
		var p *prepared
		if p, inner, err = s.bindSQL(execute, &exec.Args{}); err == nil {
			query = &p.Statement
		}
	}
	if err != nil {
		return exec.Result{}, err
	}
	if query.Utility != nil || options.generic {
		switch local, err := s.needsOnlyHome(query); {
		case err != nil:
			return exec.Result{}, err
		case local && (!options.analyze || options.generic):
			return s.runner.AtHome(stmt, catalog.Effects{}, args, sink)
		case query.Utility != nil:
			return exec.Result{}, pgerr.Unsupported("this kind of statement can be explained only on local tables, and without ANALYZE").
				WithHint("Explain its query alone.")
		}
	}
	e, err := s.runner.Explain(query, inner, exec.ExplainOptions{
		Prefix: stmt.Text[:start], Estimate: options.estimate, Analyze: options.analyze && !options.generic, Generic: options.generic,
	})
	if err != nil {
		return exec.Result{}, err
	}
	lines, err := explanationLines(e, options.format)
	if err != nil {
		return exec.Result{}, err
	}
	if args.Describe {
		sink.Describe(description.RowBody)
	}
	for _, line := range lines {
		if err := sink.Row(wire.AppendRow(nil, [][]byte{append([]byte{}, s.runner.Charset.Show(line)...)})); err != nil {
			return exec.Result{}, err
		}
	}
	return tag("EXPLAIN"), nil
}

// needsOnlyHome reports whether the home node has all that a statement reads.
func (s *Session) needsOnlyHome(query *exec.Statement) (bool, error) {
	source := query.Text
	if query.Utility.GetDeclareCursorStmt() != nil {
		source = source[after(source, "for", 2):]
	} else if query.Utility.GetCreateTableAsStmt() != nil {
		source = source[after(source, "as", 2):]
	}
	view, err := s.runner.View()
	if err != nil {
		return false, err
	}
	effects, err := view.Code(source)
	return effects.Refusal == "" && query.Utility.GetRefreshMatViewStmt() == nil, err
}

func explanationLines(e *exec.Explanation, format string) ([]string, error) {
	switch {
	case e.Plain:
		return e.Stages[0].Nodes[0].Lines, nil
	case format == "text":
		return e.Text(), nil
	case format == "xml":
		text, err := e.XML()
		return []string{text}, err
	case format == "yaml":
		text, err := e.YAML()
		return []string{text}, err
	}
	text, err := e.JSON()
	return []string{string(text)}, err
}
