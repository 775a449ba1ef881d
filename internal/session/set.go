package session

import (
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// set runs SET or RESET.
func (s *Session) set(text string, stmt *pg.VariableSetStmt) (exec.Result, error) {
	name, result := strings.ToLower(stmt.Name), tag("SET")
	if stmt.Kind == pg.VariableSetKind_VAR_RESET || stmt.Kind == pg.VariableSetKind_VAR_RESET_ALL {
		result = tag("RESET")
	}
	if s.state == idle && (stmt.IsLocal || name == "transaction") {
		s.warn(pgerrcode.NoActiveSQLTransaction, outsideBlock(map[bool]string{true: "SET LOCAL", false: "SET TRANSACTION"}[stmt.IsLocal]).Message)
	}
	switch {
	case stmt.Kind == pg.VariableSetKind_VAR_RESET_ALL:
		s.resetAll(false)
		return result, nil
	case name == "transaction":
		return result, s.runner.Txn.SetMode(mode(stmt.Args))
	case name == "transaction snapshot":
		return result, pgerr.Unsupported("SET TRANSACTION SNAPSHOT is not supported: a snapshot covers one node")
	case name == "session characteristics":
		return result, s.setAtHome(text, stmt.IsLocal, defaultNames(stmt.Args)...)
	case slices.Contains(modeNames, name):
		return result, s.setModeByName(name, stmt)
	case name == "seed":
		_, err := s.runner.AtHome(&exec.Statement{Text: text}, catalog.Effects{Traits: catalog.PinsHome}, &exec.Args{}, exec.Discard)
		return result, err
	case stmt.Kind == pg.VariableSetKind_VAR_RESET || stmt.Kind == pg.VariableSetKind_VAR_SET_DEFAULT:
		return result, s.reset(text, name, stmt.IsLocal)
	}
	return result, s.setAtHome(text, stmt.IsLocal, name)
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
func (s *Session) setModeByName(name string, stmt *pg.VariableSetStmt) error {
	check := sql.Clone(stmt)
	check.Name, check.IsLocal = "default_"+name, false
	text, err := sql.Deparse(&pg.Node{Node: &pg.Node_VariableSetStmt{VariableSetStmt: check}})
	if err != nil {
		return err
	}
	var values map[string]string
	err = s.consultHome(func(c *node.Conn) error {
		defer c.Assume(nil)
		values, err = trySetting(c, text, check.Name)
		return err
	})
	if err != nil {
		return err
	}
	value := pg.MakeAConstStrNode(values[check.Name], -1)
	if name != "transaction_isolation" {
		value = pg.MakeAConstIntNode(map[string]int64{"on": 1}[values[check.Name]], -1)
	}
	return s.runner.Txn.SetMode(mode([]*pg.Node{pg.MakeSimpleDefElemNode(name, value, -1)}))
}

// setAtHome has the home node check a SET, and keeps the values that it leaves.
func (s *Session) setAtHome(text string, local bool, names ...string) error {
	return s.consultHome(func(c *node.Conn) error {
		values, err := trySetting(c, withoutLocal(text, local), names...)
		for _, name := range names {
			if err == nil {
				err = s.store(name, values[name], local)
			}
		}
		if c.Assume(s.runner.Txn.Settings); err != nil {
			c.Assume(nil)
		}
		return err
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
	if _, set := s.runner.Txn.Settings.Get(name); !set && !isCustom(name) {
		err := s.consultHome(func(c *node.Conn) error {
			_, err := c.Query(withoutLocal(text, local))
			return err
		})
		if err != nil {
			return err
		}
	}
	s.change(local, func(values map[string]string) { s.resetIn(values, name) })
	return nil
}
