package txn_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/catalog"
	"sherd/internal/faultproxy"
	"sherd/internal/pgtest"
)

// process is a coordinator in a process of its own, on a port that outlives it.
type process struct {
	t       *testing.T
	socket  *os.File
	homeURL string
	cmd     *exec.Cmd
	exited  chan struct{}
}

func (p *process) start() {
	program, err := os.Executable()
	require.NoError(p.t, err)
	cmd, exited := exec.Command(program), make(chan struct{})
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = append(os.Environ(), homeVariable+"="+p.homeURL), []*os.File{p.socket}, os.Stderr
	_, err = cmd.StdinPipe()
	require.NoError(p.t, err)
	require.NoError(p.t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	p.cmd, p.exited = cmd, exited
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// stage is a bank with two coordinators, and the means to harm it.
type stage struct {
	*bank
	random       *rand.Rand
	coordinators []*process
	urls         []string
	links        []*faultproxy.Proxy // to each worker, and from each coordinator to the home node
	folders      []string            // of the nodes
	// longFaults is how many in a hundred outlast every time-out.
	longFaults int
	// outages counts those of the home node: the bank goes on, unless a transaction is in doubt.
	outages struct {
		worked, inDoubt int
		longest         time.Duration // until it went on
	}
}

func newStage(t *testing.T, seed uint64) *stage {
	r := newRig(t)
	r.StopCoordinator(t)
	s := &stage{random: rand.New(rand.NewPCG(seed, 0)), links: r.proxies}
	for _, url := range append([]string{r.HomeURL}, r.SpareURLs...) {
		s.folders = append(s.folders, pgtest.Value(t, url, "SHOW data_directory"))
	}
	for range 2 {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(t, err)
		socket, err := listener.File()
		require.NoError(t, err)
		home := faultproxy.Start(t, parse(t, r.HomeURL).Host)
		p := &process{t: t, socket: socket, homeURL: via(t, r.HomeURL, home.Address())}
		s.coordinators, s.urls, s.links = append(s.coordinators, p), append(s.urls, via(t, r.URL, listener.Addr())), append(s.links, home)
		require.NoError(t, listener.Close())
		p.start()
		t.Cleanup(func() {
			p.kill()
			require.NoError(t, socket.Close())
		})
	}
	s.bank = openBank(r, seed, s.urls)
	return s
}

var faults = []struct {
	name   string
	inject func(*stage)
}{
	{"kill -9 of a node", (*stage).killNode},
	{"kill -9 of a coordinator", (*stage).killCoordinator},
	{"SIGSTOP of a node", func(s *stage) { s.suspend(s.nodeProcesses()) }},
	{"SIGSTOP of a coordinator", func(s *stage) { s.suspend([]int{pick(s, s.coordinators).cmd.Process.Pid}) }},
	{"silent partition", func(s *stage) { s.during(pick(s, s.links).Freeze) }},
	{"partition with resets", func(s *stage) { s.during(pick(s, s.links).Refuse) }},
	{"outage of the home node", (*stage).loseHome},
	{"cut in a commit", (*stage).cutCommit},
}

func pick[T any](s *stage, from []T) T { return from[s.random.IntN(len(from))] }

// play injects each kind of fault in turn, and lets the bank work in between. Halfway,
// it changes the schema so that commits take their other course.
func (s *stage) play(count int) {
	injected := map[string]int{}
	for i := range count {
		if i == count/2 {
			await(s.t, "the key is deferred", func() bool {
				return answers(s.t, s.urls[0]) && try(pgtest.Connect(s.t, s.urls[0]), deferKey) == nil
			})
		}
		s.awaitProgress(5)
		fault := faults[i%len(faults)]
		fault.inject(s)
		injected[fault.name]++
	}
	s.awaitProgress(5)
	s.check()
	s.t.Logf("%d faults: %v; outages of the home node: %d with a transaction in doubt, and %d that the bank worked through, within %s",
		count, injected, s.outages.inDoubt, s.outages.worked, s.outages.longest)
}

func (s *stage) during(set func(on bool)) {
	length := time.Duration(s.random.IntN(400)) * time.Millisecond
	if s.random.IntN(100) < s.longFaults {
		length += 6 * time.Second
	}
	set(true)
	defer set(false)
	time.Sleep(length)
}

// nodeProcesses returns a node's postmaster, as its data folder names it, and then its children.
func (s *stage) nodeProcesses() (pids []int) {
	file, err := os.ReadFile(filepath.Join(pick(s, s.folders), "postmaster.pid"))
	require.NoError(s.t, err)
	postmaster := string(bytes.Fields(file)[0])
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]s/task/%[1]s/children", postmaster))
	for _, field := range strings.Fields(postmaster + " " + string(children)) {
		pid, err := strconv.Atoi(field)
		require.NoError(s.t, err)
		pids = append(pids, pid)
	}
	return pids
}

func signal(pids []int, sig syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, sig) // a back end may have ended
	}
}

func (s *stage) suspend(pids []int) {
	s.during(func(on bool) {
		signal(pids, map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[on])
	})
}

func (s *stage) killNode() {
	signal(s.nodeProcesses(), syscall.SIGKILL)
	// A restart by hand spares the growing pause of the automatic one.
	for _, url := range append([]string{s.HomeURL}, s.SpareURLs...) {
		if !answers(s.t, url) {
			s.KillNode(s.t, url)
			s.StartNode(s.t, url)
		}
	}
}

// loseHome keeps the home node away from both coordinators, until the bank has gone on without it.
func (s *stage) loseHome() {
	if s.random.IntN(2) == 0 {
		s.KillNode(s.t, s.HomeURL)
		defer s.StartNode(s.t, s.HomeURL)
	} else {
		cut := (*faultproxy.Proxy).Refuse
		if s.random.IntN(100) < s.longFaults {
			cut = (*faultproxy.Proxy).Freeze
		}
		for _, link := range s.links[len(s.proxies):] {
			cut(link, true)
			defer cut(link, false)
		}
	}
	commits, reads, start := s.commits.Load()+5, s.reads.Load()+5, time.Now()
	var inDoubt time.Time
	await(s.t, "the bank works without the home node", func() bool {
		if s.commits.Load() >= commits && s.reads.Load() >= reads {
			s.outages.worked++
			s.outages.longest = max(s.outages.longest, time.Since(start))
			return true
		}
		// A transaction that the home node was deciding keeps its locks and its gates until that node is back.
		if !s.awaitsHome() {
			inDoubt = time.Time{}
		} else if inDoubt.IsZero() {
			inDoubt = time.Now()
		} else if time.Since(inDoubt) > time.Second {
			s.outages.inDoubt++
			return true
		}
		return false
	})
}

// awaitsHome reports whether a worker holds a prepared transaction whose decider is the home node.
func (s *stage) awaitsHome() bool {
	return slices.ContainsFunc(s.SpareURLs, func(url string) bool {
		return pgtest.Value(s.t, url, fmt.Sprintf(`SELECT count(*) FROM pg_prepared_xacts WHERE gid LIKE 'sherd\_%d\_%%'`, catalog.HomeID)) != "0"
	})
}

func (s *stage) killCoordinator() {
	i := s.random.IntN(len(s.coordinators))
	s.coordinators[i].kill()
	s.coordinators[i].start()
	await(s.t, "the coordinator is back", func() bool { return answers(s.t, s.urls[i]) })
}

// cutCommit cuts a connection at a random message, from a PREPARE on.
func (s *stage) cutCommit() {
	var left atomic.Int32
	left.Store(1 + s.random.Int32N(20))
	var preparing atomic.Bool
	for _, p := range s.proxies {
		p.SetRule(func(m faultproxy.Message) faultproxy.Action {
			if saying("PREPARE TRANSACTION")(m) {
				preparing.Store(true)
			}
			if m.Role == teller && preparing.Load() && left.Add(-1) == 0 {
				return faultproxy.CutBefore
			}
			return faultproxy.Pass
		})
		defer p.SetRule(nil)
	}
	await(s.t, "a commit is cut", func() bool { return left.Load() <= 0 })
}

// warmUp is how many commits and readings come before the first fault.
const warmUp = 200

func TestBank(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	s.awaitProgress(warmUp)
	s.play(len(faults))
}

// The bank would notice a gate that does nothing.
func TestBankWithoutTheGate(t *testing.T) {
	t.Parallel()
	s := newStage(t, 1)
	for _, conn := range s.workers {
		run(t, conn, "CREATE OR REPLACE FUNCTION sherd.hold_gate(wait text, hold text) RETURNS boolean RETURN true")
	}
	s.awaitProgress(warmUp)
	s.close()
	require.NotEmpty(t, s.torn)
	t.Logf("%d of %d readings are torn", len(s.torn), s.reads.Load())
}
