package session

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/routine"
)

// host is the session as its routines see it.
type host Session

func (s *Session) interpreter() *routine.Interpreter {
	if s.routines == nil {
		s.routines = routine.New((*host)(s), s.runner)
	}
	return s.routines
}

func (h *host) call(call *plan.Call, args [][]byte, emit func(row [][]byte) error) error {
	return (*Session)(h).interpreter().Call(call, args, emit)
}

func (h *host) fire(fired exec.Fired) error { return (*Session)(h).interpreter().Fire(fired) }

func (h *host) Enter() (alone bool) {
	h.runner.Txn.Begin()
	h.state = max(h.state, implicit)
	return h.alone
}

func (h *host) Run(stmt *exec.Statement, args *exec.Args, sink exec.Sink) (exec.Result, error) {
	alone := h.alone
	defer func() { h.alone = alone }()
	return (*Session)(h).run(stmt, args, sink, false)
}

// End leaves the portals alone: the only one is that of the running statement.
func (h *host) End(commit, chain bool) (err error) {
	t := h.runner.Txn
	mode := t.Mode()
	if commit {
		err = t.Commit()
	} else {
		t.Rollback()
	}
	h.state = idle
	(*Session)(h).stopTimer(transactionTimeout)
	if (*Session)(h).beginImplicit(); chain && err == nil {
		return t.SetMode(mode)
	}
	return err
}

func (h *host) With(settings map[string]string, use func() error) error {
	s, before, lasting := (*Session)(h), h.runner.Txn.Settings, h.settings.lasting
	err := s.permitClauses(settings)
	if err == nil {
		err = s.change(true, func(values map[string]string) { maps.Copy(values, settings) })
	}
	if err == nil {
		err = use()
	}
	if err != nil {
		return err // the rollback that follows restores them
	}
	err = s.change(true, func(values map[string]string) {
		for name := range settings {
			source := before
			was, _ := lasting.Get(name)
			if is, _ := s.settings.lasting.Get(name); is != was { // a SET for the session outlives the routine
				source = s.settings.lasting
			}
			if value, ok := source.Get(name); ok {
				values[name] = value
			} else {
				s.resetIn(values, name)
			}
		}
	})
	return cmp.Or(err, h.runner.Txn.Refresh())
}

func (h *host) AsOwner(f *catalog.Function, use func() error) error {
	fixed := h.settings.roleFixed
	defer func() { h.settings.roleFixed = fixed }()
	if h.settings.roleFixed = f.Definer == (*Session)(h).currentRole(); h.settings.roleFixed {
		return use()
	}
	return h.With(map[string]string{"role": f.Definer}, func() error {
		h.settings.roleFixed = true
		defer func() { h.settings.roleFixed = false }()
		if !f.Assumable {
			defer h.runner.Txn.Lend(f.Definer, h.runner.DB.Secret)()
		}
		return use()
	})
}

func (h *host) Setting(name string) string { return (*Session)(h).reportedValue(name) }

// levels are those of client_min_messages, the lowest first. INFO is sent at any.
var levels = []string{"debug5", "debug4", "debug3", "debug2", "debug1", "log", "notice", "warning", "error", "info"}

func (h *host) Notify(notice *pgerr.Error) {
	level := strings.Replace(strings.ToLower(notice.Severity), "debug", "debug1", 1)
	if slices.Index(levels, level) >= slices.Index(levels, cmp.Or(h.Setting("client_min_messages"), "notice")) {
		h.out.Send((*pgproto3.NoticeResponse)(notice.Convert(h.runner.Charset.Show)))
		_ = h.out.Flush() // the failure sticks
	}
}
