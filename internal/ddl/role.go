package ddl

import (
	"regexp"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/scram"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

var md5Password = regexp.MustCompile(`^md5[0-9a-f]{32}$`)

// defineRole runs CREATE ROLE or ALTER ROLE. A new password is hashed here, once: each
// node would choose its own salt, and one login's keys must fit them all.
func (s *statement) defineRole(role *pg.RoleSpec, options []*pg.Node) error {
	password := option(options, "password").GetArg().GetString_().GetSval()
	if _, hashed := scram.ParseVerifier(password); hashed || password == "" || md5Password.MatchString(password) {
		return s.everywhere(s.Text)
	}
	verifier, keys, err := scram.NewVerifier(password)
	if err != nil {
		return err
	}
	name, err := s.roleName(role)
	if err != nil {
		return err
	}
	if err := s.everywhere(s.withPassword(verifier.String())); err != nil {
		return err
	}
	oid, err := s.ask("SELECT oid FROM pg_catalog.pg_roles WHERE rolname = $1::pg_catalog.name", name)
	if err != nil {
		return err
	}
	pools := s.client.DB.Cluster.Pools
	s.client.Txn.AddHook(txn.Hook{Done: func() { pools.Remember(name, parseOID([]byte(oid.Value())), keys) }})
	return nil
}

// withPassword returns the statement's text with every password in it replaced.
func (s *statement) withPassword(password string) string {
	text, tokens := s.Text, s.tokens()
	for i := len(tokens) - 1; i > 0; i-- {
		if t := tokens[i]; t.Kind == sql.String && s.isWord("password")(tokens[i-1]) {
			text = text[:t.Start] + " " + sql.QuoteLiteral(password) + text[t.End:]
		}
	}
	return text
}

func (s *statement) roleName(role *pg.RoleSpec) (string, error) {
	query := "SELECT current_user"
	switch role.Roletype {
	case pg.RoleSpecType_ROLESPEC_CURRENT_USER, pg.RoleSpecType_ROLESPEC_CURRENT_ROLE:
	case pg.RoleSpecType_ROLESPEC_SESSION_USER:
		query = "SELECT session_user"
	default:
		return role.Rolename, nil
	}
	name, err := s.ask(query)
	return name.Value(), err
}
