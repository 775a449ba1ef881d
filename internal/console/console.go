// Package console is a coordinator's HTTP side: metrics and health checks, which need no login (metrics.go, health.go),
// and a web page (assets) that shows what a database role may see (login.go).
package console

import (
	"context"
	"crypto/tls"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"sherd/internal/cluster"
	"sherd/internal/status"
)

//go:embed assets
var assets embed.FS

// Console serves one coordinator.
type Console struct {
	Listener net.Listener
	// TLS, if it is set, makes it speak HTTPS. AllowPlaintext lets browsers on other machines log in without.
	TLS            *tls.Config
	AllowPlaintext bool

	cluster *cluster.Cluster
	closing context.Context
	// coordinator is where it takes clients.
	coordinator net.Addr
	logins      logins
	history     history
}

// Serve is a server.Observer. It closes the Listener.
func (c *Console) Serve(ctx, closing context.Context, of *cluster.Cluster, at net.Addr) {
	c.cluster, c.closing, c.coordinator = of, closing, at
	defer c.logins.expire(time.Now().Add(time.Hour))
	s := &http.Server{
		Handler: c.routes(), ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(of.Log.Handler(), slog.LevelDebug),
	}
	defer func() { _ = s.Close() }()
	listener := c.Listener
	if c.TLS != nil {
		listener = tls.NewListener(listener, c.TLS)
	}
	go func() {
		if err := s.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			of.Log.Error("the console has stopped", "error", err)
		}
	}()
	for ticks := time.Tick(sampleInterval); ; {
		c.history.sample(of.Stats, time.Now())
		c.logins.expire(time.Now().Add(-idleLifetime))
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (c *Console) routes() http.Handler {
	pages, _ := fs.Sub(assets, "assets") // it is there
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(pages))
	mux.Handle("GET /metrics", c.metrics())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { reply(w, "ok") })
	mux.HandleFunc("GET /readyz", c.ready)
	mux.HandleFunc("POST /api/login", c.logIn)
	mux.HandleFunc("POST /api/logout", c.logOut)
	mux.HandleFunc("GET /api/pulse", c.loggedIn(c.pulse))
	mux.HandleFunc("GET /api/{part}", c.loggedIn(part))
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; form-action 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	}))
}

func reply(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the browser has gone
}

// pulse is what the coordinator knows by itself, so it works while the home node is down.
func (c *Console) pulse(w http.ResponseWriter, _ *http.Request, l *login) {
	db := c.cluster.Opened(l.database)
	if db == nil {
		http.Error(w, "The database is closed.", http.StatusUnauthorized)
		return
	}
	reply(w, map[string]any{"role": l.role, "database": l.database, "nodes": db.Health(), "history": c.history.samples()})
}

func part(w http.ResponseWriter, r *http.Request, l *login) {
	name := r.PathValue("part")
	if status.Queries[name] == "" {
		http.NotFound(w, r)
	} else if rows, err := status.Read(context.WithoutCancel(r.Context()), l.pool, name); err != nil {
		http.Error(w, explain(err), http.StatusServiceUnavailable)
	} else {
		reply(w, rows)
	}
}
