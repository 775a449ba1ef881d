package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"sherd/internal/scram"
)

// Pools holds one Pool for each node, and what it takes to log in to them.
type Pools struct {
	home        *Pool
	service     Login
	password    string
	tlsParams   url.Values
	tls         *tls.Config
	tlsOptional bool

	// generation rises when existing connections must not be lent again.
	generation atomic.Uint64

	// pausing counts the nodes that are waiting for their transactions to end.
	pausing  atomic.Int32
	closing  chan struct{}
	endWaits func()
	grouping sync.Mutex

	mu     sync.Mutex
	pools  map[Address]*Pool    // one may have several addresses
	keys   map[Login]scram.Keys // by role, without a database, from the latest login
	closed atomic.Bool
}

// NewPools takes the URL of the home node, which may name several servers. Its role is the service role, and its
// TLS options apply to every node.
func NewPools(homeURL string) (*Pools, error) {
	config, tlsParams, err := readURL(homeURL)
	if err != nil {
		return nil, fmt.Errorf("read the home URL: %w", err)
	}
	if strings.HasPrefix(config.Host, "/") {
		return nil, fmt.Errorf("the home URL must name a TCP host, not the socket folder %s", config.Host)
	}
	p := &Pools{
		closing:   make(chan struct{}),
		service:   Login{Database: config.Database, Role: config.User},
		password:  config.Password,
		tls:       config.TLSConfig,
		tlsParams: tlsParams,
		pools:     map[Address]*Pool{},
		keys:      map[Login]scram.Keys{},
	}
	if p.service.Database == "" {
		p.service.Database = config.User
	}
	p.tlsOptional = slices.ContainsFunc(config.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.TLSConfig == nil })
	p.endWaits = sync.OnceFunc(func() { close(p.closing) })
	servers := []Address{{Host: config.Host, Port: int(config.Port)}}
	for _, f := range config.Fallbacks {
		if address := (Address{Host: f.Host, Port: int(f.Port)}); !slices.Contains(servers, address) {
			servers = append(servers, address)
		}
	}
	p.home = p.At(servers[0])
	p.SetGroups("", [][]Address{servers})
	return p, nil
}

// readURL also returns the TLS options, for pg_dump. Its errors never quote the URL, which may hold a password anywhere.
func readURL(text string) (*pgconn.Config, url.Values, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "postgres" && parsed.Scheme != "postgresql" || strings.Contains(parsed.Path+parsed.Fragment, "@") {
		return nil, nil, errors.New("it must have the form postgres://role:password@host:port/database, with special characters percent-encoded")
	}
	tlsParams := parsed.Query()
	maps.DeleteFunc(tlsParams, func(name string, _ []string) bool { return !strings.HasPrefix(name, "ssl") })
	if tlsParams.Has("sslpassword") {
		return nil, nil, errors.New("sslpassword would show on the command line of pg_dump: use a key that is not encrypted")
	}
	config, err := pgconn.ParseConfig(text)
	if e, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		e.ConnString = ""
	}
	return config, tlsParams, err
}

// Home returns the home node's pool.
func (p *Pools) Home() *Pool { return p.home }

// Service returns the service role, with the database of the home URL.
func (p *Pools) Service() Login { return p.service }

// ServicePassword returns the service role's password, for programs such as pg_dump.
func (p *Pools) ServicePassword() string { return p.password }

// ConnInfo returns the service role's URL of a database on a server. It has
// no password, so it is fit for a command line.
func (p *Pools) ConnInfo(server Address, database string) string {
	return (&url.URL{
		Scheme: "postgresql", User: url.User(p.service.Role), Host: server.String(), Path: "/" + database,
		RawQuery: strings.ReplaceAll(p.tlsParams.Encode(), "+", "%20"),
	}).String()
}

// At returns the pool of the node at address.
func (p *Pools) At(address Address) *Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	pool := p.pools[address]
	if pool == nil {
		pool = newPool(p, address)
		p.pools[address] = pool
	}
	return pool
}

// Remember keeps the keys with which to log in as role.
func (p *Pools) Remember(role string, oid uint32, keys scram.Keys) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys[Login{Role: role, RoleOID: oid}] = keys
	if role == p.service.Role {
		p.keys[Login{Role: role}] = keys
	}
}

func (p *Pools) exchange(login Login) *scram.Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	login.Database = ""
	if keys, ok := p.keys[login]; ok || login.Role != p.service.Role {
		return scram.NewClient("", keys)
	}
	return scram.NewClient(p.password, scram.Keys{})
}

// Retire closes the idle connections, and each lent one when it comes back. It
// follows a change to what a back end reads only at login, such as a role's defaults.
func (p *Pools) Retire() {
	p.generation.Add(1)
	p.Trim(0)
}

// Trim closes the connections that have been idle for at least age.
func (p *Pools) Trim(age time.Duration) {
	for _, pool := range p.all() {
		pool.trim(age)
	}
}

// primaries returns each node's pool once.
func (p *Pools) primaries() []*Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	distinct := map[*Pool]bool{p.home: true}
	for _, pool := range p.pools {
		distinct[pool] = true
	}
	return slices.Collect(maps.Keys(distinct))
}

// all adds the pools of their standbys.
func (p *Pools) all() []*Pool {
	pools := p.primaries()
	for _, pool := range pools {
		if pool.mu.Lock(); pool.group != nil {
			for _, m := range pool.group.members {
				pools = append(pools, m.reads)
			}
		}
		pool.mu.Unlock()
	}
	return pools
}

// EndWaits fails the requests that wait for a primary, now and from now on.
func (p *Pools) EndWaits() { p.endWaits() }

// Close retires every connection for good.
func (p *Pools) Close() {
	p.closed.Store(true)
	p.EndWaits()
	p.Retire()
}
