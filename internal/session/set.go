package session

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/expirable"
	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/admin"
	"sherd/internal/catalog"
	"sherd/internal/charset"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/sql"
)

// set runs SET or RESET.
func (s *Session) set(text string, stmt *pg.VariableSetStmt) (exec.Result, error) {
	name, result := settingName(stmt.Name), tag("SET")
	if stmt.Kind == pg.VariableSetKind_VAR_RESET || stmt.Kind == pg.VariableSetKind_VAR_RESET_ALL {
		result = tag("RESET")
	}
	// The forms that have a syntax of their own go by names which a parameter can be given too.
	form := ""
	if stmt.Kind == pg.VariableSetKind_VAR_SET_MULTI {
		form = name
	}
	if s.alone && (stmt.IsLocal || form == "transaction" || form == "transaction snapshot") {
		s.warn(pgerrcode.NoActiveSQLTransaction, outsideBlock(map[bool]string{true: "SET LOCAL", false: "SET TRANSACTION"}[stmt.IsLocal]).Message)
	}
	if form != "transaction snapshot" && name != "seed" {
		defer s.runner.Txn.Postpone()()
	}
	switch {
	case stmt.Kind == pg.VariableSetKind_VAR_RESET_ALL:
		return result, s.resetAll(false)
	case form == "transaction":
		return result, s.setMode(mode(stmt.Args))
	case form == "transaction snapshot":
		return result, s.runner.ImportSnapshot(stmt.Args[0].GetAConst().GetSval().GetSval())
	case form == "session characteristics":
		return result, s.setAtHome(text, stmt.IsLocal, defaultNames(stmt.Args)...)
	case slices.Contains(modeNames, name):
		return result, s.setModeByName(text, name, stmt)
	case name == "seed":
		_, err := s.runner.AtHome(&exec.Statement{Text: text}, catalog.Effects{Traits: catalog.PinsHome}, &exec.Args{}, exec.Discard)
		return result, err
	case resets(stmt):
		return result, s.reset(text, name, stmt.IsLocal)
	}
	value, plain := s.plainValue(stmt)
	if err := admin.CheckSetting(name, value); err != nil {
		return result, err
	}
	if plain && s.settings.free[name] {
		return result, s.store(name, value, stmt.IsLocal)
	}
	if name == "search_path" && stmt.Kind == pg.VariableSetKind_VAR_SET_VALUE && len(text) <= maxPathText {
		return result, s.setPath(text, stmt.IsLocal)
	}
	return result, s.setAtHome(text, stmt.IsLocal, name)
}

func resets(stmt *pg.VariableSetStmt) bool {
	return stmt.Kind == pg.VariableSetKind_VAR_RESET || stmt.Kind == pg.VariableSetKind_VAR_SET_DEFAULT
}

// settingName returns the one name that a parameter is kept by.
func settingName(name string) string {
	name = strings.ToLower(name)
	return cmp.Or(formerNames[name], name)
}

var formerNames = map[string]string{"sort_mem": "work_mem", "vacuum_mem": "maintenance_work_mem"}

// paths leads from a SET of the search path to its value. Where each tenant has a schema, every request starts with one.
var paths = expirable.NewLRU[string, string](1<<14, nil, 5*time.Minute)

const maxPathText = 256

func (s *Session) setPath(text string, local bool) error {
	const name = "search_path"
	if _, quotes := s.runner.Txn.Settings.Get("quote_all_identifiers"); quotes {
		return s.setAtHome(text, local, name)
	}
	if value, ok := paths.Get(text); ok {
		return s.store(name, value, local)
	}
	err := s.setAtHome(text, local, name)
	// Outside a block, SET LOCAL leaves no value. A database's encoding decides how a long name is cut.
	if value, ok := s.runner.Txn.Settings.Get(name); err == nil && ok && (!local || !s.alone) && charset.IsASCII(text) {
		paths.Add(text, value)
	}
	return err
}

// plainValue returns the value of a SET if it takes no server to spell it.
func (s *Session) plainValue(stmt *pg.VariableSetStmt) (string, bool) {
	if len(stmt.Args) != 1 {
		return "", false
	}
	value := stmt.Args[0].GetAConst()
	if number := value.GetIval(); number != nil {
		return strconv.Itoa(int(number.Ival)), true
	}
	text := value.GetSval()
	return text.GetSval(), text != nil && charset.IsASCII(text.Sval)
}

var freeStatement = node.Prepared("SELECT 'NO_SHOW_ALL' OPERATOR(pg_catalog.=) ANY (pg_catalog.pg_settings_get_flags($1))")

// noteIfFree learns whether a parameter that c has just accepted is a mere placeholder.
func (s *Session) noteIfFree(c *node.Conn, name string) error {
	if _, known := s.settings.free[name]; known || !isCustom(name) {
		return nil
	}
	result, err := c.Run(freeStatement.With(name))
	// An extension's parameter looks like a placeholder until a back end loads the extension.
	if err == nil && result.Value() == "t" {
		prefix, _, _ := strings.Cut(name, ".")
		result, err = c.Query("SELECT count(*) = 0 FROM pg_catalog.pg_extension WHERE extname = $1", prefix)
	}
	if err == nil {
		s.settings.free[name] = result.Value() == "t"
	}
	return err
}

var modeNames = []string{"transaction_isolation", "transaction_read_only", "transaction_deferrable"}

func defaultNames(options []*pg.Node) []string {
	names := make([]string, len(options))
	for i, option := range options {
		names[i] = "default_" + option.GetDefElem().Defname
	}
	return names
}

// setModeByName handles SET transaction_isolation and its like, by having the home node check the value.
func (s *Session) setModeByName(text, name string, stmt *pg.VariableSetStmt) error {
	check := sql.Clone(stmt)
	check.Name, check.IsLocal = "default_"+name, false
	checkText, err := sql.Deparse(&pg.Node{Node: &pg.Node_VariableSetStmt{VariableSetStmt: check}})
	if err != nil {
		return err
	}
	var values map[string]string
	err = s.runner.ConsultAny(func(c *node.Conn) error {
		defer c.Assume(nil)
		if resets(stmt) { // PostgreSQL refuses that from version 16 on
			c.Send(&node.Statement{SQL: withoutLocal(text, stmt.IsLocal), Mute: true})
		}
		values, err = trySetting(c, checkText, check.Name)
		return err
	})
	if err != nil {
		return err
	}
	value := pg.MakeAConstStrNode(values[check.Name], -1)
	if name != "transaction_isolation" {
		value = pg.MakeAConstIntNode(map[string]int64{"on": 1}[values[check.Name]], -1)
	}
	return s.setMode(mode([]*pg.Node{pg.MakeSimpleDefElemNode(name, value, -1)}))
}

// setAtHome has the home node check a SET, and keeps the values that it leaves.
func (s *Session) setAtHome(text string, local bool, names ...string) error {
	t, before := s.runner.Txn, s.runner.Txn.Settings
	// A back end never forgets a custom parameter, so let it be one that knows this one already.
	if _, set := before.Get(names[0]); !set && isCustom(names[0]) {
		t.Settings = before.With(names[0], node.Default)
	}
	asking := t.Settings
	defer func() {
		if t.Settings == asking {
			t.Settings = before
		}
	}()
	return s.runner.ConsultAny(func(c *node.Conn) error {
		t.Settings = before
		values, err := trySetting(c, withoutLocal(text, local), append(names, isSuperuser)...)
		for _, name := range names {
			if err == nil {
				err = s.store(name, values[name], local)
			}
			if err == nil && s.hasOtherRole() {
				err = s.permit(c, name, values[name], local, false)
			}
		}
		if c.Assume(s.runner.Txn.Settings); err != nil {
			c.Assume(nil)
			return err
		}
		s.settings.superuser[s.currentRole()] = values[isSuperuser]
		return s.noteIfFree(c, names[0])
	})
}

func trySetting(c *node.Conn, text string, names ...string) (map[string]string, error) {
	c.Send(&node.Statement{SQL: text})
	return currentSettings(c, names)
}

// withoutLocal makes SET LOCAL a plain SET. On the nodes every value lasts until the coordinator changes it.
func withoutLocal(text string, local bool) string {
	if !local {
		return text
	}
	end := after(text, "local", 1)
	return text[:end-len("local")] + "     " + text[end:]
}

// reset needs no node for a parameter that is set, so it works even if its value no longer does.
func (s *Session) reset(text, name string, local bool) error {
	if _, set := s.runner.Txn.Settings.Get(name); !set && !s.settings.free[name] {
		err := s.runner.ConsultAny(func(c *node.Conn) error {
			_, err := c.Query(withoutLocal(text, local))
			if err == nil && isCustom(name) { // it now exists in the back end
				c.Assume(s.runner.Txn.Settings.With(name, node.Default))
				err = s.noteIfFree(c, name)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.change(local, func(values map[string]string) { s.resetIn(values, name) })
}

// show keeps the home node out of the transaction if it can. Passing it the session's
// settings would take a snapshot there, which SHOW must not.
func (s *Session) show(stmt *exec.Statement, name string, args *exec.Args, sink exec.Sink) (exec.Result, error) {
	defer s.runner.Txn.Postpone()()
	if name == "all" || slices.Contains(modeNames, name) {
		return s.runner.AtHome(stmt, catalog.Effects{}, args, sink)
	}
	return tag("SHOW"), s.runner.ConsultAny(func(c *node.Conn) error {
		err := c.Start(&node.Statement{SQL: admin.ShowQuery(name, stmt.Text), ResultFormats: args.ResultFormats, Describe: args.Describe})
		for err == nil && c.Busy() {
			var kind byte
			var body []byte
			if kind, body, err = c.Receive(); kind == 'T' {
				sink.Describe(body)
			} else if kind == 'D' {
				err = sink.Row(body)
			}
		}
		return err
	})
}
