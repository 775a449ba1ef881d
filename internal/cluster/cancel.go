package cluster

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"strconv"
	"strings"

	"sherd/internal/node"
)

const (
	cancelChannel = "sherd_cancel"
	// maxRelays bounds the node connections that cancel requests, which need no login, can take.
	maxRelays = 4
)

// CancelHandler cancels the statement of the session with this process id, if its secret matches.
type CancelHandler func(pid uint32, matches func(secret []byte) bool)

// OnCancel sets what is called for the cancel requests that other coordinators relay.
func (c *Cluster) OnCancel(handler CancelHandler) { c.onCancel.Store(&handler) }

// RelayCancel passes a cancel request to every coordinator. Behind a load balancer it
// seldom reaches the one that has its session.
func (c *Cluster) RelayCancel(pid uint32, secret []byte) {
	c.relays <- struct{}{}
	defer func() { <-c.relays }()
	d, err := c.Database(c.Pools.Service().Database)
	if err == nil {
		err = d.Service(func(conn *node.Conn) error {
			_, err := conn.Query("SELECT set_config('synchronous_commit', 'off', true), pg_notify($1, $2)", cancelChannel, d.cancelPayload(pid, secret))
			return err
		})
	}
	if err != nil {
		c.Log.Warn("cannot relay a cancel request", "error", err)
	}
}

// cancelPayload keeps the secret from whoever else listens on the home node.
func (d *Database) cancelPayload(pid uint32, secret []byte) string {
	return fmt.Sprintf("%d %x", pid, sha256.Sum256(append([]byte(d.Secret), secret...)))
}

func (d *Database) cancel(payload string) {
	number, _, _ := strings.Cut(payload, " ")
	pid, err := strconv.ParseUint(number, 10, 32)
	if handler := d.Cluster.onCancel.Load(); err == nil && handler != nil {
		(*handler)(uint32(pid), func(secret []byte) bool {
			return subtle.ConstantTimeCompare([]byte(payload), []byte(d.cancelPayload(uint32(pid), secret))) == 1
		})
	}
}
