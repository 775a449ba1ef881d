// Package bench measures Sherd beside one plain PostgreSQL server and any peers that speak Citus's API.
//
// Every system gets the same tables, rows and statements. The systems take turns in rounds, and a
// figure is the median of the rounds' speed ratios to plain PostgreSQL. Answers are compared with
// plain's throughout, so a system cannot be fast by being wrong.
package bench

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"regexp"
	"slices"

	"github.com/prometheus/procfs"

	"sherd/internal/postgres"
)

// Config says what to measure. Tables named bench_* are replaced on every system, and dropped at the end.
type Config struct {
	Only    string  // regular expression that selects workloads by short name
	Wide    bool    // selects from the workloads that sample applications, in place of the headline ones
	Keep    bool    // leaves the wide workloads' tables on the servers, and uses those that were left
	Seconds int     // length of a round
	Rounds  int     // for each workload and system
	Scale   float64 // multiplies the sizes of the tables
	// Warehouses sizes the TPC-C database. Scale multiplies its items and customers.
	Warehouses int

	// CopyMemory, if not zero, replaces the workloads with one COPY of that many bytes into Sherd.
	CopyMemory uint64
	// ScaleOut, if set, replaces them with the costs of a few, on clusters of these numbers of workers.
	ScaleOut []int
	// TPCH, if set, replaces the workloads with the TPC-H queries. Only must then match whole names, such as q7.
	TPCH *TPCH
	// Moves, if not zero, replaces the workloads too. Only then selects its tables.
	Moves Moves

	PGBin       string   // folder of PostgreSQL's programs, found if empty
	Sherd       string   // the program to start, unless SherdURL is given
	SherdURL    string   // a running cluster
	SherdPID    int      // its coordinator, if that is on this machine
	PostgresURL string   // a running plain server
	Peers       []string // name=URL
}

// Run measures and writes a Markdown report to out. A missed target or a failed workload is only
// reported; a wrong answer also makes Run return ErrWrongAnswer.
func Run(ctx context.Context, cfg Config, out io.Writer) error {
	if cfg.Seconds < 1 || cfg.Rounds < 1 || !(cfg.Scale > 0) {
		return errors.New("--seconds, --rounds and --scale must be above zero")
	}
	if cfg.Moves.Rows < 0 || cfg.Moves.Tenant < 0 {
		return errors.New("--move-rows and --move-tenant cannot be negative")
	}
	if cfg.SherdPID != 0 && cfg.SherdURL == "" {
		return errors.New("--sherd-pid needs --sherd-url")
	}
	measure, err := cfg.job()
	if err != nil {
		return err
	}
	peers, err := parsePeers(cfg.Peers)
	if err != nil {
		return err
	}
	programs, err := postgres.Find(cfg.PGBin, 0)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "sherd-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// Under root the servers run as another account, which must reach its folders.
	if err := os.Chmod(dir, 0o711); err != nil {
		return err
	}

	if cfg.ScaleOut != nil {
		return scaleOut(ctx, cfg, programs, dir, out)
	}
	if cfg.SherdURL == "" {
		child, err := startSherd(ctx, cfg.Sherd, programs, dir, workers)
		if err != nil {
			return err
		}
		defer child.stop()
		cfg.SherdURL, cfg.SherdPID = child.url, child.pid
	}
	sherd, err := newSystem(sherdName, cfg.SherdURL, true)
	if err != nil {
		return err
	}
	if cfg.SherdPID != 0 {
		if process, err := procfs.NewProc(cfg.SherdPID); err == nil {
			sherd.process = &process
		} else {
			slog.Warn("cannot measure the coordinator's process", "error", err)
		}
	}
	if cfg.CopyMemory > 0 {
		defer sherd.close()
		return copyMemory(ctx, sherd, cfg.CopyMemory, out)
	}

	if cfg.PostgresURL == "" {
		child, err := startPostgres(ctx, programs, dir, sherd)
		if err != nil {
			return err
		}
		defer child.stop()
		cfg.PostgresURL = child.url
	}
	plain, err := newSystem("PostgreSQL", cfg.PostgresURL, false)
	if err != nil {
		return err
	}
	r := runner{
		systems:     append([]*system{plain, sherd}, peers...),
		pgbenchPath: programs.Path("pgbench"),
		scale:       scale(cfg.Scale), seconds: cfg.Seconds, rounds: cfg.Rounds, warehouses: cfg.Warehouses, keep: cfg.Keep,
	}
	return measure(ctx, &r, out)
}

// A job measures the runner's systems and writes a report.
type job func(ctx context.Context, r *runner, out io.Writer) error

func (cfg Config) job() (job, error) {
	if cfg.Moves != (Moves{}) {
		var err error
		cfg.Moves.only, err = regexp.Compile(cfg.Only)
		return cfg.Moves.run, err
	}
	if cfg.TPCH != nil {
		return cfg.TPCH.plan(cfg)
	}
	selected, err := selectWorkloads(cfg.Only, cfg.Wide)
	if cfg.Warehouses < 1 && slices.ContainsFunc(selected, func(w *workload) bool { return w.tpcc != 0 }) {
		return nil, errors.New("--warehouses must be above zero")
	}
	return func(ctx context.Context, r *runner, out io.Writer) error { return r.run(ctx, selected, out) }, err
}

var peerPattern = regexp.MustCompile(`^([^=:|]+)=(.+)$`)

func parsePeers(specs []string) ([]*system, error) {
	var peers []*system
	for _, spec := range specs {
		match := peerPattern.FindStringSubmatch(spec)
		if match == nil {
			return nil, errors.New("--peer takes name=URL")
		}
		peer, err := newSystem(match[1], match[2], true)
		if err != nil {
			return nil, err
		}
		peers = append(peers, peer)
	}
	return peers, nil
}
