package stats

import (
	"bytes"
	"hash/maphash"
	"strings"
	"sync"
	"time"
)

const (
	// Period is how long the counts of tenants are added up.
	Period = time.Minute
	// maxKey is how much of a tenant's key tells it from others.
	maxKey = 100
)

var seed = maphash.MakeSeed()

// Tenants counts the statements of the busiest tenants, in a table of fixed size. A newcomer
// that finds its set full wears down the least busy tenant there, and in the end takes its place.
type Tenants struct {
	sets [512]struct {
		sync.Mutex
		tenants [4]tenant
	}
}

type tenant struct {
	hash   uint64
	weight int64 // its recent statements, less what newcomers have worn off
	period int64

	database    string
	group, node int32
	key         []byte
	now, before Counts
}

// Counts are those of one period.
type Counts struct {
	Reads   int64   `json:"reads"`
	Queries int64   `json:"queries"`
	Seconds float64 `json:"seconds"`
}

func periodOf(now time.Time) int64 { return now.Unix() / int64(Period.Seconds()) }

func (t *tenant) advance(period int64) {
	if t.period+1 < period {
		t.now = Counts{}
	}
	if t.period < period {
		t.period, t.before, t.now, t.weight = period, t.now, Counts{}, min(t.weight, t.now.Queries)/2
	}
}

func (ts *Tenants) count(database string, use *Use, now time.Time, took time.Duration) {
	key, period := use.Tenant[:min(len(use.Tenant), maxKey)], periodOf(now)
	hash := maphash.Bytes(seed, key) + uint64(use.Group)
	set := &ts.sets[hash%uint64(len(ts.sets))]
	set.Lock()
	defer set.Unlock()
	t, found := &set.tenants[0], false
	for i := 0; !found && i < len(set.tenants); i++ {
		other := &set.tenants[i]
		other.advance(period)
		if found = other.hash == hash && other.group == use.Group && other.database == database && bytes.Equal(other.key, key); found || other.weight < t.weight || other.group == 0 {
			t = other
		}
	}
	if !found {
		if t.weight--; t.weight > 0 {
			return
		}
		*t = tenant{hash: hash, period: period, database: database, group: use.Group, key: append(t.key[:0], key...)}
	}
	t.weight, t.node, t.now.Queries, t.now.Seconds = t.weight+1, use.Node, t.now.Queries+1, t.now.Seconds+took.Seconds()
	if !use.Writes {
		t.now.Reads++
	}
}

// TenantRow is a tenant as the views get it.
type TenantRow struct {
	Group  int32  `json:"grp"`
	Node   int32  `json:"node"`
	Key    string `json:"key"`
	Now    Counts `json:"now"`
	Before Counts `json:"before"`
}

// List returns those of a database that have been busy in this period or the last.
func (ts *Tenants) List(database string, now time.Time) (rows []TenantRow) {
	ts.each(func(t *tenant) {
		if t.advance(periodOf(now)); t.database == database && t.now.Queries+t.before.Queries > 0 {
			rows = append(rows, TenantRow{t.group, t.node, strings.ToValidUTF8(strings.ReplaceAll(string(t.key), "\x00", "?"), "?"), t.now, t.before})
		}
	})
	return rows
}

// Reset forgets all.
func (ts *Tenants) Reset() { ts.each(func(t *tenant) { *t = tenant{} }) }

func (ts *Tenants) each(use func(*tenant)) {
	for i := range ts.sets {
		set := &ts.sets[i]
		set.Lock()
		for j := range set.tenants {
			use(&set.tenants[j])
		}
		set.Unlock()
	}
}
