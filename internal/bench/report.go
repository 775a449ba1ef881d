package bench

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgerrcode"

	"sherd/internal/remote"
)

// absent stands for a figure that cannot be computed.
const absent = "-"

// report renders the results as a Markdown table, followed by the reason for each gap in it.
func report(names []string, results []result) string {
	header := []string{"Workload", names[plainIndex]}
	header = append(header, names[sherdIndex:]...)
	header = append(header, "Target", "Result")
	for _, peer := range names[firstPeer:] {
		header = append(header, names[sherdIndex]+" / "+peer)
	}
	header = append(header, "Coordinator CPU")

	m := newMarkdown(header)
	for _, r := range results {
		m.line(r.cells())
		if m.note(r.id, names, r.outcomes); r.pipeline {
			m.notes.WriteString(latencyNote(names, r))
		}
	}
	return m.String()
}

// markdown is a table with notes below it.
type markdown struct{ table, notes strings.Builder }

func newMarkdown(header []string) *markdown {
	m := &markdown{}
	m.line(header)
	m.line(slices.Repeat([]string{"---"}, len(header)))
	return m
}

func (m *markdown) line(cells []string) {
	m.table.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}

// note gives the reason for each failure among a row's outcomes.
func (m *markdown) note(row string, names []string, outcomes []outcome) {
	for i, o := range outcomes {
		if o.err != nil {
			fmt.Fprintf(&m.notes, "- %s on %s: %s\n", row, names[i], strings.Join(strings.Fields(o.err.Error()), " "))
		}
	}
}

func (m *markdown) String() string {
	if m.notes.Len() == 0 {
		return m.table.String()
	}
	return m.table.String() + "\n" + m.notes.String()
}

func (r result) cells() []string {
	plain, sherd := r.outcomes[plainIndex], r.outcomes[sherdIndex]
	cells := []string{r.title, plain.failureOr(r.figure(plain.rate()))}
	for _, o := range r.outcomes[sherdIndex:] {
		cells = append(cells, o.failureOr(formatRatio(o.ratioTo(plain))))
	}
	if r.lead > 0 {
		cells = append(cells, fmt.Sprintf("%g × peers", r.lead), sherd.verdict(r.lead, r.outcomes[firstPeer:]...))
	} else {
		cells = append(cells, formatRatio(r.target), sherd.verdict(r.target, plain))
	}
	for _, peer := range r.outcomes[firstPeer:] {
		cells = append(cells, formatRatio(sherd.ratioTo(peer)))
	}
	return append(cells, r.cpuFigure(sherd))
}

// verdict says whether o reaches ratio against each of the others that has been measured.
func (o outcome) verdict(ratio float64, others ...outcome) string {
	verdict := absent
	for _, other := range others {
		if other.err != nil {
			continue
		}
		if verdict = "met"; !(o.ratioTo(other) >= ratio) {
			return "missed"
		}
	}
	return verdict
}

// failureOr names the way in which the outcome failed, or else returns figure.
func (o outcome) failureOr(figure string) string {
	switch {
	case o.err == nil:
		return figure
	case errors.Is(o.err, ErrWrongAnswer):
		return "**wrong answer**"
	case errors.Is(o.err, errTimeout):
		return "timed out"
	case remote.Failed(o.err, pgerrcode.FeatureNotSupported):
		return "refused"
	default:
		return "failed"
	}
}

func (o outcome) rate() float64 {
	var rates []float64
	for _, s := range o.samples {
		rates = append(rates, s.rate)
	}
	return median(rates)
}

// ratioTo compares round with round, so that a slow spell of the machine cancels out.
// It is NaN if either side failed.
func (o outcome) ratioTo(base outcome) float64 {
	if o.err != nil || base.err != nil {
		return math.NaN()
	}
	var ratios []float64
	for i, s := range o.samples {
		ratios = append(ratios, s.rate/base.samples[i].rate)
	}
	return median(ratios)
}

// median is NaN for no values.
func median(values []float64) float64 {
	n := len(values)
	if n == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

func formatRatio(ratio float64) string {
	switch {
	case math.IsNaN(ratio):
		return absent
	case ratio < 0.1:
		return fmt.Sprintf("%.3f", ratio)
	default:
		return fmt.Sprintf("%.2f", ratio)
	}
}

// figure gives a rate as throughput for TPC-C, pgbench, the pipeline and quick traffic, and otherwise as the time of one repetition.
func (w *workload) figure(rate float64) string {
	if w.tpcc != 0 {
		return humanize.Commaf(math.Round(60*rate)) + " new orders/min"
	}
	if w.script != "" || w.pipeline || w.traffic != nil && rate > 500 {
		return humanize.Commaf(math.Round(rate)) + " tps"
	}
	return milliseconds(rate)
}

func milliseconds(rate float64) string { return humanize.Commaf(math.Round(1000/rate)) + " ms" }

// cpuFigure sums over the rounds, because the kernel counts CPU time in ticks of 10 ms.
func (w *workload) cpuFigure(o outcome) string {
	var cpu time.Duration
	var units int
	for _, s := range o.samples {
		cpu += s.cpu
		units += s.units
	}
	if o.err != nil || cpu == 0 {
		return absent
	}
	each := float64(cpu) / float64(units)
	if w.tpcc != 0 {
		return fmt.Sprintf("%.0f µs/transaction", each/float64(time.Microsecond))
	}
	if w.copy {
		return fmt.Sprintf("%.0f ns/row", each)
	}
	return fmt.Sprintf("%.1f µs/statement", each/float64(time.Microsecond))
}
