package bulk

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/copyfmt"
	"sherd/internal/sql"
)

// place is a span of the statement's text.
type place struct{ start, end int }

// find returns the first of these keywords or signs outside parentheses, or the end of the text.
func (c *command) find(words ...string) place {
	depth, word := 0, ""
	for token := range sql.Tokens(c.text) {
		isName := word == "."
		word = strings.ToLower(c.text[token.Start:token.End])
		if word == ")" {
			depth--
		}
		if depth == 0 && !isName && slices.Contains(words, word) {
			return place{token.Start, token.End}
		}
		if word == "(" {
			depth++
		}
	}
	return place{len(c.text), len(c.text)}
}

// namesFile reports whether a string follows p. The tree cannot tell the file ” from STDIN.
func (p place) namesFile(text string) bool {
	for token := range sql.Tokens(text[p.end:]) {
		return token.Kind == sql.String
	}
	return false
}

// where returns the WHERE clause with its keyword, or "".
func (c *command) where() string { return c.text[c.find("where").start:] }

// option returns the named option, or nil.
func (c *command) option(name string) *pg.DefElem {
	for _, n := range c.stmt.Options {
		if option := n.GetDefElem(); option.Defname == name {
			return option
		}
	}
	return nil
}

// value returns the text of an option's argument. It is "" if the option is not given.
func (c *command) value(name string) string {
	if option := c.option(name); option != nil {
		return argument(option.Arg)
	}
	return ""
}

func (c *command) ignoresErrors() bool { return strings.EqualFold(c.value("on_error"), "ignore") }

// argument reads an option's argument as PostgreSQL's defGetString does.
func argument(arg *pg.Node) string {
	switch v := arg.GetNode().(type) {
	case nil:
		return "true"
	case *pg.Node_Boolean:
		return strconv.FormatBool(v.Boolean.Boolval)
	case *pg.Node_Integer:
		return strconv.Itoa(int(v.Integer.Ival))
	case *pg.Node_Float:
		return v.Float.Fval
	case *pg.Node_AStar:
		return "*"
	case *pg.Node_List:
		return strings.Join(bind.Names(v.List.Items), ".")
	}
	return arg.GetString_().GetSval()
}

func nameList(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = sql.QuoteIdent(name)
	}
	return "(" + strings.Join(quoted, ", ") + ")"
}

// fileColumns returns the names of the table's columns that the file holds.
func (c *command) fileColumns() []string {
	list := bind.Names(c.stmt.Attlist)
	for _, column := range c.table.Columns {
		if len(c.stmt.Attlist) == 0 && !column.Generated {
			list = append(list, column.Name)
		}
	}
	return list
}

// forced reports whether a FORCE option applies to column i. A name means the first column that has it.
func (c *command) forced(option string, columns []string, i int) bool {
	arg := c.option(option).GetArg()
	return arg.GetAStar() != nil || slices.Contains(bind.Names(arg.GetList().GetItems()), columns[i]) && slices.Index(columns, columns[i]) == i
}

// fileOptions describes a file of these columns. A node must have accepted the statement.
func (c *command) fileOptions(columns []string) copyfmt.Options {
	format := map[string]copyfmt.Format{"csv": copyfmt.CSV, "binary": copyfmt.Binary}[c.value("format")]
	o := copyfmt.NewOptions(format, nil)
	for i, name := range columns {
		o.Columns = append(o.Columns, copyfmt.Column{
			Name: name, ForceNull: c.forced("force_null", columns, i), ForceNotNull: c.forced("force_not_null", columns, i), ForceQuote: c.forced("force_quote", columns, i),
		})
	}
	for name, char := range map[string]*byte{"delimiter": &o.Delimiter, "quote": &o.Quote, "escape": &o.Escape} {
		if value := c.value(name); value != "" {
			*char = value[0]
		}
	}
	if c.option("null") != nil {
		o.Null = c.value("null")
	}
	if c.option("default") != nil {
		o.Default = new(c.value("default"))
	}
	switch strings.ToLower(c.value("header")) {
	case "", "false", "off", "0":
	case "match":
		o.Header = copyfmt.MatchHeader
	default:
		o.Header = copyfmt.WithHeader
	}
	return o
}

// nodeStatement returns the COPY FROM that nodes run: without a header, and with
// the added columns ahead of the file's.
func (c *command) nodeStatement(added []string) string {
	name := c.stmt.Relation
	text := "COPY " + sql.QuoteName(name.Schemaname, name.Relname)
	if c.staging != "" {
		text = "COPY " + c.staging.SQL()
	}
	if len(added)+len(c.stmt.Attlist) > 0 {
		text += " " + nameList(slices.Concat(added, c.fileColumns()))
	}
	options := []string{"header false"}
	for _, n := range c.stmt.Options {
		option := n.GetDefElem()
		arg := sql.QuoteLiteral(argument(option.Arg))
		switch {
		case option.Defname == "header":
			continue
		case option.Arg.GetInteger() != nil, option.Arg.GetAStar() != nil && len(added) == 0:
			arg = argument(option.Arg)
		case option.Arg.GetAStar() != nil && strings.HasPrefix(option.Defname, "force_"):
			arg = nameList(c.fileColumns())
		case option.Arg.GetList() != nil:
			arg = nameList(bind.Names(option.Arg.GetList().Items))
		}
		options = append(options, sql.QuoteIdent(option.Defname)+" "+arg)
	}
	return text + " FROM STDIN (" + strings.Join(options, ", ") + ") " + c.where()
}

// withoutMatch returns the statement with HEADER MATCH, which no empty file satisfies,
// as plain HEADER. All else keeps its position.
func (c *command) withoutMatch() string {
	if !strings.EqualFold(c.value("header"), "match") {
		return c.text
	}
	at := int(c.option("header").Location)
	tokens := slices.Collect(sql.Tokens(c.text[at:]))
	start, end := at+tokens[1].Start, at+tokens[1].End
	if c.text[start] == '(' {
		return c.text
	}
	return c.text[:start] + strings.Repeat(" ", end-start) + c.text[end:]
}

// become replaces the client's statement.
func (c *command) become(stmt *pg.CopyStmt) (err error) {
	if c.text, err = sql.Deparse(&pg.Node{Node: &pg.Node_CopyStmt{CopyStmt: stmt}}); err != nil {
		return err
	}
	parsed, err := sql.Parse(c.text)
	if err == nil {
		c.stmt = parsed[0].Tree.GetCopyStmt()
	}
	return err
}
