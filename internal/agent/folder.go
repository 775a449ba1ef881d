package agent

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"sherd/internal/durable"
)

// member is what an agent knows of its data folder. It is kept beside that, where no copy or rewind reaches it.
type member struct {
	// ID is new whenever the folder is copied or rewound, since it may then lack what the old one had.
	// It is empty while the folder is not known to be whole.
	ID string `json:"id"`
	// Deposed says that another server has become the primary since this one was.
	Deposed bool `json:"deposed,omitempty"`
}

func newID() string { return "sherd_" + strings.ToLower(rand.Text()) }

// folder is a data folder that is locked against other agents.
type folder struct {
	member
	path string
	lock *os.File
}

func openFolder(dir string) (f folder, err error) {
	f.path = dir + ".member"
	if f.lock, err = os.OpenFile(dir+".lock", os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return f, err
	}
	if err := syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return f, errors.Join(fmt.Errorf("another agent is supervising %s: %w", dir, err), f.close())
	}
	text, err := os.ReadFile(f.path)
	if err == nil {
		err = json.Unmarshal(text, &f.member)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return f, errors.Join(fmt.Errorf("read %s: %w", f.path, err), f.close())
	}
	return f, nil
}

func (f *folder) save(m member) error {
	f.member = m
	return durable.WriteFile(f.path, []byte(encode(m)+"\n"))
}

func (f *folder) close() error { return f.lock.Close() }
