package importer

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sherd/internal/sql"
)

// roles is what the target lacks of the source's roles, and of its database's settings and rights.
type roles struct {
	created, superusers []string
	defaults            []string // of the source's server
	script              []string // holds verifiers, so it is never shown
}

const (
	rolesQuery = `
		SELECT json_build_object('name', rolname, 'login', rolcanlogin, 'super', rolsuper, 'verifier', CASE WHEN rolpassword LIKE 'SCRAM-SHA-256$%%' THEN rolpassword END,
		    'options', concat_ws(' ',
		        CASE WHEN rolsuper THEN 'SUPERUSER' END, CASE WHEN NOT rolinherit THEN 'NOINHERIT' END, CASE WHEN rolcreaterole THEN 'CREATEROLE' END,
		        CASE WHEN rolcreatedb THEN 'CREATEDB' END, CASE WHEN rolcanlogin THEN 'LOGIN' END, CASE WHEN rolreplication THEN 'REPLICATION' END,
		        CASE WHEN rolbypassrls THEN 'BYPASSRLS' END, 'CONNECTION LIMIT', rolconnlimit, 'VALID UNTIL ' || quote_literal(rolvaliduntil)))
		FROM %s WHERE rolname !~ '^pg_' AND rolname <> ALL ($1::text[]) ORDER BY rolname`

	// Roles that the target has keep their memberships, other than in new roles.
	grantsQuery = `
		WITH this AS (SELECT * FROM pg_database WHERE datname = current_database())
		SELECT statement FROM (
		    SELECT 1, format('GRANT %s TO %s', roleid::regrole, member::regrole) || CASE
		        WHEN j ? 'set_option' THEN format(' WITH ADMIN %s, INHERIT %s, SET %s', j -> 'admin_option', j -> 'inherit_option', j -> 'set_option')
		        WHEN admin_option THEN ' WITH ADMIN OPTION' ELSE '' END
		    FROM pg_auth_members m, to_jsonb(m) j WHERE ARRAY[pg_get_userbyid(member), pg_get_userbyid(roleid)]::text[] && $1::text[]
		    UNION ALL SELECT 2, format('ALTER DATABASE %I OWNER TO %s', $2::text, datdba::regrole) FROM this WHERE datdba <> 10
		    UNION ALL SELECT 3, format('REVOKE ALL ON DATABASE %I FROM PUBLIC', $2::text) FROM this WHERE datacl IS NOT NULL
		    UNION ALL SELECT 4, format('GRANT %s ON DATABASE %I TO %s%s', privilege_type, $2::text,
		                               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
		    FROM this, aclexplode(datacl)) s (step, statement)
		ORDER BY step`

	// Roles that the target has keep their settings, other than the meaningSettings in this database. Those that prevail come last.
	settingsQuery = `
		SELECT json_build_object('role', CASE setrole WHEN 0 THEN 'ALL' ELSE setrole::regrole::text END, 'here', setdatabase <> 0 OR NOT created, 'setting', item)
		FROM pg_db_role_setting LEFT JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) item,
		LATERAL (SELECT pg_get_userbyid(setrole) = ANY ($1::text[])) r (created)
		WHERE datname = current_database() OR setdatabase = 0 AND (created OR split_part(item, '=', 1) = ANY ($2::text[])) ORDER BY setdatabase`
)

func (im *importer) readRoles(ctx context.Context) error {
	var present []string
	var database string
	if err := im.target.QueryRow(ctx, `SELECT array_agg(rolname::text), current_database() FROM pg_roles`).Scan(&present, &database); err != nil {
		return err
	}
	var catalog string
	err := im.source.QueryRow(ctx, `SELECT CASE WHEN has_table_privilege('pg_authid', 'SELECT') THEN 'pg_authid' ELSE 'pg_roles' END`).Scan(&catalog)
	if err != nil {
		return err
	}
	missing, err := values[*struct {
		Name, Options, Verifier string
		Login, Super            bool
	}](ctx, im.source, fmt.Sprintf(rolesQuery, catalog), present)
	if err != nil {
		return err
	}
	r := &roles{created: []string{}}
	var lockedOut []string
	for _, role := range missing {
		if role.Verifier != "" {
			role.Options += " PASSWORD " + sql.QuoteLiteral(role.Verifier)
		} else if role.Login {
			lockedOut = append(lockedOut, role.Name)
		}
		if role.Super {
			r.superusers = append(r.superusers, role.Name)
		}
		r.created = append(r.created, role.Name)
		r.script = append(r.script, "CREATE ROLE "+sql.QuoteIdent(role.Name)+" "+role.Options)
	}
	if len(lockedOut) > 0 {
		im.note("These roles have no SCRAM password that can be read, so they cannot log in until you set one: %s.", some(lockedOut))
	}
	grants, err := values[string](ctx, im.source, grantsQuery, r.created, database)
	if err != nil {
		return err
	}
	defaults, err := im.serverSettings(ctx)
	if err != nil {
		return err
	}
	r.defaults = mapped(defaults, func(s *roleSetting) string { return s.Setting })
	settings, err := values[*roleSetting](ctx, im.source, settingsQuery, r.created, meaningSettings)
	// That is how a source is kept idle, and not meant for its successor.
	settings = filter(append(defaults, settings...), func(s *roleSetting) bool {
		return s.Role != "ALL" || !strings.HasPrefix(s.Setting, "default_transaction_read_only=")
	})
	r.script = slices.Concat(r.script, grants, mapped(settings, func(s *roleSetting) string { return s.statement(database) }))
	im.roles = r
	return err
}

type roleSetting struct {
	Role, Setting string
	Here          bool
}

var listItem = regexp.MustCompile(`"((?:[^"]|"")*)"|([^,\s]+)`)

func (s *roleSetting) statement(database string) string {
	name, value, _ := strings.Cut(s.Setting, "=")
	items := []string{value}
	// PostgreSQL stores these lists as identifiers, and every other value as it was given.
	if slices.Contains([]string{"search_path", "temp_tablespaces", "session_preload_libraries", "local_preload_libraries"}, name) && value != "" {
		items = mapped(listItem.FindAllStringSubmatch(value, -1), func(item []string) string {
			return strings.ReplaceAll(item[1], `""`, `"`) + strings.ToLower(item[2])
		})
	}
	who := s.Role
	if s.Here {
		who += " IN DATABASE " + sql.QuoteIdent(database)
	}
	return fmt.Sprintf("ALTER ROLE %s SET %s = %s", who, sql.QuoteIdent(name), strings.Join(mapped(items, sql.QuoteLiteral), ", "))
}
