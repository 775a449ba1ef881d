package txn

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

const (
	prepare          = "PREPARE TRANSACTION "
	commitPrepared   = "COMMIT PREPARED "
	rollbackPrepared = "ROLLBACK PREPARED "

	gidFormat = "sherd_%d_%d_%d_%x"
)

// gid is a prepared transaction. Its name says where to find the decision.
type gid struct {
	name        string
	decider     int32
	backend     uint32 // the decider's process
	participant int32
	decision
}

// names makes and reads the names of one cluster's prepared transactions. Their
// last part is a mark of the cluster and then the decision, enciphered.
type names struct {
	mark   [4]byte
	cipher cipher.Block
}

func newNames(secret string) names {
	sum := sha256.Sum256([]byte(secret))
	block, _ := aes.NewCipher(sum[:16]) // it fails only for a key of another size
	return names{[4]byte(sum[16:]), block}
}

func (n names) gid(decider int32, backend uint32, participant int32, d decision) gid {
	id := append(n.mark[:], d[:]...)
	n.cipher.Encrypt(id[len(n.mark):], d[:])
	return gid{fmt.Sprintf(gidFormat, decider, backend, participant, id), decider, backend, participant, d}
}

func (n names) parse(name string) (g gid, ours bool) {
	var id []byte
	if _, err := fmt.Sscanf(name, gidFormat, &g.decider, &g.backend, &g.participant, &id); err != nil || len(id) != len(n.mark)+len(g.decision) {
		return g, false
	}
	n.cipher.Decrypt(g.decision[:], id[len(n.mark):])
	g = n.gid(g.decider, g.backend, g.participant, g.decision)
	return g, g.name == name
}

func (g gid) statement(verb string) *node.Statement {
	return &node.Statement{SQL: verb + sql.QuoteLiteral(g.name)}
}

// probe asks whether a transaction has committed, by trying to insert its decision.
// The insert waits for a decider that is still running, so either answer is final; if
// it waits too long the error is 55P03. With force, a decider that is only waiting for
// its coordinator is ended first, which aborts the transaction.
//
// The last transaction writes and commits synchronously, which makes sure that the
// decision that was seen is as durable as anything that follows from it.
func (m *Manager) probe(decider *catalog.Node, g gid, force bool) (committed bool, err error) {
	err = decider.Pool.Service(m.database, func(d *node.Conn) error {
		result, err := insertDecision(d, g, "10ms")
		if force && pgerr.Is(err, pgerrcode.LockNotAvailable) {
			// The decider was alive just now, so the process is still the same.
			_, err = d.Query("SELECT sherd.end_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid) "+
				"WHERE pid = $1 AND wait_event = 'ClientRead' AND relation = 'sherd.decisions'::regclass", strconv.Itoa(int(g.backend)))
			if err == nil {
				result, err = insertDecision(d, g, "500ms")
			}
		}
		if err != nil {
			return err
		}
		committed = result.Tag == "INSERT 0 0"
		return d.Script("BEGIN; SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') <> 'remote_apply'; " +
			"UPDATE sherd.identity SET format = format; COMMIT")
	})
	return committed, err
}

func insertDecision(d *node.Conn, g gid, patience string) (node.Result, error) {
	d.Queue(&beginStatement)
	d.Queue(&node.Statement{SQL: "SET LOCAL lock_timeout = " + sql.QuoteLiteral(patience)})
	result, err := d.Run(g.in(node.Statement{SQL: "INSERT INTO sherd.decisions VALUES ($1) ON CONFLICT DO NOTHING"}))
	if _, undoErr := d.Run(&rollbackStatement); err == nil {
		err = undoErr
	}
	return result, err
}

// resolvePrepared ends a prepared transaction on a connection of the service role. It
// reports whether this call did, or another had been first.
func resolvePrepared(c *node.Conn, g gid, verb string) (bool, error) {
	const busyTries, busyPause = 100, 10 * time.Millisecond
	_, err := c.Run(g.statement(verb))
	if pgerr.Is(err, pgerrcode.InsufficientPrivilege) {
		c.Spend()
		// The lock keeps another recovery from taking the role away. Its key spells "sher".
		defer func() { _, _ = c.Query("SELECT pg_advisory_unlock(1936221554, 80)") }()
		var owner node.Result
		if owner, err = c.Query("SELECT sherd.borrow_role($1) FROM pg_advisory_lock(1936221554, 80)", g.name); owner.Value() == "" {
			return false, err
		}
		defer func() { _ = c.Script("RESET ROLE; SELECT sherd.return_role(" + sql.QuoteLiteral(owner.Value()) + ")") }()
		if _, err = c.Query("SELECT set_config('role', $1, false)", owner.Value()); err == nil {
			_, err = c.Run(g.statement(verb))
		}
	}
	for try := 0; try < busyTries && pgerr.Is(err, pgerrcode.ObjectNotInPrerequisiteState); try++ {
		time.Sleep(busyPause) // another back end is at it
		_, err = c.Run(g.statement(verb))
	}
	if pgerr.Is(err, pgerrcode.UndefinedObject) {
		return false, nil
	}
	return err == nil, err
}
