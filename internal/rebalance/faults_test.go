package rebalance_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/faultproxy"
	"sherd/internal/pgtest"
)

// coordinator is a process of its own, on a port that outlives it.
type coordinator struct {
	t            *testing.T
	socket       *os.File
	url, homeURL string
	cmd          *exec.Cmd
}

func startCoordinator(t *testing.T, c *clustertest.Cluster, homeURL string) *coordinator {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	socket, err := listener.File()
	require.NoError(t, err)
	address := parse(t, c.URL)
	address.Host = listener.Addr().String()
	require.NoError(t, listener.Close())
	p := &coordinator{t: t, socket: socket, url: address.String(), homeURL: homeURL}
	p.start()
	t.Cleanup(func() {
		p.kill()
		require.NoError(t, socket.Close())
	})
	return p
}

func (p *coordinator) start() {
	program, err := os.Executable()
	require.NoError(p.t, err)
	p.cmd = exec.Command(program)
	p.cmd.Env, p.cmd.ExtraFiles, p.cmd.Stderr = append(os.Environ(), homeVariable+"="+p.homeURL), []*os.File{p.socket}, os.Stderr
	_, err = p.cmd.StdinPipe()
	require.NoError(p.t, err)
	require.NoError(p.t, p.cmd.Start())
}

func (p *coordinator) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// proxiedRig returns a cluster of its own, whose workers 1 and 2 are its spares, each behind a proxy.
func proxiedRig(t *testing.T) (*rig, []*faultproxy.Proxy) {
	c := clustertest.New(t, 0, 2)
	var proxies []*faultproxy.Proxy
	for _, spare := range c.SpareURLs {
		p := faultproxy.Start(t, parse(t, spare).Host)
		proxies = append(proxies, p)
		pgtest.Exec(t, c.URL, fmt.Sprintf("SELECT citus_add_node('%s', %d)", p.Address().IP, p.Address().Port))
	}
	return newRig(t, c), proxies
}

// Each case stops a job at one message to a worker, and kills the coordinator, the source or the target there.
func TestJobResumesAfterAKill(t *testing.T) {
	t.Parallel()
	r, proxies := proxiedRig(t)
	c := r.Cluster
	// Most of the table is dead space, so that it is too large to scan for each slice but quick to move.
	r.run(`CREATE TABLE a (k int, v char(1000)) WITH (fillfactor = 10); SELECT create_distributed_table('a', 'k', shard_count => 2);
		INSERT INTO a SELECT i, '' FROM generate_series(1, 5000) i`)
	c.StopCoordinator(t)
	p := startCoordinator(t, c, c.HomeURL)
	for _, kill := range killCases {
		r.conn = r.connect(p.url)
		source := r.nodeOf("a", 1) - 1
		watched, victim := source, map[string]int{"source": source, "target": 1 - source}
		if kill.toTarget {
			watched = 1 - source
		}
		reached, release := hold(proxies[watched], kill.message, kill.skip)
		mover := r.connect(p.url)
		if kill.sliced { // a job with a rate never moves a range at once
			run(t, mover, "SET sherd.move_rate = '1TB'")
		}
		moved := later(mover, moveKey("a", 1))
		select {
		case <-reached:
		case err := <-moved:
			require.Failf(t, "the move ended early", "%+v: %v", kill, err)
		}
		if i, ok := victim[kill.victim]; ok {
			c.KillNode(t, c.SpareURLs[i])
			release()
			c.StartNode(t, c.SpareURLs[i])
			require.NoError(t, <-moved, "%+v", kill)
		} else {
			p.kill()
			release()
			require.Error(t, <-moved)
			p.start()
			r.conn = r.connect(p.url)
			require.Equal(t, "1", r.value("SELECT count(*) FROM a WHERE k = 1"), "%+v", kill)
			r.run("SELECT citus_job_wait(max(job_id), 'finished') FROM citus_job_list()")
		}
		require.Equal(t, 2-source, r.nodeOf("a", 1))
		require.Equal(t, "5000 5000 1", r.value("SELECT concat_ws(' ', count(*), count(DISTINCT k), (SELECT count(*) FROM a WHERE k = 1)) FROM a"), "%+v", kill)
		r.requireTidy(c.SpareURLs...)
	}
}

type killCase struct {
	victim, message  string
	toTarget, sliced bool
	skip             int
}

// padding is in each message that carries rows.
var padding = strings.Repeat(" ", 1000)

var killCases = []killCase{
	{victim: "coordinator", message: "CREATE INDEX CONCURRENTLY", sliced: true},
	{victim: "coordinator", message: "PREPARE TRANSACTION", toTarget: true, sliced: true},
	{victim: "coordinator", message: padding, toTarget: true, skip: 5},
	{victim: "coordinator", message: "COMMIT PREPARED", toTarget: true},
	{victim: "source", message: padding, toTarget: true, skip: 5},
	{victim: "source", message: "COMMIT PREPARED", skip: 1},
	{victim: "target", message: "COMMIT PREPARED", toTarget: true, sliced: true},
	{victim: "target", message: padding, toTarget: true, skip: 5},
}

// hold stops a message to a node that has some text, after skip such, and cuts its connection on release.
func hold(p *faultproxy.Proxy, text string, skip int) (reached <-chan struct{}, release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	var mu sync.Mutex
	p.SetRule(func(m faultproxy.Message) faultproxy.Action {
		if m.FromServer || !bytes.Contains(m.Body, []byte(text)) {
			return faultproxy.Pass
		}
		mu.Lock()
		skip--
		take := skip == -1
		if mu.Unlock(); !take {
			return faultproxy.Pass
		}
		close(held)
		<-released
		return faultproxy.CutBefore
	})
	return held, func() {
		p.SetRule(nil)
		close(released)
	}
}
