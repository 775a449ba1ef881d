package txn

import (
	"slices"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

var (
	// The notices of deferred triggers are for the client.
	checkStatement = node.Statement{ID: node.NewID(), SQL: "SET CONSTRAINTS ALL IMMEDIATE", Loud: true}
	// A vote says whether the node has written, and whether it could have prepared without the rest:
	// that makes its commit durable, and lifts the time-outs, which would leave the outcome in doubt.
	voteStatement = node.Prepared(`SELECT pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL,
	pg_catalog.concat_ws(' ', pg_catalog.current_setting('synchronous_commit'), pg_catalog.current_setting('statement_timeout'),
		pg_catalog.current_setting('lock_timeout'), pg_catalog.current_setting('synchronous_standby_names')) = 'on 0 0 ', ` + durable + `,
	CASE WHEN pg_catalog.current_setting('statement_timeout') <> '0' THEN pg_catalog.set_config('statement_timeout', '0', true) END,
	CASE WHEN pg_catalog.current_setting('lock_timeout') <> '0' THEN pg_catalog.set_config('lock_timeout', '0', true) END`)
)

// voucherTime is how long a back end whose vote had nothing to do prepares without one.
// With no standby to wait for, PREPARE is durable under any setting.
const voucherTime = time.Second

// count reads the vote among a batch's rows, and reports whether the node has written.
func (t *Txn) count(p *part, result node.Result) (wrote bool) {
	if len(result.Rows) == 0 {
		return false
	}
	if string(result.Rows[0][1]) == "t" && !p.voted {
		p.conn.Vouch(voucherTime)
	}
	p.voted = true
	return result.Value() == "t"
}

// ballot is the state of a commit on several nodes.
type ballot struct {
	decision
	decider *part
	others  []*part
	// checks says that constraints may have been deferred.
	checks bool
}

// poll is round 1. It leaves in the ballot the parts that really wrote, and if there are
// several, the decision row on one of them. It checks deferred constraints, which must not
// wait for locks once a gate is held. A part of which all is known is not asked.
func (t *Txn) poll(candidates []*part) (ballot, error) {
	// The decider is the one writer that does not prepare. That must be the home node
	// where it writes: temporary tables, cursors and NOTIFY cannot be prepared.
	b := ballot{checks: !t.manager.nothingDeferrable.Load()}
	first := slices.IndexFunc(candidates, func(p *part) bool { return p.node.ID == catalog.HomeID })
	foreseen := false
	if first >= 0 {
		b.checks = true
	} else {
		first = slices.IndexFunc(candidates, func(p *part) bool { return p.node == t.foresight.node })
		foreseen = first >= 0
	}
	if first > 0 {
		candidates[0], candidates[first] = candidates[first], candidates[0]
	}
	if b.decision = t.foresight.decision; !foreseen {
		b.decision = newDecision()
	}
	decider := candidates[0]
	decided := foreseen || decider.wrote
	asked := slices.DeleteFunc(slices.Clone(candidates), func(p *part) bool {
		if p == decider {
			return foreseen && p.wrote && !b.checks && t.asForeseen(p)
		}
		return p.wrote && (!b.checks || len(candidates) == 2) // the only one to prepare can be checked just before
	})
	err := t.each(asked, func(p *part) error {
		if b.checks {
			p.conn.Queue(&checkStatement)
		}
		if p == decider && decided && !foreseen {
			p.conn.Queue(b.in(decideStatement))
		}
		return p.conn.Start(&voteStatement)
	}, func(p *part) error {
		result, err := p.conn.Collect()
		p.wrote = t.count(p, result)
		return err
	})
	writers := slices.DeleteFunc(candidates, func(p *part) bool { return !p.wrote && !p.fallible })
	if err != nil || len(writers) == 0 {
		return b, err
	}
	if b.decider, b.others = writers[0], writers[1:]; len(b.others) > 0 && !decided {
		_, err = b.decider.conn.Run(b.in(decideStatement))
	}
	return b, err
}

var (
	hasIDStatement  = node.Prepared("SELECT pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL")
	takeIDStatement = node.Prepared("SELECT pg_catalog.pg_current_xact_id()")
)

// AskWriters runs s on the nodes where the open transaction may have written or locked rows, with the settings that they last had.
// It leaves out those that are in the middle of a statement.
func (t *Txn) AskWriters(s *node.Statement) (results []node.Result, err error) {
	writers := slices.DeleteFunc(t.begun(), func(p *part) bool { return !p.writes && !p.locks || p.conn.Busy() })
	err = t.each(writers, start(s), func(p *part) error {
		result, err := p.conn.Collect()
		results = append(results, result)
		return err
	})
	return results, err
}

// AssignID gives the transaction an id on the home node, which is the one that clients see, if it has one on any node.
func (t *Txn) AssignID(home *catalog.Node) error {
	results, err := t.AskWriters(&hasIDStatement)
	if err != nil || !slices.ContainsFunc(results, func(r node.Result) bool { return r.Value() == "t" }) {
		return err
	}
	return t.useOwn(home, Read, func(c *node.Conn) error {
		_, err := c.Run(&takeIDStatement)
		return err
	})
}
