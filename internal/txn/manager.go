package txn

import (
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"sherd/internal/catalog"
)

// Manager is what a coordinator's transactions in one database share.
type Manager struct {
	// Announce returns once every coordinator that serves has called LoadDebts anew.
	Announce func() error
	// CallLull has every coordinator call Lull.
	CallLull func(time.Duration)
	// Current returns the newest map.
	Current func() (*catalog.Map, error)

	database string
	name     string // among the coordinators
	names    names
	log      *slog.Logger

	nothingDeferrable atomic.Bool

	gate      gate
	debts     debts
	lull      lull
	detector  detector
	contended sync.Map // table OID to time.Time
}

// NewManager returns the Manager of a database. Only its coordinators know secret.
func NewManager(database, secret string, log *slog.Logger) *Manager {
	return &Manager{database: database, name: rand.Text(), names: newNames(secret), log: log, gate: gate{database: database}}
}

// SetDeferrable says whether any of the user's constraints may be deferrable, as is assumed at first.
func (m *Manager) SetDeferrable(may bool) { m.nothingDeferrable.Store(!may) }
