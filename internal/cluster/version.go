package cluster

import (
	"sync"
	"sync/atomic"

	"sherd/internal/catalog"
	"sherd/internal/ram"
)

// Version is the catalog as it stood between two changes, with everything that
// has been worked out from it.
type Version struct {
	Map *catalog.Map
	// StandIn is set if the version is leased from a worker, which then describes the schema.
	StandIn *catalog.StandIn

	// These let a worker stand in for this version. They are set if it is leased from the home node.
	change    string // the number of the last change
	directory atomic.Pointer[catalog.Directory]

	scopes     sync.Map // scopeKey to *catalog.Scope
	scopeCount atomic.Int64
	secured    sync.Map // the name of a sequence to how far its flushed log reaches

	mu    sync.RWMutex
	plans map[*catalog.Scope]map[string]cachedPlan
	size  int
}

// scopeKey is what the meaning of a name depends on.
type scopeKey struct {
	login, sessionRole, role, searchPath, encoding string
}

type cachedPlan struct {
	plan any
	size int
}

// planBudget bounds the bytes that a version spends on cached plans.
var planBudget = ram.Share(32, 512<<20)

// maxScopes bounds the roles and search paths whose names a version remembers.
var maxScopes = int64(ram.Share(64<<10, 200_000))

func newVersion(m *catalog.Map) *Version {
	return &Version{Map: m, plans: map[*catalog.Scope]map[string]cachedPlan{}}
}

func (v *Version) scope(key scopeKey) *catalog.Scope {
	scope, ok := v.scopes.Load(key)
	if !ok {
		if v.scopeCount.Add(1)%maxScopes == 0 {
			v.scopes.Clear()
			v.mu.Lock()
			v.plans, v.size = map[*catalog.Scope]map[string]cachedPlan{}, 0
			v.mu.Unlock()
		}
		scope, _ = v.scopes.LoadOrStore(key, catalog.NewScope(v.Map, v.StandIn))
	}
	return scope.(*catalog.Scope)
}

// Plan returns what was stored under key for a scope of this version, or nil.
func (v *Version) Plan(scope *catalog.Scope, key []byte) any {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.plans[scope][string(key)].plan
}

// StorePlan caches a plan that takes about size bytes. To make room it drops plans
// at random: those in use come back at once, and a lookup costs no bookkeeping.
func (v *Version) StorePlan(scope *catalog.Scope, key string, plan any, size int) {
	if size > min(planBudget/8, 4<<20) {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.size += size - v.plans[scope][key].size
	delete(v.plans[scope], key)
	for _, plans := range v.plans {
		if v.size <= planBudget {
			break
		}
		for key, old := range plans {
			if v.size <= planBudget {
				break
			}
			v.size -= old.size
			delete(plans, key)
		}
	}
	if v.plans[scope] == nil {
		v.plans[scope] = map[string]cachedPlan{}
	}
	v.plans[scope][key] = cachedPlan{plan, size}
}
