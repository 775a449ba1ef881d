package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"sherd/internal/backup"
	"sherd/internal/durable"
	"sherd/internal/postgres"
	"sherd/internal/sql"
)

// Restore makes cfg.Dir a stopped cluster that holds what a restore point has, with a new password
// for the superuser. The folder appears whole or not at all. Of cfg it uses Dir, PGBin and Settings.
func Restore(ctx context.Context, cfg Config, point *backup.Restoration, progress *backup.Progress) error {
	dir, err := filepath.Abs(cfg.Dir)
	if err != nil {
		return err
	}
	if dir, err = durable.Replaceable(dir); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(fmt.Errorf("%s is not an empty folder: choose another with --dir", dir), err)
	}
	staging, err := lockFolder(filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir)+"-restoring"))
	if err != nil {
		return err
	}
	defer func() { _, _ = os.RemoveAll(staging.path()), staging.unlock() }() // the next try removes what this one leaves
	if err := os.RemoveAll(staging.path(nodesFolder)); err != nil {
		return err
	}
	c := &Cluster{cfg: cfg, folder: staging}
	if err := c.restore(ctx, point, progress); err != nil {
		return err
	}
	if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return durable.Rename(staging.path(), dir)
}

func (c *Cluster) restore(ctx context.Context, point *backup.Restoration, progress *backup.Progress) (err error) {
	if c.state, err = newState(nil); err != nil {
		return err
	}
	c.state.PostgreSQL = point.Marks[0].Version
	if c.Programs, err = postgres.Find(c.cfg.PGBin, c.state.PostgreSQL); err != nil {
		return err
	}
	c.state.Programs = c.Programs.Dir
	if err := errors.Join(c.state.grow(Config{Workers: new(len(point.Marks) - 1)}), os.Mkdir(c.folder.path(nodesFolder), folderMode)); err != nil {
		return err
	}
	var servers []postgres.Config
	for i, s := range c.state.nodes() {
		if version := point.Marks[i].Version; version != c.state.PostgreSQL {
			return fmt.Errorf("node %s had PostgreSQL %d and the home node %d, which one folder cannot run together", point.Marks[i].Server, version, c.state.PostgreSQL)
		}
		if err := c.state.assignPorts(s); err != nil {
			return err
		}
		s.Registered, servers = true, append(servers, c.serverConfig(s))
	}
	if err := point.Recover(ctx, c.Programs, servers, progress); err != nil {
		return err
	}
	if err := c.adopt(ctx, servers); err != nil {
		return err
	}
	return c.state.save(c.folder)
}

// adopt gives recovered servers the cluster's password, and puts their addresses in every catalog.
func (c *Cluster) adopt(ctx context.Context, servers []postgres.Config) (err error) {
	block := fmt.Sprintf(`BEGIN IF to_regrole('%s') IS NULL THEN CREATE ROLE %[1]s; END IF; ALTER ROLE %[1]s SUPERUSER LOGIN VALID UNTIL 'infinity' PASSWORD %s; END`,
		postgres.Superuser, sql.QuoteLiteral(c.state.Verifier))
	for _, cfg := range servers {
		if err := c.Programs.RunAlone(ctx, cfg.Dir, "DO "+sql.QuoteLiteral(block)); err != nil {
			return err
		}
		server, startErr := c.Programs.Start(ctx, cfg)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, server.Stop()) }()
	}
	type identity struct {
		cluster string
		node    int
	}
	ports := map[identity]int{}
	for _, cfg := range servers {
		if err := c.eachCatalog(ctx, cfg.Port, func(_ *pgx.Conn, cluster string, node int) error {
			ports[identity{cluster, node}] = cfg.Port
			return nil
		}); err != nil {
			return err
		}
	}
	return c.eachCatalog(ctx, servers[0].Port, func(conn *pgx.Conn, cluster string, _ int) error {
		// No row may keep an address of the cluster that was backed up, which may still be running.
		rows, _ := conn.Query(ctx, "WITH gone AS (DELETE FROM sherd.idle_nodes) UPDATE sherd.nodes SET host = 'unknown', port = node_id RETURNING node_id")
		ids, err := pgx.CollectRows(rows, pgx.RowTo[int])
		for i := 0; err == nil && i < len(ids); i++ {
			if ports[identity{cluster, ids[i]}] == 0 {
				return fmt.Errorf("the point lacks node %d of database %s", ids[i], conn.Config().Database)
			}
			_, err = conn.Exec(ctx, "UPDATE sherd.nodes SET host = $1, port = $2 WHERE node_id = $3", postgres.Host, ports[identity{cluster, ids[i]}], ids[i])
		}
		if err != nil {
			return err
		}
		return conn.QueryRow(ctx, "SELECT datcollate FROM pg_database WHERE datname = 'template1'").Scan(&c.state.Locale)
	})
}

// eachCatalog calls use for each of a server's databases that Sherd is installed in.
func (c *Cluster) eachCatalog(ctx context.Context, port int, use func(conn *pgx.Conn, cluster string, node int) error) error {
	within := func(database string, use func(*pgx.Conn) error) error {
		conn, err := pgx.Connect(ctx, postgres.URL(port, c.state.Password, database)+"&default_transaction_read_only=off&search_path=pg_catalog")
		if err != nil {
			return err
		}
		return errors.Join(use(conn), conn.Close(ctx))
	}
	var databases []string
	err := within("template1", func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT array_agg(datname::text) FROM pg_database WHERE datallowconn AND datconnlimit <> -2").Scan(&databases)
	})
	for i := 0; err == nil && i < len(databases); i++ {
		err = within(databases[i], func(conn *pgx.Conn) error {
			var installed bool
			if err := conn.QueryRow(ctx, "SELECT to_regclass('sherd.identity') IS NOT NULL").Scan(&installed); err != nil || !installed {
				return err
			}
			var cluster string
			var node int
			if err := conn.QueryRow(ctx, "SELECT cluster::text, node_id FROM sherd.identity").Scan(&cluster, &node); err != nil {
				return err
			}
			return use(conn, cluster, node)
		})
	}
	return err
}
