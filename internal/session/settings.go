package session

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/catalog"
	"sherd/internal/charset"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// settings is the session's run-time parameters. Those in force are the
// transaction's Settings, which follow it to every node. Values are always as the
// home node has accepted and spelled them.
type settings struct {
	initial *node.Settings // from the start-up message; RESET returns to them
	lasting *node.Settings // what a commit leaves, which is without SET LOCAL's

	// reported holds the parameters that the client is told of, and their first values.
	reported []report
	told     *node.Settings // what the client has last been told of
	// superuser holds is_superuser for each role that the session has been.
	superuser map[string]string
	// free holds the custom parameters that no extension defines, which take any value.
	free map[string]bool
	// roleFixed says that a SECURITY DEFINER routine is running.
	roleFixed bool
}

type report struct{ name, key, initial, told string }

func (s *Session) startSettings(parameters map[string]string) error {
	t := s.runner.Txn
	t.Settings = node.NewSettings(maps.Clone(parameters))
	err := s.runner.ConsultAny(func(c *node.Conn) error {
		names := append(slices.Collect(maps.Keys(parameters)), "default_transaction_isolation", "role", isSuperuser)
		values, err := currentSettings(c, append(names, timeoutNames[:]...))
		if err != nil {
			return err
		}
		for kind, name := range timeoutNames {
			s.timeouts.defaults[kind] = parseTimeout(values[name])
		}
		t.DefaultIsolation = values["default_transaction_isolation"]
		for name := range parameters {
			parameters[name] = values[name]
		}
		if values["role"] != "none" { // as after ALTER ROLE ... SET role
			parameters["role"] = values["role"]
		}
		t.Settings = node.NewSettings(parameters)
		c.Assume(t.Settings)
		s.settings.superuser, s.settings.free = map[string]string{s.currentRole(): values[isSuperuser]}, map[string]bool{}
		encoding := charset.For(c.Reported()["client_encoding"])
		s.settings.reported = make([]report, 0, len(c.Reported()))
		for name, value := range c.Reported() {
			s.settings.reported = append(s.settings.reported, report{name: name, key: strings.ToLower(name), initial: encoding.Read(value)})
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.settings.initial, s.settings.lasting = t.Settings, t.Settings
	s.apply(t.Settings)
	return checkSetting("standard_conforming_strings", s.reportedValue("standard_conforming_strings"))
}

// Names and values pass as bytes, since the statement before may have changed client_encoding.
var currentStatement = node.Prepared(`
	SELECT pg_catalog.convert_to(n, 'UTF8'), pg_catalog.convert_to(pg_catalog.current_setting(n, true), 'UTF8')
	FROM pg_catalog.unnest(pg_catalog.convert_from($1, 'UTF8')::pg_catalog.text[]) n`)

// currentSettings reads parameters from a back end. It leaves out those that do not exist.
func currentSettings(c *node.Conn, names []string) (map[string]string, error) {
	query, binary := currentStatement, wire.Formats{wire.Binary}
	query.Params, query.ParamFormats, query.ResultFormats = [][]byte{[]byte(catalog.ArrayLiteral(names))}, binary, binary
	result, err := c.Run(&query)
	values := map[string]string{}
	for _, row := range result.Rows {
		if row[1] != nil {
			values[string(row[0])] = string(row[1])
		}
	}
	return values, err
}

func checkSetting(name, value string) error {
	if name == "standard_conforming_strings" && value != "on" {
		return pgerr.Unsupported("standard_conforming_strings must be on")
	}
	return nil
}

const isSuperuser = "is_superuser"

func (s *Session) currentRole() string {
	for _, name := range []string{"role", "session_authorization"} {
		if role, ok := s.runner.Txn.Settings.Get(name); ok && role != "none" {
			return role
		}
	}
	return s.runner.Txn.Login().Role
}

func (s *Session) reportedValue(key string) string {
	if key == isSuperuser {
		return cmp.Or(s.settings.superuser[s.currentRole()], "off")
	}
	if value, ok := s.runner.Txn.Settings.Get(key); ok {
		return value
	}
	for _, r := range s.settings.reported {
		if r.key == key {
			return r.initial
		}
	}
	return ""
}

// apply puts settings in force.
func (s *Session) apply(settings *node.Settings) {
	s.runner.Txn.Settings = settings
	encoding := s.reportedValue("client_encoding")
	s.runner.Recoded = encoding != "SQL_ASCII" && encoding != s.reportedValue("server_encoding")
	if encoding == "SQL_ASCII" { // the client's bytes are taken for the server's
		encoding = s.reportedValue("server_encoding")
	}
	s.runner.Charset = charset.For(encoding)
	s.applyTimeouts()
}

// reportSettings tells the client of each reported parameter that has changed.
func (s *Session) reportSettings() {
	if s.settings.told == s.runner.Txn.Settings {
		return
	}
	for i := range s.settings.reported {
		r := &s.settings.reported[i]
		if value := s.reportedValue(r.key); value != r.told || s.settings.told == nil {
			r.told = value
			s.out.Send(&pgproto3.ParameterStatus{Name: r.name, Value: s.runner.Charset.Show(value)})
		}
	}
	s.settings.told = s.runner.Txn.Settings
}

// change edits the settings as part of the transaction, so that a rollback undoes it.
func (s *Session) change(local bool, edit func(values map[string]string)) error {
	edited := func(settings *node.Settings) *node.Settings {
		values := settings.Values()
		edit(values)
		return node.NewSettings(values)
	}
	t := s.runner.Txn
	current, lasting := t.Settings, s.settings.lasting
	next := edited(current)
	if err := cmp.Or(s.checkRoleKept(next), s.checkServersKept(next)); err != nil {
		return err
	}
	s.keepMode(next)
	t.AddHook(txn.Hook{
		Done:   func() { s.restore(s.settings.lasting, s.settings.lasting) },
		Undone: func() { s.restore(current, lasting) },
	})
	if s.apply(next); !local {
		s.settings.lasting = edited(lasting)
	}
	return nil
}

func (s *Session) checkRoleKept(next *node.Settings) error {
	for _, name := range []string{"session_authorization", "role"} {
		before, _ := s.runner.Txn.Settings.Get(name)
		if after, _ := next.Get(name); s.settings.roleFixed && after != before {
			return pgerr.New(pgerrcode.InsufficientPrivilege, "cannot set parameter %q within security-definer function", name)
		}
	}
	return nil
}

// checkServersKept keeps a transaction from using both primaries and standbys.
func (s *Session) checkServersKept(next *node.Settings) error {
	before, _ := s.runner.Txn.Settings.Get(txn.StandbySetting)
	if after, _ := next.Get(txn.StandbySetting); after != before && s.runner.Txn.HoldsWorker() {
		return pgerr.New(pgerrcode.ActiveSQLTransaction, "%s must be set before the transaction uses a worker", txn.StandbySetting)
	}
	return nil
}

// keepMode spells out the open transaction's modes if next has other defaults for
// them. Those are for the next transaction, but a node may yet join this one.
func (s *Session) keepMode(next *node.Settings) {
	t := s.runner.Txn
	changes := func(name string) bool {
		before, _ := t.Settings.Get(name)
		after, _ := next.Get(name)
		return t.Open() && before != after
	}
	var mode txn.Mode
	if changes("default_transaction_isolation") {
		mode.Isolation = t.SessionIsolation()
	}
	if changes("default_transaction_read_only") {
		mode.ReadOnly = s.defaultAccessMode()
	}
	t.KeepDefaults(mode)
}

// restore goes back to earlier settings. A custom parameter, once set, goes on existing.
func (s *Session) restore(current, lasting *node.Settings) {
	known := s.runner.Txn.Settings.Values()
	keepCustom := func(settings *node.Settings) *node.Settings {
		values := settings.Values()
		for name := range known {
			if _, ok := values[name]; !ok && isCustom(name) {
				values[name] = node.Default
			}
		}
		return node.NewSettings(values)
	}
	s.settings.lasting = keepCustom(lasting)
	s.apply(keepCustom(current))
}

func isCustom(name string) bool { return strings.Contains(name, ".") }

// store sets a parameter to a value that the home node has accepted.
func (s *Session) store(name, value string, local bool) error {
	if err := checkSetting(name, value); err != nil {
		return err
	}
	return s.change(local, func(values map[string]string) {
		if values[name] = value; name == "session_authorization" {
			values["role"] = "none"
		}
		if _, initial := s.settings.initial.Get("role"); values["role"] == "none" && !initial {
			delete(values, "role")
		}
	})
}

func (s *Session) resetIn(values map[string]string, name string) {
	if value, ok := s.settings.initial.Get(name); ok {
		values[name] = value
	} else if isCustom(name) {
		values[name] = node.Default
	} else {
		delete(values, name)
	}
	if name == "session_authorization" {
		s.resetIn(values, "role")
	}
}

// resetAll is RESET ALL, which leaves the role alone unless identity is set.
func (s *Session) resetAll(identity bool) error {
	return s.change(false, func(values map[string]string) {
		for name := range values {
			if identity || name != "role" && name != "session_authorization" {
				s.resetIn(values, name)
			}
		}
	})
}
