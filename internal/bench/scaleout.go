package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"sherd/internal/postgres"
)

// scaledOut picks the workloads whose cost is measured on clusters of several sizes.
const scaledOut = "^(read-prepared|update|transfer|lookup|copy)$"

// scaleOut reports what one unit of work costs the coordinator, and what it sends, on a cluster of each size.
func scaleOut(ctx context.Context, cfg Config, programs postgres.Programs, dir string, out io.Writer) error {
	selected, err := selectWorkloads(scaledOut, false)
	if err != nil {
		return err
	}
	m := newMarkdown([]string{"Workers", "Work", "Coordinator CPU", "Packets", "Bytes"})
	for _, size := range cfg.ScaleOut {
		if err := costsOn(ctx, cfg, programs, dir, size, selected, m); err != nil {
			return fmt.Errorf("%d workers: %w", size, err)
		}
	}
	_, err = fmt.Fprintf(out, "For each statement, row of COPY or idle second. The traffic is all that passes the loopback interface, the client's too.\n\n%s", m)
	return err
}

func costsOn(ctx context.Context, cfg Config, programs postgres.Programs, dir string, size int, selected []*workload, m *markdown) error {
	defer func() { _ = os.RemoveAll(filepath.Join(dir, "sherd")) }()
	child, err := startSherd(ctx, cfg.Sherd, programs, dir, size)
	if err != nil {
		return err
	}
	defer child.stop()
	s, err := newSystem(sherdName, child.url, true)
	if err != nil {
		return err
	}
	defer s.close()
	process, err := procfs.NewProc(child.pid)
	if err != nil {
		return err
	}
	s.process = &process
	row := func(name string, work func() (sample, error)) error {
		before, err := loopback()
		if err != nil {
			return err
		}
		got, err := work()
		if err != nil {
			return err
		}
		after, err := loopback()
		each := func(count uint64) float64 { return float64(count) / float64(got.units) }
		m.line([]string{
			strconv.Itoa(size), name, (got.cpu / time.Duration(got.units)).String(),
			fmt.Sprintf("%.3g", each(after.TxPackets-before.TxPackets)), fmt.Sprintf("%.0f", each(after.TxBytes-before.TxBytes)),
		})
		return err
	}
	if err := row("idle", func() (sample, error) { return s.idle(cfg.Seconds) }); err != nil {
		return err
	}
	r := &runner{systems: []*system{s}, pgbenchPath: programs.Path("pgbench"), scale: scale(cfg.Scale)}
	for _, w := range selected {
		t := r.newTrial(w)
		if err := t.prepare(ctx, s); err != nil {
			return err
		}
		if err := row(w.id, func() (sample, error) { return t.round(ctx, s, cfg.Seconds) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *system) idle(seconds int) (sample, error) {
	before, err := s.cpu()
	if err != nil {
		return sample{}, err
	}
	time.Sleep(time.Duration(seconds) * time.Second)
	after, err := s.cpu()
	return sample{cpu: after - before, units: seconds}, err
}

func loopback() (procfs.NetDevLine, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return procfs.NetDevLine{}, err
	}
	devices, err := fs.NetDev()
	return devices["lo"], err
}
