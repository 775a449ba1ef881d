package console

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"sherd/internal/stats"
)

const (
	sampleInterval = 2 * time.Second
	maxSamples     = 150
)

// sample is the statements of one interval.
type sample struct {
	Time int64 `json:"time"`
	// Rates has those of a second by tier, and Latency the seconds that half and 99% of them have stayed within.
	Rates   map[string]float64 `json:"rates"`
	Latency map[string]float64 `json:"latency"`
}

// history is what the charts show.
type history struct {
	mu     sync.Mutex
	recent []sample
	// counts and buckets are the totals at last.
	last    time.Time
	counts  map[string]uint64
	buckets []uint64
}

func (h *history) sample(of *stats.Registry, now time.Time) {
	counts, s := map[string]uint64{}, sample{now.UnixMilli(), map[string]float64{}, map[string]float64{}}
	var buckets []uint64
	var bounds []float64
	for _, tier := range stats.Tiers {
		var m dto.Metric
		_ = of.Durations.WithLabelValues(tier).(prometheus.Metric).Write(&m) // that of a histogram cannot fail
		counts[tier] = m.Histogram.GetSampleCount()
		s.Rates[tier] = float64(counts[tier]-h.counts[tier]) / now.Sub(h.last).Seconds()
		for i, b := range m.Histogram.Bucket {
			if i == len(buckets) {
				buckets, bounds = append(buckets, 0), append(bounds, b.GetUpperBound())
			}
			buckets[i] += b.GetCumulativeCount()
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.buckets != nil {
		added := make([]float64, len(buckets))
		for i := range added {
			added[i] = float64(buckets[i] - h.buckets[i])
		}
		if added[len(added)-1] > 0 {
			s.Latency["median"], s.Latency["99%"] = quantile(0.5, added, bounds), quantile(0.99, added, bounds)
		}
		h.recent = append(h.recent[max(len(h.recent)-maxSamples+1, 0):], s)
	}
	h.last, h.counts, h.buckets = now, counts, buckets
}

// quantile interpolates within a bucket. counts are cumulative.
func quantile(share float64, counts, bounds []float64) float64 {
	rank := share * counts[len(counts)-1]
	i, _ := slices.BinarySearch(counts, rank)
	if i == 0 {
		return bounds[0] * rank / counts[0]
	}
	return bounds[i-1] + (bounds[i]-bounds[i-1])*(rank-counts[i-1])/(counts[i]-counts[i-1])
}

func (h *history) samples() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]sample{}, h.recent...)
}
