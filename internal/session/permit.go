package session

import (
	"slices"
	"sync"

	"sherd/internal/node"
)

// unprivileged holds the names of built-in parameters that are not for superusers, since pg_settings is slow to read.
var unprivileged sync.Map

func mayBePrivileged(name string) bool {
	_, known := unprivileged.Load(name)
	return !known && !isCustom(name) && name != "role" && name != "search_path" && !slices.Contains(timeoutNames[:], name)
}

func (s *Session) hasOtherRole() bool { return s.currentRole() != s.runner.Txn.Login().Role }

var rightsStatement = node.Prepared(`
	SELECT pg_catalog.has_parameter_privilege(session_user, name, 'SET'), pg_catalog.has_parameter_privilege(name, 'SET')
	FROM pg_catalog.pg_settings WHERE name OPERATOR(pg_catalog.=) $1 AND context OPERATOR(pg_catalog.=) 'superuser'`)

// permitClauses is permit for the SET clauses of a routine, before they take effect.
func (s *Session) permitClauses(settings map[string]string) error {
	for name, value := range settings {
		if !s.hasOtherRole() || !mayBePrivileged(name) {
			continue
		}
		if err := s.runner.ConsultAny(func(c *node.Conn) error { return s.permit(c, name, value, true, true) }); err != nil {
			return err
		}
	}
	return nil
}

// permit lets other back ends take a parameter's value if the login may not set it. With check the
// current role must have the right. Otherwise c has accepted the value.
func (s *Session) permit(c *node.Conn, name, value string, local, check bool) error {
	if !mayBePrivileged(name) {
		return nil
	}
	rights, err := c.Run(rightsStatement.With(name))
	switch {
	case err != nil:
		return err
	case len(rights.Rows) == 0:
		unprivileged.Store(name, nil)
		return nil
	case rights.Value() == "t", check && string(rights.Rows[0][1]) != "t":
		return nil
	}
	ticket := s.runner.DB.Sign(struct{ Login, Parameter, Value string }{s.runner.Txn.Login().Role, name, value})
	return s.change(local, func(values map[string]string) { values[node.Permit(name, value)] = string(ticket) })
}
