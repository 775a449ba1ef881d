package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"sherd/internal/backup"
	"sherd/internal/console"
	"sherd/internal/local"
	"sherd/internal/server"
)

// coordinatorFlags are the flags of every command that runs a coordinator.
type coordinatorFlags struct {
	cert, key, pprof, archive string
	pointInterval             time.Duration
	http                      string
	https                     bool
	operation                 server.Operation
}

func (f *coordinatorFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.cert, "tls-cert", "", "PEM `file` with the certificate to offer to clients")
	cmd.Flags().StringVar(&f.key, "tls-key", "", "PEM `file` with the certificate's private key")
	cmd.Flags().StringVar(&f.pprof, "pprof", "", "serve Go profiles, without authentication, on a loopback `host:port`")
	cmd.Flags().StringVar(&f.archive, "archive", "", "folder or s3:// `URL` of the archive for logs, backups and restore points")
	cmd.Flags().DurationVar(&f.pointInterval, "point-interval", backup.DefaultInterval, "time between restore points, with an archive; 0 for none")
	cmd.Flags().StringVar(&f.http, "http", "", "serve the web console, metrics and health checks at this `host:port`")
	cmd.Flags().BoolVar(&f.https, "https", false, "serve those over TLS, with the certificate of --tls-cert")
	cmd.Flags().DurationVar(&f.operation.Slow, "slow-statement", time.Second, "log statements that take this long; 0 for none")
	cmd.Flags().DurationVar(&f.operation.Drain, "drain", 30*time.Second, "how long open transactions may take after SIGTERM")
	cmd.Flags().IntVar(&f.operation.MaxClients, "max-clients", 0, "serve at most this `number` at once (default: as memory and the limit on open files allow)")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
}

// apply starts the profiler, which runs until the process ends, and returns the
// TLS configuration, or nil if none was asked for.
func (f *coordinatorFlags) apply() (*tls.Config, error) {
	if f.pprof != "" {
		if err := serveProfiles(f.pprof); err != nil {
			return nil, err
		}
	}
	if f.cert == "" && f.key == "" {
		return nil, nil
	}
	return local.LoadTLS(f.cert, f.key)
}

// operate opens the console's port. SIGINT ends the wait for open transactions.
func (f *coordinatorFlags) operate(certified *tls.Config, allowPlaintext bool) (server.Operation, error) {
	f.operation.Hurry = make(chan os.Signal, 1)
	signal.Notify(f.operation.Hurry, os.Interrupt)
	if f.operation.MaxClients < 0 {
		return f.operation, errors.New("--max-clients cannot be negative")
	}
	if f.https && (f.http == "" || certified == nil) {
		return f.operation, errors.New("--https needs --http and --tls-cert")
	} else if f.http == "" {
		return f.operation, nil
	}
	l, err := net.Listen("tcp", f.http)
	if err != nil {
		return f.operation, fmt.Errorf("--http: %w", err)
	}
	c, scheme := &console.Console{Listener: l, AllowPlaintext: allowPlaintext}, "http"
	if f.https {
		c.TLS, scheme = certified, "https"
	}
	slog.Info("serving the console", "url", scheme+"://"+l.Addr().String())
	f.operation.Observers = []server.Observer{c.Serve}
	return f.operation, nil
}

func serveProfiles(address string) error {
	at, err := net.ResolveTCPAddr("tcp", address)
	if err == nil && !server.IsLoopback(at) {
		err = errors.New("profiles have no authentication, so the address must be on loopback")
	}
	var l net.Listener
	if err == nil {
		l, err = net.ListenTCP("tcp", at)
	}
	if err != nil {
		return fmt.Errorf("--pprof: %w", err)
	}
	// pprof.Cmdline is left out, because --home may hold a password.
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	slog.Info("serving profiles", "url", "http://"+l.Addr().String()+"/debug/pprof/")
	go func() {
		s := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
		slog.Error("the profiler stopped", "error", s.Serve(l))
	}()
	return nil
}
