package local

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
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
}

// loadState reads the folder's state, or begins that of a cluster with no nodes.
func loadState(f *folder, template *Template) (*state, error) {
	path := f.path(stateFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(f.path(nodesFolder)); err == nil {
			return nil, fmt.Errorf("%s exists but %s does not: restore that file, or choose another folder with --dir", f.path(nodesFolder), path)
		}
		return newState(template)
	}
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

// grow adds the nodes that Config.Workers and Config.Spares ask for.
func (s *state) grow(workers *int, spares int) error {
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
	s.Spares = extend(s.Spares, "spare", spares)
	return nil
}

func extend(nodes []*nodeState, kind string, count int) []*nodeState {
	for len(nodes) < count {
		nodes = append(nodes, &nodeState{Name: fmt.Sprintf("%s-%d", kind, len(nodes)+1)})
	}
	return nodes
}
