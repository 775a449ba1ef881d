package doblock

import (
	"fmt"
	"slices"
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// The rehearsal's own code only assigns, which leaves FOUND as it is. sherd_state is a
// variable because those outlast the rollback of a block.
const (
	frame = `DECLARE sherd_state sherd.rehearsal := sherd.start_rehearsal(); sherd_text text; sherd_args text[]; sherd_skip boolean; sherd_plan text;
BEGIN <<sherd_block>> BEGIN %s; END;
sherd_state := sherd.check_logic(sherd_state);
EXCEPTION WHEN OTHERS OR assert_failure THEN sherd_state := sherd.check_logic(sherd_state); RAISE;
END`
	// A step's parts are what sets sherd_text, sherd_args and sherd_skip, and what runs or checks it.
	stepFrame = `sherd_args := '{}'; %s sherd_state := sherd.check_logic(sherd_state);
BEGIN IF NOT sherd_skip THEN sherd_plan := sherd.spare_sequences(sherd_text); END IF;
%s; sherd_state := sherd.record_step(sherd_state, sherd_text, sherd_args, sherd_skip);
EXCEPTION WHEN OTHERS THEN GET STACKED DIAGNOSTICS sherd_text = PG_EXCEPTION_CONTEXT;
sherd_state := sherd.drop_step(sherd_state, sherd_text, SQLERRM); RAISE; END`
	runText = "sherd_plan := sherd.run_step(sherd_state, sherd_text)"
)

// logicWords start the statements that are never steps.
var logicWords = []string{"", "raise", "assert", "get", "open", "fetch", "move", "close", "exit", "continue", "null", "select", "call"}

// rehearsal returns the body of the DO block that rehearses b, and sets b.logic.
func (b *block) rehearsal(schema catalog.Schema) (string, error) {
	var script, logic strings.Builder
	at, steps, skips := 0, false, false
	settled := map[int]bool{} // the tokens that follow a query of the logic's
	for _, s := range b.statements {
		st, err := b.step(s, schema)
		if err != nil {
			return "", err
		}
		if st.code == "" {
			settled[s.end+1] = slices.Contains([]string{"select", "perform", "fetch"}, b.command(s))
			continue
		}
		before := b.text[at:b.tokens[s.start].Start]
		script.WriteString(before + st.code)
		logic.WriteString(before + st.expressions)
		at, steps, skips = b.tokens[s.end-1].End, true, skips || st.setsFound
	}
	last := len(b.tokens) - 1
	if b.word(last) == ";" {
		last--
	}
	rest := ""
	if last >= 0 {
		rest = b.text[at:max(at, b.tokens[last].End)]
	}
	if steps && Mentions(b.text, "row_count") || skips && b.usesFound(settled) {
		return "", refuse("it asks how many rows a statement has changed")
	}
	b.logic = logic.String() + rest
	return fmt.Sprintf(frame, script.String()+rest), checkLogic(b.logic, schema)
}

// usesFound reports whether FOUND is read anywhere but in an IF that starts at a settled token.
func (b *block) usesFound(settled map[int]bool) bool {
	for i, t := range b.tokens {
		if (t.Kind == sql.Word || t.Kind == sql.QuotedIdent) && t.Name(b.text) == "found" {
			start := i - 1
			if b.word(start) == "not" {
				start--
			}
			if b.word(start) != "if" || !settled[start] {
				return true
			}
		}
	}
	return false
}

// checkLogic refuses what the rehearsal could not see the logic do. Its dynamic queries are watched there.
func checkLogic(logic string, schema catalog.Schema) error {
	static := []byte(logic)
	for t := range sql.Tokens(logic) {
		if t.Kind == sql.Word && t.Name(logic) == "execute" {
			copy(static[t.Start:], "perform")
		}
	}
	effects, err := schema.Code(string(static))
	switch {
	case err != nil:
		return err
	case effects.Refusal != "":
		return refuse(effects.Refusal)
	case effects.Has(catalog.UsesSequences | catalog.WritesReference | catalog.Manages):
		return refuse("it uses the result of a write, a sequence or a management function")
	case len(effects.Settings) > 0 || effects.Has(catalog.PinsHome):
		return refuse("an expression changes the session's state")
	}
	return nil
}

// step is what the rehearsal has in place of a statement. It is empty for a part of the logic.
type step struct {
	code        string
	expressions string
	setsFound   bool // and does so wrongly
}

func (b *block) step(s span, schema catalog.Schema) (step, error) {
	switch command := b.command(s); {
	case slices.Contains(logicWords, command):
		return step{}, nil
	case command == "return":
		return step{code: "EXIT sherd_block", expressions: "NULL"}, nil
	case command == "commit", command == "rollback", command == "do", command == "copy":
		return step{}, refuse("it runs " + strings.ToUpper(command))
	case command == "create" && b.word(s.start+1) == "extension" && Mentions(b.source(s), "citus"):
		return staticStep(b.source(s), false, "NULL") // the nodes do not know it
	case command == "execute":
		return b.dynamicStep(s), nil
	case command == "perform":
		return b.performStep(s, schema)
	case slices.Contains([]string{"insert", "update", "delete", "merge", "with"}, command):
		if b.assigns(s) {
			return step{}, nil
		}
		return staticStep(b.source(s), true, "EXPLAIN "+b.source(s)+" INTO sherd_plan")
	}
	return staticStep(b.source(s), false, "")
}

// performStep runs a call in the rehearsal if the logic or the DDL may depend on it.
func (b *block) performStep(s span, schema catalog.Schema) (step, error) {
	query := "SELECT " + b.source(span{s.start + 1, s.end})
	effects, err := schema.Code(query)
	switch {
	case err != nil, effects.Refusal == "" && !effects.Has(catalog.Volatile|catalog.Manages):
		return step{}, err
	case effects.Refusal == "" && (len(effects.Settings) > 0 || effects.Has(catalog.Manages) || strings.Contains(query, "advisory_xact")):
		return staticStep(query, false, b.source(s))
	}
	return staticStep(query, true, "EXPLAIN "+query+" INTO sherd_plan")
}

// staticStep returns the step for a statement that is written out. action runs it, or
// checks it if it is skipped. With none, it is run from its text.
func staticStep(statement string, skipped bool, action string) (step, error) {
	text, probes, err := withVariables(statement)
	if err != nil {
		return step{}, err
	}
	switch {
	case action != "":
	case probes != "":
		action = statement
	default:
		action = runText
	}
	setUp := fmt.Sprintf("sherd_text := %s; sherd_skip := %t; %s", sql.QuoteLiteral(text), skipped, probes)
	return step{code: fmt.Sprintf(stepFrame, setUp, action), expressions: "NULL", setsFound: skipped}, nil
}

func (b *block) dynamicStep(s span) step {
	if b.find(s.start, "into") < s.end {
		return step{}
	}
	using := min(b.find(s.start, "using"), s.end)
	setUp := "sherd_text := " + b.source(span{s.start + 1, using}) + "; sherd_skip := sherd.can_wait(sherd_text);"
	for i, n := using+1, 1; i < s.end; n++ {
		end := min(b.find(i, ","), s.end)
		value := b.source(span{i, end})
		if end == i+1 && (b.tokens[i].Kind == sql.String || b.word(i) == "null") {
			value += "::pg_catalog.text"
		}
		setUp, i = setUp+fmt.Sprintf(" sherd_args[%d] := sherd.constant(%s);", n, value), end+1
	}
	arguments, run := b.source(span{using, s.end}), runText
	if arguments != "" {
		run = "EXECUTE sherd_text " + arguments
	}
	action := "IF sherd_skip THEN EXECUTE 'EXPLAIN ' || sherd_text INTO sherd_plan " + arguments + "; ELSE " + run + "; END IF"
	return step{code: fmt.Sprintf(stepFrame, setUp, action), expressions: b.source(s)}
}
