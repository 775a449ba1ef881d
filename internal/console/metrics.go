package console

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"sherd/internal/stats"
)

var (
	sessionsMetric = prometheus.NewDesc("sessions", "Clients of this coordinator.", []string{"state"}, nil)
	upMetric       = prometheus.NewDesc("node_up", "Whether the node has answered within a second.", []string{"node", "address"}, nil)
	latencyMetric  = prometheus.NewDesc("node_latency_seconds", "Time that the node has taken to answer.", []string{"node", "address"}, nil)
	lentMetric     = prometheus.NewDesc("node_connections", "Connections to the node, and requests that wait for one.", []string{"node", "address", "state"}, nil)
)

func (c *Console) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWithPrefix("sherd_", registry).MustRegister(c.cluster.Stats.Durations, c.cluster.Stats.Errors, gauges{c},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// gauges are read at each scrape.
type gauges struct{ *Console }

func (gauges) Describe(into chan<- *prometheus.Desc) {
	for _, metric := range []*prometheus.Desc{sessionsMetric, upMetric, latencyMetric, lentMetric} {
		into <- metric
	}
}

func (g gauges) Collect(into chan<- prometheus.Metric) {
	set := func(metric *prometheus.Desc, value float64, labels ...string) {
		into <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, value, labels...)
	}
	sessions := map[string]float64{}
	for _, s := range g.cluster.Stats.Sessions.All() {
		sessions[s.Activity().State]++
	}
	for _, state := range []string{stats.Active, stats.Idle, stats.InTransaction, stats.Aborted} {
		set(sessionsMetric, sessions[state], state)
	}
	for _, n := range g.health() {
		id, up := strconv.Itoa(int(n.ID)), 0.0
		if n.Problem == "" {
			up = 1
			set(latencyMetric, n.Latency, id, n.Address)
		}
		set(upMetric, up, id, n.Address)
		for state, count := range map[string]int{"lent": n.Lent, "idle": n.Idle, "waiting": n.Waiting} {
			set(lentMetric, float64(count), id, n.Address, state)
		}
	}
}
