package node

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/wire"
)

// Settings is an immutable set of run-time parameters, by lower-case name. The
// nodes' own defaults apply to the rest.
type Settings struct {
	values   map[string]string
	identity unique.Handle[string]
	// reading stands for the values of readingSettings alone.
	reading unique.Handle[string]
	// permits says that some of the values are tickets. See Permit.
	permits bool
}

// readingSettings decide what a statement's constants mean. A back end reads those
// once, when it prepares the statement.
var readingSettings = []string{
	"timezone", "timezone_abbreviations", "datestyle", "intervalstyle", "lc_monetary",
	"array_nulls", "xmloption", "transform_null_equals",
}

// Default, as a value, leaves a parameter at its default. A custom parameter that
// has been reset keeps this value, since it then differs from one never set.
const Default = "\x00"

// NoSettings leaves every parameter at its default.
var NoSettings = NewSettings(map[string]string{})

// NewSettings takes ownership of values.
func NewSettings(values map[string]string) *Settings {
	var identity strings.Builder
	permits := false
	for _, name := range slices.Sorted(maps.Keys(values)) {
		identity.WriteString(name + "\x00" + values[name] + "\x00")
		permits = permits || isPermit(name)
	}
	var reading strings.Builder
	for _, name := range readingSettings {
		reading.WriteString(values[name] + "\x00")
	}
	return &Settings{values: values, identity: unique.Make(identity.String()), reading: unique.Make(reading.String()), permits: permits}
}

// Get returns a parameter's value, if it is set.
func (s *Settings) Get(name string) (string, bool) {
	if value, ok := s.values[name]; ok && value != Default {
		return value, true
	}
	return "", false
}

// Values returns a copy of the parameters.
func (s *Settings) Values() map[string]string { return maps.Clone(s.values) }

// With returns s with one parameter set.
func (s *Settings) With(name, value string) *Settings {
	values := s.Values()
	values[name] = value
	return NewSettings(values)
}

// Without returns s with one parameter back at its default.
func (s *Settings) Without(name string) *Settings {
	values := s.Values()
	delete(values, name)
	return NewSettings(values)
}

// Identity is equal for sets with the same values.
func (s *Settings) Identity() unique.Handle[string] { return s.identity }

func (s *Settings) equal(other *Settings) bool {
	return s != nil && s.identity == other.identity
}

// sameTransactionDefaults reports whether a transaction that began under s has
// the modes that other asks for.
func (s *Settings) sameTransactionDefaults(other *Settings) bool {
	return s != nil && !slices.ContainsFunc(transactionDefaults, func(name string) bool {
		return s.values[name] != other.values[name]
	})
}

var transactionDefaults = []string{
	"default_transaction_isolation", "default_transaction_read_only", "default_transaction_deferrable",
}

// identities are set last and in this order, since they can take away the right
// to set the others.
var identities = []string{"session_authorization", "role"}

// settingsState follows a back end's parameters through its transactions. A nil
// value means unknown.
type settingsState struct {
	current *Settings
	settled *Settings // when the last transaction ended
	changed bool      // since then
	// custom holds the dotted names ever set here. PostgreSQL cannot forget one: it
	// reads as '' afterwards, where a session that never set it must see NULL. Sherd's own are
	// left out, since it takes the two alike.
	custom []string
}

func (s *settingsState) set(settings *Settings) {
	s.current, s.changed = settings, true
	if settings == nil {
		return
	}
	for name := range settings.values {
		if strings.Contains(name, ".") && !strings.HasPrefix(name, "sherd.") && !slices.Contains(s.custom, name) {
			s.custom = append(s.custom, name)
		}
	}
}

func (s *settingsState) endBatch(status byte, undone bool) {
	switch {
	case !s.changed:
	case status == Idle && undone:
		s.current, s.changed = s.settled, false
	case status == Idle:
		s.settled, s.changed = s.current, false
	case undone:
		s.current = nil
	}
}

// suits reports whether the back end can be brought to look exactly like want.
func (s *settingsState) suits(want *Settings) bool {
	for _, name := range s.custom {
		if _, ok := want.values[name]; !ok {
			return false
		}
	}
	return true
}

var (
	resetStatements = []Statement{Prepared("RESET SESSION AUTHORIZATION"), Prepared("RESET ROLE"), Prepared("RESET ALL")}
	// The values pass as bytes and do not come back, so that client_encoding can change at any point.
	setStatement = Prepared("SELECT pg_catalog.set_config(pg_catalog.convert_from($1, 'UTF8'), pg_catalog.convert_from($2, 'UTF8'), false) IS NULL",
		pgtype.ByteaOID, pgtype.ByteaOID)
)

// Has reports whether the back end's parameters are want.
func (c *Conn) Has(want *Settings) bool { return c.settings.current.equal(want) }

// Apply queues what brings the back end's parameters to want.
func (c *Conn) Apply(want *Settings) { c.apply(want, (*Conn).queueSet) }

func (c *Conn) apply(want *Settings, queue func(c *Conn, name, value string)) {
	have := c.settings.current
	if have.equal(want) {
		return
	}
	if have == nil || have.permits || have.values["role"] != "" || have.values["session_authorization"] != "" {
		for i := range resetStatements {
			c.Queue(&resetStatements[i])
		}
		have = NoSettings
	}
	for name := range have.values {
		if _, kept := want.values[name]; !kept {
			queue(c, name, Default)
		}
	}
	set := func(name string) {
		value, wanted := want.values[name]
		if old, had := have.values[name]; !wanted || had && old == value {
			return
		}
		if ticket := want.ticket(name); ticket != "" {
			c.queuePermitted(ticket)
		} else {
			queue(c, name, value)
		}
	}
	for name := range want.values {
		if !slices.Contains(identities, name) && !isPermit(name) {
			set(name)
		}
	}
	for _, name := range identities {
		set(name)
	}
	c.settings.set(want)
}

func (c *Conn) queueSet(name, value string) {
	set := setStatement
	set.Params, set.ParamFormats = [][]byte{[]byte(name), append([]byte{}, value...)}, wire.Formats{wire.Binary}
	if value == Default {
		set.Params[1] = nil
	}
	c.Queue(&set)
}

// Settle applies want in a transaction of its own if the next transaction would
// otherwise begin in the wrong modes. The connection must be idle.
func (c *Conn) Settle(want *Settings) error {
	if c.settings.current.equal(want) || c.settings.current.sameTransactionDefaults(want) {
		return nil
	}
	return c.ApplyNow(want)
}

// ApplyNow applies want and waits for it.
func (c *Conn) ApplyNow(want *Settings) error {
	if c.Apply(want); c.quiet == 0 {
		return nil
	}
	if err := c.Sync(); err != nil {
		return err
	}
	return c.Drain()
}

// Assume records that a statement has left the back end with these parameters.
// Nil means that they are unknown.
func (c *Conn) Assume(settings *Settings) {
	c.settings.set(settings)
	c.settings.endBatch(c.status, false)
}

// voucher is a finding about a back end's parameters, its node's defaults included.
type voucher struct {
	settings *Settings
	until    time.Time
}

// Vouch notes that the borrower has found the back end's parameters as it needs them.
// That holds while they are set as now, for as long as the defaults can be trusted to last.
func (c *Conn) Vouch(lasting time.Duration) {
	c.voucher = voucher{c.settings.current, time.Now().Add(lasting)}
}

// Vouched reports whether the last Vouch still holds.
func (c *Conn) Vouched() bool {
	return c.voucher.settings != nil && c.Has(c.voucher.settings) && time.Now().Before(c.voucher.until)
}
