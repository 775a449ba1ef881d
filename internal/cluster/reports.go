package cluster

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"sherd/internal/node"
	"sherd/internal/stats"
)

// A coordinator that wants the others' statistics asks by NOTIFY, and each leaves its report in a table of the home
// node. Each holds a lock there, which both gives it a number and says how many are to answer.

const (
	// reportPatience is how long a paused or cut-off coordinator is waited for.
	reportPatience = time.Second
	// maxTenants bounds those of a Report.
	maxTenants = 200
)

var (
	takeNumber = node.Prepared(`SELECT n FROM (SELECT ($1 + i) % $2 FROM generate_series(0, $2::int - 1) i OFFSET 0) s (n) WHERE pg_try_advisory_lock(1936221558, n) LIMIT 1`)
	countPeers = node.Prepared(`SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = database
		WHERE (locktype, classid, objsubid, datname) = ('advisory', 1936221558, 2, current_database()) AND granted AND objid <> $1`)
	leaveReport = node.Prepared(`WITH old AS (DELETE FROM sherd.reports WHERE ctid = ANY (ARRAY(SELECT ctid FROM sherd.reports WHERE made < now() - interval '1 minute' FOR UPDATE SKIP LOCKED)))
		INSERT INTO sherd.reports SELECT $1, now(), $2 FROM set_config('synchronous_commit', 'off', true)`)
	takeReports = node.Prepared(`DELETE FROM sherd.reports USING set_config('synchronous_commit', 'off', true) WHERE request = $1 RETURNING report`)
)

// Number tells the coordinator from the others.
func (c *Cluster) Number() int32 { return c.number.Load() }

// claimNumber keeps the one that it has, if that is free. conn lasts as long as the coordinator hears the others.
func (c *Cluster) claimNumber(conn *node.Conn) error {
	result, err := conn.Run(takeNumber.With(strconv.Itoa(int(c.Number())), strconv.Itoa(stats.Coordinators)))
	if number, missing := strconv.ParseInt(result.Value(), 10, 32); missing == nil {
		c.number.Store(int32(number))
	}
	return err
}

// Topic is what a Report is about.
type Topic string

// The topics. The last two have no rows, and reset the counts.
const (
	Sessions, Statements, Tenants Topic = "sessions", "statements", "tenants"
	ResetStatements, ResetTenants Topic = "reset-statements", "reset-tenants"
)

// Report has the rows of one Topic.
type Report struct {
	Sessions   []stats.SessionRow
	Statements []stats.StatementRow
	Tenants    []stats.TenantRow
	// Missing counts the coordinators that have not answered.
	Missing int
}

func (c *Cluster) ownReport(topic Topic, database string) (r Report) {
	switch topic {
	case Sessions:
		r.Sessions = c.Stats.Sessions.List()
	case Statements:
		r.Statements = c.Stats.Statements.List()
	case Tenants:
		busy := func(t stats.TenantRow) int64 { return t.Now.Queries + t.Before.Queries }
		r.Tenants = c.Stats.Tenants.List(database, time.Now())
		slices.SortFunc(r.Tenants, func(a, b stats.TenantRow) int { return cmp.Compare(busy(b), busy(a)) })
		r.Tenants = r.Tenants[:min(len(r.Tenants), maxTenants)]
	case ResetStatements:
		c.Stats.Statements.Reset()
	case ResetTenants:
		c.Stats.Tenants.Reset()
	}
	return r
}

// Gather returns the rows of every coordinator that answers in time. Tenants are those of one database.
func (c *Cluster) Gather(topic Topic, database string) (all Report, err error) {
	all = c.ownReport(topic, database)
	peers, err := c.askHome(countPeers.With(strconv.Itoa(int(c.Number()))))
	missing, _ := strconv.Atoi(peers.Value())
	request := rand.Text()
	if missing > 0 {
		c.tell(reportNews, c.signed(request+" "+string(topic)+" "+database))
	}
	for pause, deadline := time.Millisecond, time.Now().Add(reportPatience); err == nil && missing > 0 && time.Now().Before(deadline); pause = min(2*pause, 50*time.Millisecond) {
		time.Sleep(pause)
		var taken node.Result
		taken, err = c.askHome(takeReports.With(request))
		for i := 0; err == nil && i < len(taken.Rows); i++ {
			var r Report
			err, missing = json.Unmarshal(taken.Rows[i][0], &r), missing-1
			all = Report{append(all.Sessions, r.Sessions...), append(all.Statements, r.Statements...), append(all.Tenants, r.Tenants...), 0}
		}
	}
	all.Missing = missing
	return all, err
}

func (c *Cluster) askHome(s *node.Statement) (result node.Result, err error) {
	err = c.Pools.Home().Service(c.Pools.Service().Database, func(conn *node.Conn) (err error) {
		result, err = conn.Run(s)
		return err
	})
	return result, err
}

func (c *Cluster) report(order string) {
	request, rest, _ := strings.Cut(order, " ")
	topic, database, _ := strings.Cut(rest, " ")
	text, _ := json.Marshal(c.ownReport(Topic(topic), database)) // it is only strings, numbers and times
	if _, err := c.askHome(leaveReport.With(request, ASCII(text))); err != nil {
		c.Log.Warn("cannot report to another coordinator", "error", err)
	}
}

// ASCII returns JSON with escapes for all other characters, so that it is valid in any encoding.
func ASCII(text []byte) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(string(text))) {
		if unit < utf8.RuneSelf {
			out.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
