WITH database AS (SELECT * FROM pg_database WHERE datname = current_database()),
roles AS (SELECT * FROM pg_authid WHERE rolname !~ '^pg_'),
script (step, statement) AS (
    SELECT 1, format('DO %L', format('BEGIN CREATE ROLE %I; EXCEPTION WHEN duplicate_object THEN END', rolname)) FROM roles
    UNION ALL
    -- A verifier is stored as it is given, so one login's keys open every node.
    SELECT 2, format('ALTER ROLE %I %s CONNECTION LIMIT %s PASSWORD %L%s', rolname,
                     (SELECT string_agg(CASE WHEN held THEN '' ELSE 'NO' END || attribute, ' ') FROM (VALUES
                         (rolsuper, 'SUPERUSER'), (rolinherit, 'INHERIT'), (rolcreaterole, 'CREATEROLE'), (rolcreatedb, 'CREATEDB'),
                         (rolcanlogin, 'LOGIN'), (rolreplication, 'REPLICATION'), (rolbypassrls, 'BYPASSRLS')) a (held, attribute)),
                     rolconnlimit, rolpassword, ' VALID UNTIL ' || quote_literal(to_json(rolvaliduntil) #>> '{}'))
    FROM roles
    UNION ALL
    -- The server may have the roles already, as they were when it last was a node.
    SELECT 2, format('ALTER ROLE %1$s RESET ALL; ALTER ROLE %1$s IN DATABASE %2$I RESET ALL', who, current_database())
    FROM (SELECT quote_ident(rolname) FROM roles UNION ALL SELECT 'ALL') r (who)
    UNION ALL
    SELECT 2, format('DO %L', format($$
        DECLARE m record;
        BEGIN
            FOR m IN SELECT * FROM pg_auth_members
                     WHERE ARRAY[pg_get_userbyid(roleid), pg_get_userbyid(member)] <@ %L::name[] AND pg_get_userbyid(member) !~ '^pg_' LOOP
                EXECUTE format('REVOKE %%s FROM %%s %%s CASCADE', m.roleid::regrole, m.member::regrole,
                               CASE WHEN to_jsonb(m) ? 'set_option' THEN 'GRANTED BY ' || m.grantor::regrole END);
            END LOOP;
        END $$, ARRAY(SELECT rolname FROM pg_authid)))
    UNION ALL
    -- Since PostgreSQL 16 a membership has more options, and a grantor who must be a member first.
    SELECT 3 + (m.grantor <> 10)::int + (NOT admin_option)::int * (m.grantor <> 10)::int,
           format('GRANT %s TO %s', roleid::regrole, member::regrole) ||
           CASE WHEN j ? 'set_option' THEN format(' WITH ADMIN %s, INHERIT %s, SET %s', j -> 'admin_option', j -> 'inherit_option', j -> 'set_option')
                                           || CASE WHEN grantor <> 10 THEN ' GRANTED BY ' || grantor::regrole::text ELSE '' END
                WHEN admin_option THEN ' WITH ADMIN OPTION' ELSE '' END
    FROM pg_auth_members m, to_jsonb(m) j WHERE member IN (SELECT oid FROM roles)
    UNION ALL
    SELECT 6, format('ALTER DATABASE %1$I OWNER TO %2$s; ALTER DATABASE %1$I CONNECTION LIMIT %3$s', datname, datdba::regrole, datconnlimit) FROM database
    UNION ALL
    SELECT 7, format('REVOKE ALL ON DATABASE %I FROM PUBLIC', datname) FROM database WHERE datacl IS NOT NULL
    UNION ALL
    SELECT 8, format('GRANT %s ON %s TO %s%s', privilege_type, object, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                     CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM (SELECT format('DATABASE %I', datname), datacl FROM database
          UNION ALL SELECT format('PARAMETER %I', parname), paracl FROM pg_parameter_acl) o (object, acl), aclexplode(acl)
    UNION ALL
    -- The items of these lists are stored as identifiers, and every other value as it was given.
    SELECT 9, format('ALTER ROLE %s%s SET %I = %s', who, place, name,
                     CASE WHEN name ~ '^(search_path|temp_tablespaces|(session|local)_preload_libraries)$'
                          THEN (SELECT string_agg(quote_literal(coalesce(replace(item[1], '""', '"'), item[2])), ', ')
                                FROM regexp_matches(coalesce(nullif(value, ''), '""'), '"((?:[^"]|"")*)"|([^,\s]+)', 'g') item)
                          ELSE quote_literal(value) END)
    FROM pg_db_role_setting, unnest(setconfig) setting,
    LATERAL (SELECT split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1),
                    CASE setrole WHEN 0 THEN 'ALL' ELSE setrole::regrole::text END,
                    CASE WHEN setdatabase <> 0 THEN format(' IN DATABASE %I', current_database()) END) s (name, value, who, place)
    WHERE setdatabase IN (0, (SELECT oid FROM database)))
SELECT string_agg(statement, E';\n' ORDER BY step) FROM script
