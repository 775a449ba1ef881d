package session

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// readSettings takes over what code may have set in the transaction's back end on the home node.
func (s *Session) readSettings(home *catalog.Node, changes []catalog.SettingChange) error {
	c, err := s.runner.Txn.ConnFor(home, txn.Read, catalog.NoTables)
	if err != nil {
		return err
	}
	var noted []catalog.SettingChange
	if i := slices.Index(changes, catalog.NotedChanges); i >= 0 {
		if noted, err = notedChanges(c); err != nil {
			return err
		}
		changes = slices.Concat(changes[:i], changes[i+1:], noted)
	}
	names := []string{isSuperuser}
	for _, change := range changes {
		names = append(names, change.Name)
	}
	before := s.runner.Txn.Settings
	values, err := currentSettings(c, names)
	for _, change := range changes {
		value, exists := values[change.Name]
		if change.Name = settingName(change.Name); err != nil || !exists {
			continue
		}
		old, _ := before.Get(change.Name)
		lasting, _ := s.settings.lasting.Get(change.Name)
		switch {
		case change.Local || value == lasting:
		case value == old && !slices.Contains(noted, change) && !alwaysSets(s.running):
			continue // the value is that of a SET LOCAL, so the code has most likely not reached its own SET
		case value != "none" && value != "" && slices.Contains(changes, catalog.SettingChange{Name: change.Name, Local: true}):
			err = checkAtDefault(c, change.Name)
		}
		if err == nil {
			err = s.takeSetting(c, change, value)
		}
		if _, set := s.runner.Txn.Settings.Get(change.Name); err == nil && set && value != old {
			err = s.permit(c, change.Name, value, change.Local, false)
		}
	}
	if err == nil {
		s.settings.superuser[s.currentRole()] = values[isSuperuser]
	}
	// The back end drops its local values by itself when the transaction ends.
	c.Assume(s.runner.Txn.Settings)
	c.Assume(nil)
	s.runner.Txn.Agrees(home)
	return err
}

var atDefaultStatement = node.Prepared(`
	SELECT setting OPERATOR(pg_catalog.=) reset_val, context FROM pg_catalog.pg_settings WHERE name OPERATOR(pg_catalog.=) $1`)

// checkAtDefault refuses a value that may be for either scope, since a back end does not tell. After a RESET, that makes no difference.
func checkAtDefault(c *node.Conn, name string) error {
	result, err := c.Run(atDefaultStatement.With(name))
	if err != nil || result.Value() == "t" {
		return err
	}
	return pgerr.Unsupported("a statement cannot set %s both for the session and for the transaction", name).
		WithHint("In a routine, make one call of set_config, with a variable as its third argument.")
}

// takeSetting makes a value that c has the session's.
func (s *Session) takeSetting(c *node.Conn, change catalog.SettingChange, value string) error {
	if change.Name == "transaction_read_only" && value == "on" {
		return s.runner.Txn.SetMode(txn.Mode{ReadOnly: accessModes[true]})
	}
	if slices.Contains(modeNames, change.Name) {
		return nil // inside a query, PostgreSQL allows no other change
	}
	restored, err := s.restoredPrivileged(c, change.Name)
	switch {
	case err != nil:
		return err
	case restored:
		return s.change(change.Local, func(values map[string]string) { delete(values, change.Name) })
	}
	return s.store(change.Name, value, change.Local)
}

// restoredPrivileged reports whether a parameter for superusers is at its default in c. A SECURITY
// DEFINER function may have put it back, and the session could not set even that value on another back end.
func (s *Session) restoredPrivileged(c *node.Conn, name string) (bool, error) {
	if !mayBePrivileged(name) {
		return false, nil
	}
	result, err := c.Run(atDefaultStatement.With(name))
	if err == nil && (len(result.Rows) == 0 || string(result.Rows[0][1]) != "superuser") {
		unprivileged.Store(name, nil)
		return false, nil
	}
	return result.Value() == "t", err
}

// alwaysSets reports whether a statement is a list of values that it is sure to compute, with a call of set_config among them.
func alwaysSets(text string) bool {
	parts, err := sql.Parse(text)
	if err != nil || len(parts) != 1 {
		return false
	}
	query := parts[0].Tree.GetSelectStmt()
	return query.GetWhereClause() == nil && query.GetFromClause() == nil && slices.ContainsFunc(query.GetTargetList(), func(n *pg.Node) bool {
		return strings.TrimPrefix(strings.Join(bind.Names(n.GetResTarget().Val.GetFuncCall().GetFuncname()), "."), "pg_catalog.") == "set_config"
	})
}

var notedStatement = node.Prepared("SELECT * FROM sherd.take_settings()")

// notedChanges returns what sherd.set_config has set in a back end since it was last asked.
func notedChanges(c *node.Conn) (changes []catalog.SettingChange, err error) {
	query := notedStatement
	query.ResultFormats = wire.Formats{wire.Binary}
	result, err := c.Run(&query)
	for _, row := range result.Rows {
		changes = append(changes, catalog.SettingChange{Name: string(row[0]), Local: row[1][0] == 1})
	}
	return changes, err
}
