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
type Tenants struct{ sets [512]tenantSet }

// tenantSet has all that a newcomer looks at in its first cache line.
type tenantSet struct {
	sync.Mutex
	period, misses int64
	hashes         [4]uint32
	// weights has each tenant's recent statements, less what newcomers have worn off. A place with none is free.
	weights [4]int32
	tenants [4]tenant
}

type tenant struct {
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

func (s *tenantSet) advance(period int64) {
	for i := 0; s.period < period && i < len(s.tenants); i++ {
		t := &s.tenants[i]
		if s.period+1 < period {
			t.now = Counts{}
		}
		t.before, t.now, s.weights[i] = t.now, Counts{}, (min(s.weights[i], int32(t.now.Queries))+1)/2
	}
	s.period = max(s.period, period)
}

// find returns a tenant's place, or -1 if it has none yet.
func (s *tenantSet) find(hash uint32, database string, group int32, key []byte) int {
	least := 0
	for i := range s.tenants {
		if t := &s.tenants[i]; s.hashes[i] == hash && t.group == group && t.database == database && bytes.Equal(t.key, key) {
			return i
		} else if s.weights[i] < s.weights[least] {
			least = i
		}
	}
	if s.weights[least] > 0 {
		const missesPerWear = 8
		if s.misses++; s.misses%missesPerWear == 0 {
			s.weights[least]--
		}
		return -1
	}
	s.hashes[least], s.tenants[least] = hash, tenant{database: database, group: group, key: append(s.tenants[least].key[:0], key...)}
	return least
}

func (ts *Tenants) count(database string, use *Use, now time.Time, took time.Duration) {
	key := use.Tenant[:min(len(use.Tenant), maxKey)]
	hash := maphash.Bytes(seed, key) + uint64(use.Group)
	s := &ts.sets[hash%uint64(len(ts.sets))]
	s.Lock()
	defer s.Unlock()
	s.advance(periodOf(now))
	if i := s.find(uint32(hash>>32), database, use.Group, key); i >= 0 {
		t := &s.tenants[i]
		if s.weights[i], t.node, t.now.Queries, t.now.Seconds = s.weights[i]+1, use.Node, t.now.Queries+1, t.now.Seconds+took.Seconds(); !use.Writes {
			t.now.Reads++
		}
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
	ts.each(func(s *tenantSet) {
		s.advance(periodOf(now))
		for _, t := range s.tenants {
			if t.database == database && t.now.Queries+t.before.Queries > 0 {
				rows = append(rows, TenantRow{t.group, t.node, strings.ToValidUTF8(strings.ReplaceAll(string(t.key), "\x00", "?"), "?"), t.now, t.before})
			}
		}
	})
	return rows
}

// Reset forgets all.
func (ts *Tenants) Reset() {
	ts.each(func(s *tenantSet) { s.weights, s.tenants = [4]int32{}, [4]tenant{} })
}

func (ts *Tenants) each(use func(*tenantSet)) {
	for i := range ts.sets {
		ts.sets[i].Lock()
		use(&ts.sets[i])
		ts.sets[i].Unlock()
	}
}
