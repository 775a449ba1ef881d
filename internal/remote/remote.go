// Package remote connects the command line's clients to a database that the user
// has named by URL, and keeps its password out of messages and programs' arguments.
package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
)

// settings make a value read the same on every server, and keep a role's or a
// database's defaults from cutting long work short or hiding rows from it.
var settings = map[string]string{
	"application_name":                    "sherd",
	"array_nulls":                         "on",
	"bytea_output":                        "hex",
	"client_encoding":                     "UTF8",
	"DateStyle":                           "ISO, YMD",
	"default_transaction_isolation":       "read committed",
	"default_transaction_read_only":       "off",
	"extra_float_digits":                  "3",
	"idle_in_transaction_session_timeout": "0",
	"idle_session_timeout":                "0",
	"IntervalStyle":                       "postgres",
	"lc_monetary":                         "C",
	"lock_timeout":                        "0",
	"row_security":                        "off",
	"search_path":                         "",
	"standard_conforming_strings":         "on",
	"statement_timeout":                   "0",
	"TimeZone":                            "UTC",
	"xmloption":                           "content",
}

// Database is where to connect, and as whom.
type Database struct {
	public string // the URL without its password
	config *pgx.ConnConfig
}

// Parse reads a postgres:// URL. What it lacks comes from libpq's environment
// variables and files. No error quotes the password.
func Parse(text string) (*Database, error) {
	u, err := url.Parse(text)
	if err == nil {
		_, err = url.ParseQuery(u.RawQuery)
	}
	// An @ after the host is the mark of a password that has been cut in two.
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" || u.Opaque != "" || strings.Contains(text, "#") ||
		strings.Contains(u.EscapedPath(), "@") || u.User == nil && u.Port() != "" && u.Path == "" && strings.Contains(u.RawQuery, "@") {
		return nil, errors.New("the URL is not of the form postgres://user:password@host:port/database; percent-encode characters such as / ? # % in it")
	}
	password, given := u.User.Password()
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	if u.Query().Has("sslpassword") {
		return nil, errors.New("sslpassword is not supported in the URL: use a key file without a password")
	}
	if u.Query().Has("password") {
		password, given = u.Query().Get("password"), true
	}
	// Values.Encode would write a space as +, which libpq does not read.
	u.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		return name == "password"
	}), "&")
	if u.Host == "" && u.Path == "" {
		u.Path = "/" // or String leaves out the two slashes
	}
	d := &Database{public: u.String()}
	if d.config, err = pgx.ParseConfig(d.public); err != nil {
		return nil, err
	}
	if given {
		d.config.Password = password
	}
	d.config.DefaultQueryExecMode = pgx.QueryExecModeExec
	if d.config.ConnectTimeout == 0 {
		d.config.ConnectTimeout = 30 * time.Second
	}
	// A server does not notice a closed connection while it waits for a lock.
	d.config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: 2 * time.Second}
	}
	return d, nil
}

func (d *Database) String() string {
	return fmt.Sprintf("database %q on %s:%d", d.config.Database, d.config.Host, d.config.Port)
}

// With returns the same database, with more start-up parameters.
func (d *Database) With(parameters map[string]string) *Database {
	config := d.config.Copy()
	maps.Copy(config.RuntimeParams, parameters)
	return &Database{d.public, config}
}

// Connect opens a connection whose search path is empty.
func (d *Database) Connect(ctx context.Context) (*pgx.Conn, error) {
	config := d.config.Copy()
	for name, value := range settings {
		maps.DeleteFunc(config.RuntimeParams, func(given, _ string) bool { return strings.EqualFold(given, name) })
		config.RuntimeParams[name] = value
	}
	return pgx.ConnectConfig(ctx, config)
}

// Command returns one of PostgreSQL's client programs, set to connect to the database.
func (d *Database) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	address, env := d.ForProgram()
	cmd := exec.CommandContext(ctx, program, slices.Concat(args, []string{"--no-password", "--dbname=" + address})...)
	cmd.Env = env
	return cmd
}

// ForProgram returns the URL without its password, since other users can read a command line, and an environment that has it.
func (d *Database) ForProgram() (address string, env []string) {
	return d.public, append(os.Environ(), "PGPASSWORD="+d.config.Password)
}

// Close ends a connection, also once its context is done.
func Close(conn *pgx.Conn) {
	if conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = conn.Close(ctx)
	}
}

// Failed reports whether err is a server's error with one of those SQLSTATEs.
func Failed(err error, codes ...string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, e.Code)
}

// Explained adds a server's detail and hint, which its error's text leaves out.
func Explained(err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		for _, more := range []string{e.Detail, e.Hint} {
			if more != "" {
				err = fmt.Errorf("%w\n%s", err, more)
			}
		}
	}
	return err
}
