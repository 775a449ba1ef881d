// Command sherd-bench measures Sherd beside plain PostgreSQL and prints a Markdown table.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"sherd/internal/bench"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := command().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var cfg bench.Config
	var copyMemory string
	var tpch bench.TPCH
	cmd := &cobra.Command{
		Use:   "sherd-bench",
		Short: "Measure Sherd beside plain PostgreSQL",
		Long: `Measure Sherd beside one plain PostgreSQL server and any peers that speak Citus's API.

The report goes to standard output and progress to standard error. On servers given
by URL, tables and schemas named bench_* are replaced and then dropped, so each needs a database
of its own. A wrong answer makes the exit status 1; a missed target does not.

With --tpch, the TPC-H queries take the place of the workloads. Their tables are in
the schema bench_tpch, and --only matches whole names, as in --only 'q2|q17'.

Workloads: ` + strings.Join(bench.Workloads(false), ", ") + "\n\nWith --wide: " + strings.Join(bench.Workloads(true), ", "),
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cmd.Flags().Changed("copy-memory") {
				if cfg.CopyMemory, err = humanize.ParseBytes(copyMemory); err != nil || cfg.CopyMemory == 0 {
					return fmt.Errorf("--copy-memory takes a size such as 5GB, not %q", copyMemory)
				}
			}
			if cmd.Flags().Changed("tpch") {
				cfg.TPCH, tpch.Keep = &tpch, cfg.Keep
			} else if cfg.Keep && !cfg.Wide || tpch.NoLoad || tpch.Columnar || cmd.Flags().Changed("timeout") {
				return errors.New("--columnar, --no-load and --timeout need --tpch, and --keep needs that or --wide")
			}
			return bench.Run(cmd.Context(), cfg, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Only, "only", "", "run only the workloads that this `regexp` matches")
	flags.BoolVar(&cfg.Wide, "wide", false, "run the workloads that sample what applications send, in place of the headline ones")
	flags.IntVar(&cfg.Seconds, "seconds", 5, "length of a round")
	flags.IntVar(&cfg.Rounds, "rounds", 3, "rounds for each workload and system")
	flags.Float64Var(&cfg.Scale, "scale", 1, "multiply the sizes of the tables by this")
	flags.IntVar(&cfg.Warehouses, "warehouses", 4, "warehouses in the TPC-C database")
	flags.StringArrayVar(&cfg.Peers, "peer", nil, "also measure the system at `name=URL` (repeatable)")
	flags.StringVar(&cfg.PGBin, "pg-bin", "", "`folder` of PostgreSQL's programs")
	flags.StringVar(&cfg.Sherd, "sherd", "bin/sherd", "`path` of the sherd program")
	flags.StringVar(&cfg.SherdURL, "sherd-url", "", "use the running cluster at this `URL`")
	flags.IntVar(&cfg.SherdPID, "sherd-pid", 0, "process ID of that cluster's coordinator, for its CPU time and memory")
	flags.StringVar(&cfg.PostgresURL, "postgres-url", "", "use the running plain server at this `URL`")
	flags.StringVar(&copyMemory, "copy-memory", "",
		"in place of the workloads, COPY this `size` of CSV into Sherd and print the coordinator's peak memory")
	flags.IntVar(&cfg.Moves.Rows, "move-rows", 0, "in place of the workloads, move a quarter of a table of this many `rows`")
	flags.IntVar(&cfg.Moves.Tenant, "move-tenant", 0, "in place of the workloads, move one tenant of this many `rows` while it is written")
	flags.IntSliceVar(&cfg.ScaleOut, "scale-out", nil, "in place of the workloads, measure the coordinator with these `numbers` of workers")
	flags.Float64Var(&tpch.Scale, "tpch", 0, "in place of the workloads, run the TPC-H queries at this `scale` factor")
	flags.DurationVar(&tpch.Timeout, "timeout", time.Minute, "give up on a TPC-H query after this long")
	flags.BoolVar(&tpch.Columnar, "columnar", false, "run queries 1 and 6, and twenty of web analytics on 10 million rows times the scale factor, on columnar tables")
	flags.BoolVar(&cfg.Keep, "keep", false, "leave the tables of --tpch or --wide on the servers; --wide uses them again")
	flags.BoolVar(&tpch.NoLoad, "no-load", false, "use the TPC-H tables that --keep left, and leave them")
	for _, other := range []string{"copy-memory", "move-rows", "move-tenant", "scale", "seconds", "warehouses"} {
		cmd.MarkFlagsMutuallyExclusive("tpch", other)
	}
	cmd.MarkFlagsMutuallyExclusive("copy-memory", "only")
	cmd.MarkFlagsMutuallyExclusive("copy-memory", "peer")
	cmd.MarkFlagsMutuallyExclusive("scale-out", "sherd-url")
	return cmd
}
