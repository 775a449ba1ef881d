package exec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// EXPLAIN's XML and YAML have the fields of its JSON, around the plans that the nodes have given in that format.

// markup is how a format spells the parts of a document, as lines.
type markup struct {
	scalar func(name string, value any) string
	// nest puts lines under a name, which is empty for an item of a list.
	nest func(name string, lines []string) []string
	// plan takes the lines of a node's whole document.
	plan func(lines []string) []string
}

var xmlEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#x0d;", "\n", "&#x0a;")

var xmlMarkup = markup{
	scalar: func(name string, value any) string {
		return fmt.Sprintf("<%s>%s</%[1]s>", strings.ReplaceAll(name, " ", "-"), xmlEscaper.Replace(fmt.Sprint(value)))
	},
	nest: func(name string, lines []string) []string {
		if name == "" {
			name = "Item"
		}
		nested := []string{"<" + name + ">"}
		for _, line := range lines {
			if strings.HasPrefix(strings.TrimLeft(line, " "), "<") { // any other line goes on with a value
				line = "  " + line
			}
			nested = append(nested, line)
		}
		return append(nested, "</"+name+">")
	},
	plan: func(lines []string) []string { return lines[1 : len(lines)-1] },
}

var yamlMarkup = markup{
	scalar: func(name string, value any) string {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // it has come from JSON
		return name + ": " + strings.TrimSpace(text.String())
	},
	nest: func(name string, lines []string) (nested []string) {
		for _, line := range lines {
			nested = append(nested, "  "+line)
		}
		if name != "" {
			return append([]string{name + ": "}, nested...)
		}
		nested[0] = "- " + lines[0]
		return nested
	},
	plan: func(lines []string) []string { return lines },
}

// XML returns EXPLAIN's XML format.
func (e *Explanation) XML() (string, error) {
	lines, err := xmlMarkup.document(e)
	return `<explain xmlns="http://www.postgresql.org/2009/explain">` + "\n" + strings.Join(xmlMarkup.nest("Query", lines), "\n") + "\n</explain>", err
}

// YAML returns EXPLAIN's YAML format.
func (e *Explanation) YAML() (string, error) {
	lines, err := yamlMarkup.document(e)
	if err != nil {
		return "", err
	}
	return strings.Join(yamlMarkup.nest("", lines), "\n"), nil
}

// document returns the fields of the one query. A node's plan passes through JSON as a string.
func (m markup) document(e *Explanation) ([]string, error) {
	for _, stage := range e.Stages {
		for i, n := range stage.Nodes {
			stage.Nodes[i].Plan, _ = json.Marshal(n.Lines[0]) // any string has a form
		}
	}
	text, err := e.JSON()
	if err != nil {
		return nil, err
	}
	d := json.NewDecoder(bytes.NewReader(text[1:]))
	d.UseNumber()
	opening, _ := d.Token()
	return m.members(d, opening), nil
}

// members reads the rest of an object or a list from d, which holds valid JSON.
func (m markup) members(d *json.Decoder, opening json.Token) (lines []string) {
	for d.More() {
		name := ""
		if opening == json.Delim('{') {
			key, _ := d.Token()
			name = key.(string)
		}
		value, _ := d.Token()
		if _, nested := value.(json.Delim); nested {
			lines = append(lines, m.nest(name, m.members(d, value))...)
		} else if name == "Plan" {
			lines = append(lines, m.nest(name, m.plan(strings.Split(value.(string), "\n")))...)
		} else if value != nil {
			lines = append(lines, m.scalar(name, value))
		}
	}
	_, _ = d.Token()
	return lines
}
