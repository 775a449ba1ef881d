package cluster

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"sherd/internal/node"
)

// Coordinators do not know each other. They pass news by NOTIFY on the home node, in
// the database of the home URL, as a word, the sender's name and an argument.
const (
	peerChannel = "sherd_peers"

	cancelNews = "cancel"
	retireNews = "retire"
	closeNews  = "close"
	// These are signed orders, which begin with a word that no other has.
	reportNews = "report"
	signalNews = "signal"
	lullNews   = "lull"
	// maxOrders is how many are remembered, so that none is carried out again.
	maxOrders = 10_000

	// maxTellers bounds the node connections that cancel requests, which need no login, can take.
	maxTellers = 4
)

// Cancel carries out a client's cancel request, or passes it to the other coordinators.
// Behind a load balancer it seldom reaches the one that has its session.
func (c *Cluster) Cancel(pid uint32, secret []byte) {
	if key := c.cancelKey(pid, secret); !c.cancel(key) {
		c.tell(cancelNews, key)
	}
}

// cancelKey keeps the secret from whoever else listens on the home node.
func (c *Cluster) cancelKey(pid uint32, secret []byte) string {
	return fmt.Sprintf("%d %s", pid, c.digest(secret))
}

func (c *Cluster) digest(message []byte) string {
	salt, _ := c.salt.Load().(string)
	mac := hmac.New(sha256.New, []byte(salt))
	_, _ = mac.Write(message) // it cannot fail
	return hex.EncodeToString(mac.Sum(nil))
}

func (c *Cluster) signed(order string) string { return c.digest([]byte("order "+order)) + " " + order }

// verified returns an order that a coordinator has signed, the first time that it comes.
func (c *Cluster) verified(argument string) (order string, ok bool) {
	if _, order, _ = strings.Cut(argument, " "); c.salt.Load() == nil || !hmac.Equal([]byte(argument), []byte(c.signed(order))) {
		return "", false
	}
	known, _ := c.orders.ContainsOrAdd(order, true)
	return order, !known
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
	notify := node.Statement{SQL: "SELECT set_config('synchronous_commit', 'off', true), pg_notify($1, $2)"}
	if _, err := c.askHome(notify.With(peerChannel, news+" "+c.name+" "+argument)); err != nil {
		c.Log.Warn("cannot reach the other coordinators", "news", news, "error", err)
	}
}

// hear acts on news. Anyone who can log in to the home node can send it, so none does harm unless it is signed.
func (c *Cluster) hear(payload string) {
	parts := strings.SplitN(payload, " ", 3)
	if len(parts) < 3 || parts[1] == c.name {
		return
	}
	switch argument := parts[2]; parts[0] {
	case cancelNews:
		c.cancel(argument)
	case reportNews:
		if order, ok := c.verified(argument); ok {
			c.report(order)
		}
	case signalNews:
		if order, ok := c.verified(argument); ok {
			_, order, _ = strings.Cut(order, " ")
			c.signal(order)
		}
	case lullNews:
		if order, ok := c.verified(argument); ok {
			c.lull(order)
		}
	case retireNews:
		c.Pools.Retire()
	case closeNews:
		// Where it has sessions, the lease's connection makes PostgreSQL call it busy.
		if argument != c.Pools.Service().Database && c.AwaitUnused(argument) {
			c.closeUnused(argument)
		}
	}
}

// cancel reports whether the key is that of one of this coordinator's sessions.
func (c *Cluster) cancel(key string) bool {
	number, _, _ := strings.Cut(key, " ")
	pid, _ := strconv.ParseUint(number, 10, 32) // no session has 0
	s := c.Stats.Sessions.Find(uint32(pid))
	if s == nil || !hmac.Equal([]byte(key), []byte(c.cancelKey(s.PID, s.Secret))) {
		return false
	}
	s.Cancel()
	return true
}

// Signal cancels the statement of a session on any coordinator, or ends the session.
func (c *Cluster) Signal(pid uint32, terminate bool) {
	if order := fmt.Sprint(pid, " ", terminate); !c.signal(order) {
		c.tell(signalNews, c.signed(rand.Text()+" "+order))
	}
}

// signal reports whether the session is this coordinator's.
func (c *Cluster) signal(order string) bool {
	number, terminate, _ := strings.Cut(order, " ")
	pid, _ := strconv.ParseUint(number, 10, 32) // no session has 0
	s := c.Stats.Sessions.Find(uint32(pid))
	if s != nil && terminate == "true" {
		s.Terminate()
	} else if s != nil {
		s.Cancel()
	}
	return s != nil
}

func (d *Database) callLull(length time.Duration) {
	d.Transactions.Lull(length)
	d.Cluster.tell(lullNews, d.Cluster.signed(strings.Join([]string{lullNews, rand.Text(), length.String(), d.Name}, " ")))
}

// lull ignores an order that was meant as other news.
func (c *Cluster) lull(order string) {
	parts := strings.SplitN(order, " ", 4)
	if len(parts) < 4 || parts[0] != lullNews {
		return
	}
	length, _ := time.ParseDuration(parts[2])
	if d := c.Opened(parts[3]); d != nil && d.latest.Load() != nil {
		d.Transactions.Lull(length)
	}
}
