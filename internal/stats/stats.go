// Package stats is what one coordinator knows of its work: its sessions (sessions.go), and counts
// by statement (statements.go), by tenant (tenants.go) and by tier (here). All of it is in memory, and bounded.
package stats

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Tiers are the planner's, and then what it does not plan.
var Tiers = []string{"local", "routed", "scatter", "staged", "gather", "utility"}

// Utility is the index of the last.
const Utility = 5

// Registry is a coordinator's. It is safe from any goroutine.
type Registry struct {
	Sessions   Sessions
	Statements Statements
	Tenants    Tenants
	// Durations has a histogram for each of Tiers, and Errors counts those that clients get by the class of their SQLSTATE.
	Durations *prometheus.HistogramVec
	Errors    *prometheus.CounterVec
	// Slow is from when a statement is logged, or 0. It is set before the first.
	Slow time.Duration

	byTier []prometheus.Observer
}

// New returns an empty Registry.
func New() *Registry {
	r := &Registry{
		Durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "statement_duration_seconds", Help: "Time that statements have taken.", Buckets: prometheus.ExponentialBuckets(50e-6, 2, 21),
		}, []string{"tier"}),
		Errors: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "errors_total", Help: "Errors sent to clients, by the class of their SQLSTATE."}, []string{"class"}),
	}
	for _, tier := range Tiers {
		r.byTier = append(r.byTier, r.Durations.WithLabelValues(tier))
	}
	return r
}

// TierOf returns the index of a tier's name.
func TierOf(name string) int { return slices.Index(Tiers, name) }

// Use is what a statement has used.
type Use struct {
	// Statement is nil for one that has no plan.
	Statement *Statement
	// Group is that of its Tenant, or 0 if it has none. Node holds the tenant.
	Group, Node int32
	Tenant      []byte
	Writes      bool
}

// Tier returns the index of its tier.
func (u *Use) Tier() int {
	if u.Statement == nil {
		return Utility
	}
	return u.Statement.tier
}

// Count takes a statement that has just ended.
func (r *Registry) Count(database string, use *Use, now time.Time, took time.Duration, rows int64, failed bool) {
	if use.Statement != nil {
		use.Statement.count(took, rows, failed)
	}
	if r.byTier[use.Tier()].Observe(took.Seconds()); use.Group != 0 {
		r.Tenants.count(database, use, now, took)
	}
}

// MaxText is how much of a statement's text is kept.
const MaxText = 2048
