package local

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sherd/internal/postgres"
	"sherd/internal/scram"
)

const stateFormat = 1

// state is what a cluster remembers between starts. It is saved before any node
// is created, so that nodes made by different starts agree.
type state struct {
	Format     int    `json:"format"`
	PostgreSQL int    `json:"postgresql"` // major version
	Locale     string `json:"locale"`
	Password   string `json:"password"`
	// Verifier is the same on all nodes, because the coordinator logs in to them
	// with the key that a client's SCRAM exchange reveals.
	Verifier string `json:"verifier"`

	// Programs is the folder of those that the last start used.
	Programs string `json:"programs,omitempty"`
	// Archive is the URL of the archive, and Name tells this cluster's nodes from others there.
	Archive string `json:"archive,omitempty"`
	Name    string `json:"name,omitempty"`
	// Standbys is how many the home node and each worker have.
	Standbys int `json:"standbys,omitempty"`

	Home    *nodeState   `json:"home"`
	Workers []*nodeState `json:"workers"`
	Spares  []*nodeState `json:"spares"`
}

type nodeState struct {
	Name string `json:"name"`
	// Port is 0 until the node has run. From then on the catalog may hold the
	// port and the data folder may hold rows, so neither can be replaced.
	Port       int  `json:"port"`
	Registered bool `json:"registered,omitempty"`
	// Standbys are the node's other servers, any of which may be its primary by now.
	Standbys []*nodeState `json:"standbys,omitempty"`
}

// loadState reads the folder's state, or begins that of a cluster with no nodes.
func loadState(f *folder, template *Template) (*state, error) {
	s, err := readState(f.path(stateFile))
	if !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if _, err := os.Lstat(f.path(nodesFolder)); err == nil {
		return nil, fmt.Errorf("%s exists but %s does not: restore that file, or choose another folder with --dir", f.path(nodesFolder), f.path(stateFile))
	}
	return newState(template)
}

func readState(path string) (*state, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s := new(state)
	if err := json.Unmarshal(text, s); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if s.Format != stateFormat || slices.Contains(s.nodes(), nil) {
		return nil, fmt.Errorf("%s does not describe a cluster that this version of Sherd can run", path)
	}
	return s, nil
}

// ReadSetup returns the archive's URL and the folder of PostgreSQL's programs that the cluster in dir was last started with.
func ReadSetup(dir string) (archive, programs string, err error) {
	s, err := readState(filepath.Join(dir, stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", "", fmt.Errorf("there is no cluster in %s", dir)
	} else if err != nil {
		return "", "", err
	}
	return s.Archive, s.Programs, nil
}

func newState(template *Template) (*state, error) {
	s := &state{Format: stateFormat, Locale: postgres.Locale(), Password: rand.Text()}
	if template != nil {
		s.Password = template.Password
	}
	verifier, _, err := scram.NewVerifier(s.Password)
	if err != nil {
		return nil, err
	}
	s.Verifier = verifier.String()
	return s, nil
}

func (s *state) save(f *folder) error {
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return f.write(stateFile, append(text, '\n'))
}

func (s *state) nodes() []*nodeState {
	return slices.Concat([]*nodeState{s.Home}, s.Workers, s.Spares)
}

// servers returns the node's first server and its standbys.
func (n *nodeState) servers() []*nodeState { return append([]*nodeState{n}, n.Standbys...) }

func (s *state) hasPort(port int) bool {
	is := func(n *nodeState) bool { return n.Port == port }
	return slices.ContainsFunc(s.nodes(), func(n *nodeState) bool { return slices.ContainsFunc(n.servers(), is) })
}

// freePort avoids the ports of the cluster's servers, which look free until those are up.
func (s *state) freePort() (int, error) {
	for {
		if port, err := postgres.FreePort(); err != nil || !s.hasPort(port) {
			return port, err
		}
	}
}

// assignPorts gives one to each of a node's servers that has none yet.
func (s *state) assignPorts(n *nodeState) (err error) {
	for _, server := range n.servers() {
		if server.Port != 0 {
			continue
		}
		if server.Port, err = s.freePort(); err != nil {
			return err
		}
	}
	return nil
}

// grow adds the servers that cfg asks for.
func (s *state) grow(cfg Config) error {
	workers := cfg.Workers
	if s.Home == nil {
		s.Home = &nodeState{Name: "home"}
		if workers == nil {
			workers = new(DefaultWorkers)
		}
	}
	if workers != nil {
		if *workers < len(s.Workers) {
			return fmt.Errorf("the cluster has %d workers, which may hold data, so it cannot start with %d: leave out --workers", len(s.Workers), *workers)
		}
		s.Workers = extend(s.Workers, "worker", *workers)
	}
	s.Spares = extend(s.Spares, "spare", cfg.Spares)
	if cfg.Standbys != nil {
		if *cfg.Standbys < s.Standbys {
			return fmt.Errorf("each node has %d standbys, any of which may be its primary, so it cannot start with %d: leave out --standbys", s.Standbys, *cfg.Standbys)
		}
		s.Standbys = *cfg.Standbys
	}
	for _, n := range append([]*nodeState{s.Home}, s.Workers...) {
		n.Standbys = extend(n.Standbys, n.Name+"-standby", s.Standbys)
	}
	return nil
}

func extend(nodes []*nodeState, kind string, count int) []*nodeState {
	for len(nodes) < count {
		nodes = append(nodes, &nodeState{Name: fmt.Sprintf("%s-%d", kind, len(nodes)+1)})
	}
	return nodes
}
