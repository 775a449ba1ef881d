package cluster

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"strconv"
	"strings"

	"sherd/internal/node"
)

// Coordinators do not know each other. They pass news by NOTIFY on the home node, in
// the database of the home URL, as a word, the sender's name and an argument.
const (
	peerChannel = "sherd_peers"

	cancelNews = "cancel"
	retireNews = "retire"
	closeNews  = "close"

	// maxTellers bounds the node connections that cancel requests, which need no login, can take.
	maxTellers = 4
)

// CancelHandler cancels the statement of the session with this process id, if its secret
// matches, and reports whether it did.
type CancelHandler func(pid uint32, matches func(secret []byte) bool) bool

// OnCancel sets what is called for the cancel requests that other coordinators relay.
func (c *Cluster) OnCancel(handler CancelHandler) { c.onCancel.Store(&handler) }

// RelayCancel passes a cancel request to the other coordinators. Behind a load
// balancer it seldom reaches the one that has its session.
func (c *Cluster) RelayCancel(pid uint32, secret []byte) {
	c.tell(cancelNews, c.cancelKey(pid, secret))
}

// cancelKey keeps the secret from whoever else listens on the home node.
func (c *Cluster) cancelKey(pid uint32, secret []byte) string {
	return fmt.Sprintf("%d %x", pid, sha256.Sum256(append([]byte(c.salt), secret...)))
}

// Retire has every coordinator replace its node connections. It follows a change to what
// a back end reads only at login, such as a role's defaults.
func (c *Cluster) Retire() {
	c.Pools.Retire()
	c.tell(retireNews, "")
}

func (c *Cluster) tell(news, argument string) {
	c.tellers <- struct{}{}
	defer func() { <-c.tellers }()
	err := c.Pools.Home().Service(c.Pools.Service().Database, func(conn *node.Conn) error {
		_, err := conn.Query("SELECT set_config('synchronous_commit', 'off', true), pg_notify($1, $2)", peerChannel, news+" "+c.name+" "+argument)
		return err
	})
	if err != nil {
		c.Log.Warn("cannot reach the other coordinators", "news", news, "error", err)
	}
}

// hear acts on news. Anyone who can log in to the home node can send it, so none does harm.
func (c *Cluster) hear(payload string) {
	parts := strings.SplitN(payload, " ", 3)
	if len(parts) < 3 || parts[1] == c.name {
		return
	}
	switch argument := parts[2]; parts[0] {
	case cancelNews:
		c.cancel(argument)
	case retireNews:
		c.Pools.Retire()
	case closeNews:
		// Where it has sessions, the lease's connection makes PostgreSQL call it busy.
		if argument != c.Pools.Service().Database && c.AwaitUnused(argument) {
			c.closeUnused(argument)
		}
	}
}

func (c *Cluster) cancel(key string) {
	number, _, _ := strings.Cut(key, " ")
	pid, err := strconv.ParseUint(number, 10, 32)
	if handler := c.onCancel.Load(); err == nil && handler != nil {
		(*handler)(uint32(pid), func(secret []byte) bool {
			return subtle.ConstantTimeCompare([]byte(key), []byte(c.cancelKey(uint32(pid), secret))) == 1
		})
	}
}
