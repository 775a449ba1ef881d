package console

import (
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// idleLifetime is how long a login outlasts its page.
	idleLifetime = 15 * time.Minute
	maxLogins    = 100
)

// cookieName has the port, because a browser shares its cookies among all consoles of one host.
func cookieName(r *http.Request) string {
	_, port, _ := net.SplitHostPort(r.Host) // there may be none
	return "sherd_console" + port
}

// login is a browser's way into a database: a few ordinary connections to the coordinator.
type login struct {
	role, database string
	pool           *pgxpool.Pool
	used           time.Time
}

type logins struct {
	mu      sync.Mutex
	byToken map[string]*login
}

// add returns "" if there is no room.
func (ls *logins) add(l *login) (token string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byToken == nil {
		ls.byToken = map[string]*login{}
	}
	if len(ls.byToken) < maxLogins {
		token = rand.Text()
		ls.byToken[token] = l
	}
	return token
}

// touch returns the login of a request, or nil, and notes when it was used.
func (ls *logins) touch(r *http.Request, used time.Time) *login {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return nil
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byToken[cookie.Value]
	if l != nil {
		l.used = used
	}
	return l
}

// expire ends those that were last used before a time.
func (ls *logins) expire(before time.Time) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for token, l := range ls.byToken {
		if l.used.Before(before) {
			delete(ls.byToken, token)
			go l.pool.Close()
		}
	}
}

func (c *Console) logIn(w http.ResponseWriter, r *http.Request) {
	if from, _ := netip.ParseAddrPort(r.RemoteAddr); r.TLS == nil && !c.AllowPlaintext && !from.Addr().IsLoopback() {
		http.Error(w, "Logging in from another machine takes HTTPS. Start the coordinator with --https, or use an SSH tunnel.", http.StatusForbidden)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, 16<<10)
	l := &login{role: r.PostFormValue("role"), database: r.PostFormValue("database"), used: time.Now()}
	config, err := c.connection(l, r.PostFormValue("password"))
	if err == nil {
		l.pool, err = pgxpool.NewWithConfig(r.Context(), config)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if err := l.pool.Ping(r.Context()); err != nil {
		http.Error(w, explain(err), http.StatusUnauthorized)
	} else if token := c.logins.add(l); token == "" {
		http.Error(w, "Too many browsers are logged in.", http.StatusTooManyRequests)
	} else {
		http.SetCookie(w, &http.Cookie{Name: cookieName(r), Value: token, Path: "/", HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode})
		return
	}
	l.pool.Close()
}

// connection takes nothing from the coordinator's environment, where a password may be.
func (c *Console) connection(l *login, password string) (*pgxpool.Config, error) {
	if l.role == "" || l.database == "" || strings.ContainsRune(l.role+l.database, 0) {
		return nil, errors.New("give a role and a database")
	}
	at := *c.coordinator.(*net.TCPAddr)
	if at.IP.IsUnspecified() {
		at.IP = net.IPv4(127, 0, 0, 1)
	}
	config, err := pgxpool.ParseConfig("postgres://" + at.String() + "?sslmode=prefer&connect_timeout=5&pool_max_conns=3&default_query_exec_mode=exec")
	if err != nil {
		return nil, err
	}
	conn := config.ConnConfig
	conn.User, conn.Password, conn.Database = l.role, password, l.database
	conn.RuntimeParams = map[string]string{"application_name": "sherd console", "statement_timeout": "6s", "search_path": "pg_catalog", "client_encoding": "UTF8"}
	return config, nil
}

func explain(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return strings.TrimSpace(e.Message + ". " + e.Hint)
	}
	return err.Error()
}

func (c *Console) logOut(w http.ResponseWriter, r *http.Request) {
	c.logins.touch(r, time.Time{})
	c.logins.expire(time.Now().Add(-idleLifetime))
	http.SetCookie(w, &http.Cookie{Name: cookieName(r), Path: "/", MaxAge: -1})
}

func (c *Console) loggedIn(serve func(http.ResponseWriter, *http.Request, *login)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if l := c.logins.touch(r, time.Now()); l != nil {
			serve(w, r, l)
		} else {
			http.Error(w, "Log in first.", http.StatusUnauthorized)
		}
	}
}
