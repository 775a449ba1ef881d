package bench

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"sherd/internal/remote"
)

const clients = 16

// pgbench runs the workload's script on s for the given number of seconds.
func (r *runner) pgbench(ctx context.Context, s *system, w *workload, seconds int) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+statementTimeout)
	defer cancel()

	db, err := remote.Parse(s.url.String())
	if err != nil {
		return sample{}, err
	}
	address, env := db.ForProgram()
	cmd := exec.CommandContext(ctx, r.pgbenchPath, "--no-vacuum", "--file=-",
		"--protocol="+w.mode,
		fmt.Sprint("--client=", clients),
		fmt.Sprint("--jobs=", min(clients, runtime.NumCPU())),
		fmt.Sprint("--time=", seconds),
		fmt.Sprint("--define=rows=", r.scale.of(w.reads[0].rows)),
		address)
	var stderr strings.Builder
	cmd.Env, cmd.Stdin, cmd.Stderr = env, strings.NewReader(w.script+"\n"), &stderr

	before, err := s.cpu()
	if err != nil {
		return sample{}, err
	}
	output, err := cmd.Output()
	if err != nil {
		first, _, _ := strings.Cut(stderr.String(), "\n")
		return sample{}, fmt.Errorf("%s (%w)", first, err)
	}
	after, err := s.cpu()
	if err != nil {
		return sample{}, err
	}
	transactions, rate, err := parsePgbench(string(output))
	return sample{rate: rate, cpu: after - before, units: transactions * strings.Count(w.script, ";")}, err
}

var pgbenchSummary = regexp.MustCompile(
	`(?s)actually processed: (\d+).*number of failed transactions: (\d+).*\ntps = ([\d.]+)`)

// parsePgbench returns the number of transactions and their rate per second.
func parsePgbench(output string) (transactions int, rate float64, err error) {
	match := pgbenchSummary.FindStringSubmatch(output)
	if match == nil {
		return 0, 0, fmt.Errorf("pgbench printed no summary: %q", output)
	}
	// pgbench exits with success after deadlocks and serialization failures.
	if match[2] != "0" {
		return 0, 0, fmt.Errorf("%s transactions failed", match[2])
	}
	if transactions, err = strconv.Atoi(match[1]); err != nil {
		return 0, 0, err
	}
	rate, err = strconv.ParseFloat(match[3], 64)
	return transactions, rate, err
}
