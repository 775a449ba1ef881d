package server

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/scram"
	"sherd/internal/session"
	"sherd/internal/wire"
)

// A pooled node connection has long passed these checks, so each client is put through them.
var accountStatement = node.Prepared(`
	SELECT CASE WHEN rolvaliduntil IS NULL OR rolvaliduntil > now() THEN rolpassword END, rolcanlogin,
	       datallowconn, has_database_privilege(r.oid, d.oid, 'CONNECT'),
	       CASE WHEN NOT rolsuper THEN rolconnlimit END, CASE WHEN NOT rolsuper THEN datconnlimit END, r.oid
	FROM sherd.account($1) r LEFT JOIN pg_database d ON datname = $2`)

// account is what the home node knows of a role and a database.
type account struct {
	oid                               uint32
	verifier                          string
	canLogIn, exists, open, mayAccess bool
	roleLimit, databaseLimit          int // negative if there is none
}

// logIn authenticates the client and opens its session. leave must follow the session's end.
func (c *client) logIn(parameters map[string]string) (leave func(), err error) {
	role := parameters["user"]
	database := cmp.Or(parameters["database"], role)
	if role == "" {
		return nil, pgerr.New(pgerrcode.InvalidAuthorizationSpecification, "no PostgreSQL user name specified in startup packet")
	}
	if err := c.checkEncryption(); err != nil {
		return nil, err
	}
	c.in = wire.NewReader(c.socket, readBuffer, loginLimit)
	a, err := c.server.account(role, database)
	if err == nil {
		err = c.authenticate(role, a)
	}
	if err == nil {
		err = a.admit(role, database)
	}
	if err != nil {
		return nil, err
	}
	c.in.SetLimit(messageLimit)
	settings, err := runtimeParameters(parameters)
	if err != nil {
		return nil, err
	}
	vacate, err := c.server.seats.take(role, database, a)
	if err != nil {
		return nil, err
	}
	// The session counts from before it has its database, which could otherwise be closed as unused.
	exit := c.server.cluster.Enter(database)
	leave = func() {
		exit()
		vacate()
	}
	db, err := c.server.cluster.Database(database)
	if err == nil {
		c.session, err = session.Open(db, &c.server.hubs, role, a.oid, settings, session.Link{In: c.in, Out: c.out, HangUp: c.hangUp})
	}
	if err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

func (s *Server) account(role, database string) (a account, err error) {
	err = s.cluster.AskShared(database, func(c *node.Conn) error {
		result, err := c.Run(accountStatement.With(role, database))
		for _, row := range result.Rows {
			oid, _ := strconv.ParseUint(string(row[6]), 10, 32)
			a = account{
				oid: uint32(oid), verifier: string(row[0]), canLogIn: string(row[1]) == "t",
				exists: row[2] != nil, open: string(row[2]) == "t", mayAccess: string(row[3]) == "t",
				roleLimit: connectionLimit(row[4]), databaseLimit: connectionLimit(row[5]),
			}
		}
		return err
	})
	return a, err
}

func connectionLimit(text []byte) int {
	limit, err := strconv.Atoi(string(text))
	if err != nil { // NULL
		return -1
	}
	return limit
}

func (a account) admit(role, database string) error {
	switch {
	case !a.canLogIn:
		return pgerr.New(pgerrcode.InvalidAuthorizationSpecification, "role %q is not permitted to log in", role)
	case !a.exists:
		return pgerr.New(pgerrcode.InvalidCatalogName, "database %q does not exist", database)
	case !a.open:
		return pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "database %q is not currently accepting connections", database)
	case !a.mayAccess:
		return pgerr.New(pgerrcode.InsufficientPrivilege, "permission denied for database %q", database).
			WithDetail("User does not have CONNECT privilege.")
	}
	return nil
}

// authenticate runs SCRAM, and keeps the keys that it reveals for logging in to nodes.
func (c *client) authenticate(role string, a account) error {
	verifier, ok := scram.ParseVerifier(a.verifier)
	if !ok {
		verifier = scram.Decoy(c.server.decoySecret, role)
	}
	server := scram.NewServer(verifier)
	if c.encrypted() {
		server.Binding = c.server.binding
	}
	keys, err := c.exchange(server)
	switch {
	case errors.Is(err, scram.ErrProof):
		c.server.log.Info("password authentication failed", "role", role, "client", c.socket.RemoteAddr(), "has_scram_password", ok)
		return pgerr.New(pgerrcode.InvalidPassword, "password authentication failed for user %q", role)
	case errors.Is(err, scram.ErrMalformed):
		return pgerr.New(pgerrcode.ProtocolViolation, "%s", err)
	case err != nil:
		return err
	}
	c.server.cluster.Pools.Remember(role, a.oid, keys)
	c.out.Send(&pgproto3.AuthenticationOk{})
	return nil
}

func (c *client) exchange(server *scram.Server) (scram.Keys, error) {
	body, err := c.ask(&pgproto3.AuthenticationSASL{AuthMechanisms: server.Mechanisms()})
	if err != nil {
		return scram.Keys{}, err
	}
	f := wire.NewFields(body)
	mechanism, first := f.String(), f.Value()
	if f.Finish() != nil {
		return scram.Keys{}, scram.ErrMalformed
	}
	challenge, err := server.Challenge(string(mechanism), string(first))
	if err == nil {
		body, err = c.ask(&pgproto3.AuthenticationSASLContinue{Data: []byte(challenge)})
	}
	if err != nil {
		return scram.Keys{}, err
	}
	final, keys, err := server.Verify(string(body))
	if err == nil {
		c.out.Send(&pgproto3.AuthenticationSASLFinal{Data: []byte(final)})
	}
	return keys, err
}

func (c *client) ask(question pgproto3.Message) ([]byte, error) {
	c.out.Send(question)
	if err := c.out.Flush(); err != nil {
		return nil, err
	}
	_, body, err := c.in.Next()
	return body, err
}

func loginLimit(kind byte) int {
	if kind == 'p' {
		return maxSmallMessage
	}
	return -1
}
