package txn

import (
	"crypto/rand"
	"log/slog"
	"sync"
)

// Manager is what a coordinator's transactions in one database share.
type Manager struct {
	database string
	name     string // among the coordinators
	log      *slog.Logger

	gate      gate
	debts     debts
	detector  detector
	contended sync.Map // table OID to time.Time
}

// NewManager returns the Manager of a database.
func NewManager(database string, log *slog.Logger) *Manager {
	return &Manager{database: database, name: rand.Text(), log: log, gate: gate{database: database}}
}
