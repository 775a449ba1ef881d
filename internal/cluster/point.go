package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/txn"
)

// Archive is where a coordinator records restore points.
type Archive interface {
	// Record returns once the point can be restored, given base backups.
	Record(ctx context.Context, p *Point) error
	// Tend marks points from time to time, until ctx ends.
	Tend(ctx context.Context, c *Cluster)
}

// Point is one instant of the cluster, at which each transaction is committed on all of its nodes or on none.
type Point struct {
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	// Label is its name in the logs, which no other point in an archive has.
	Label string `json:"label"`
	// Marks begins with the home node's.
	Marks []Mark `json:"marks"`
}

// Mark is a place in one node's log.
type Mark struct {
	// Stream names the node's log in the archive. It is empty if that is not archived.
	Stream string `json:"stream"`
	LSN    string `json:"lsn"`
	// Segment is the name of the log's file, which begins with the timeline.
	Segment     string `json:"segment"`
	SegmentSize uint64 `json:"segment_size"`
	Version     int    `json:"postgresql"` // major

	// Server is where the node's primary was.
	Server string `json:"server"`
}

// StreamSetting is the parameter in which a server that is archived has the first part of its stream's name.
const StreamSetting = "sherd.archive_name"

// DescribeMark is the SQL for the Mark of the column lsn.
const DescribeMark = `json_build_object('lsn', lsn, 'segment', pg_walfile_name(lsn - 1),
	'stream', nullif(current_setting('` + StreamSetting + `', true), '') || '-' || (SELECT system_identifier FROM pg_control_system()),
	'segment_size', pg_size_bytes(current_setting('wal_segment_size')), 'postgresql', current_setting('server_version_num')::int / 10000)`

// Server is a node, and a database that it has.
type Server struct {
	Pool     *node.Pool
	Database string
}

// Servers returns the nodes of all databases, each once and the home node first, and each database's map.
func (c *Cluster) Servers() (servers []Server, current map[*Database]*catalog.Map, err error) {
	if err := c.openDatabases(); err != nil {
		return nil, nil, err
	}
	c.mu.Lock()
	databases := maps.Clone(c.databases)
	c.mu.Unlock()
	current = map[*Database]*catalog.Map{}
	for _, name := range slices.Sorted(maps.Keys(databases)) {
		d := databases[name]
		if err := d.open(); err != nil {
			return nil, nil, err
		}
		v, err := d.current(false)
		if err != nil {
			return nil, nil, err
		}
		current[d] = v.Map
		for _, n := range v.Map.Nodes {
			if !slices.ContainsFunc(servers, func(s Server) bool { return s.Pool.Address() == n.Pool.Address() }) {
				servers = append(servers, Server{n.Pool, name})
			}
		}
	}
	return servers, current, nil
}

// MarkPoint makes a restore point on every node while no commit can span two, and records it if there is an archive.
func (c *Cluster) MarkPoint(ctx context.Context, name string) (*Point, error) {
	if err := c.NeedSuperuser("create a restore point"); err != nil {
		return nil, err
	}
	for {
		servers, before, err := c.Servers()
		if err != nil {
			return nil, err
		}
		p, err := c.mark(name, servers, before)
		if err != nil {
			return nil, err
		}
		// A node that joined meanwhile would be in the home node's map, and not in the point.
		switch same, err := sameNodes(before); {
		case err != nil:
			return nil, err
		case !same:
		case c.Archive == nil:
			return p, nil
		default:
			return p, c.Archive.Record(ctx, p)
		}
	}
}

func sameNodes(before map[*Database]*catalog.Map) (bool, error) {
	for d, then := range before {
		now, err := d.current(false)
		if err != nil || !slices.EqualFunc(now.Map.Nodes, then.Nodes, func(a, b *catalog.Node) bool { return *a == *b }) {
			return false, err
		}
	}
	return true, nil
}

func (c *Cluster) mark(name string, servers []Server, current map[*Database]*catalog.Map) (*Point, error) {
	p := &Point{Name: name, Marks: make([]Mark, len(servers))}
	conns := make([]*node.Conn, len(servers))
	for i, s := range servers {
		conn, err := s.Pool.AcquireService(s.Database)
		if err != nil {
			return nil, err
		}
		defer conn.Release()
		conns[i] = conn
	}
	take := func() error {
		if p.Label = name; c.Archive != nil {
			p.Label = "sherd " + rand.Text()
		}
		// The home node comes last, so that its sequences are past every value that a worker has.
		for i, conn := range slices.Backward(conns) {
			result, err := conn.Query("SELECT "+DescribeMark+" FROM pg_create_restore_point($1) lsn", p.Label)
			if err != nil {
				return err
			}
			if err := json.Unmarshal(result.Rows[0][0], &p.Marks[i]); err != nil {
				return err
			}
			p.Marks[i].Server = conn.Address().String()
		}
		p.Time = time.Now().UTC()
		return nil
	}
	for d, m := range current {
		inner := take
		take = func() error {
			return d.Transactions.New(c.Pools.Service().Role, nil).Together(m.Nodes, txn.Patience, inner, func() error { return nil })
		}
	}
	if err := take(); err != nil {
		return nil, err
	}
	for _, conn := range conns {
		// A file is archived once the log has moved on to the next.
		if _, err := conn.Query("SELECT pg_switch_wal()"); err != nil {
			return nil, err
		}
	}
	return p, nil
}
