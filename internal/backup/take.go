package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"sherd/internal/archive"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/postgres"
)

// Take backs up every node, and then marks a point, which can be restored from just those backups.
func Take(ctx context.Context, c *cluster.Cluster, a *archive.Archive, progress *Progress) (*cluster.Point, error) {
	c.Archive = Keeper{Archive: a}
	servers, _, err := c.Servers()
	if err = cmp.Or(err, c.NeedSuperuser("take a backup")); err != nil {
		return nil, err
	}
	var marks []cluster.Mark
	for _, s := range servers {
		m, size, err := survey(s, closeFile)
		if err = cmp.Or(err, checkArchived(m)); err != nil {
			return nil, err
		}
		marks = append(marks, m)
		progress.Total.Add(size)
	}
	// pg_basebackup would wait without end for a log that does not reach the archive.
	if err := (Keeper{Archive: a}).awaitLogs(ctx, marks); err != nil {
		return nil, err
	}
	all, within := errgroup.WithContext(ctx)
	all.SetLimit(nodesAtOnce)
	for _, s := range servers {
		all.Go(func() error {
			if err := takeBase(within, c.Pools, s, a, progress); err != nil {
				return fmt.Errorf("back up node %s: %w", s.Pool.Address(), err)
			}
			return nil
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	p, err := c.MarkPoint(ctx, timedName("backup"))
	if err == nil {
		_, err = newInventory(a).recipes(ctx, point{Point: *p})
	}
	return p, err
}

// These give the end of a node's log. closeFile also has its file archived.
const (
	logEnd    = "pg_current_wal_lsn() lsn"
	closeFile = "pg_create_restore_point('sherd backup') lsn, LATERAL (SELECT pg_switch_wal() WHERE lsn IS NOT NULL) switched"
)

// survey returns where a node's log ends, and about how large the node is.
func survey(s cluster.Server, end string) (m cluster.Mark, size int64, err error) {
	err = s.Pool.Service(s.Database, func(c *node.Conn) error {
		result, err := c.Query("SELECT " + cluster.DescribeMark + ", (SELECT sum(pg_database_size(oid)) FROM pg_database) FROM " + end)
		if err != nil {
			return err
		}
		m.Server = c.Address().String()
		size, _ = strconv.ParseInt(string(result.Rows[0][1]), 10, 64) // it is only an estimate
		return json.Unmarshal(result.Rows[0][0], &m)
	})
	return m, size, err
}

func takeBase(ctx context.Context, pools *node.Pools, s cluster.Server, a *archive.Archive, progress *Progress) error {
	start, _, err := survey(s, logEnd)
	if err != nil {
		return err
	}
	programs, err := postgres.Find("", start.Version)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := exec.CommandContext(ctx, programs.Path("pg_basebackup"), "--pgdata=-", "--format=tar", "--wal-method=none", "--checkpoint=fast",
		"--no-manifest", "--no-password", "--dbname="+pools.ConnInfo(s.Pool.Address(), s.Database))
	var complaint strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "PGPASSWORD="+pools.ServicePassword()), &complaint
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	b := base{Format: Format, Time: time.Now().UTC(), End: start}
	key := b.key()
	sifted, sifting := io.Pipe()
	go func() {
		err := b.sift(tar.NewWriter(sifting), counted{output, progress})
		if err != nil {
			cancel()
		}
		if failure := cmd.Wait(); failure != nil && complaint.Len() > 0 {
			err = errors.New(strings.TrimSpace(complaint.String()))
		} else {
			err = cmp.Or(err, failure)
		}
		sifting.CloseWithError(err)
	}()
	err = a.Put(context.WithoutCancel(ctx), key+".tar", sifted)
	if sifted.CloseWithError(err); err != nil {
		return err
	}
	if b.End, _, err = survey(s, logEnd); err != nil {
		return err
	} else if b.End.Server != start.Server || !strings.HasPrefix(b.First, b.End.Segment[:8]) {
		return errors.New("it has failed over meanwhile")
	}
	return a.PutJSON(ctx, key+".json", b)
}

var startLine = regexp.MustCompile(`START WAL LOCATION: \S+ \(file (\w{24})\)`)

// sift copies a backup without the files that hold a password or suit only the server's machine, and notes what it learns.
func (b *base) sift(to *tar.Writer, backup io.Reader) error {
	for from := tar.NewReader(backup); ; {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, backup)
			return cmp.Or(err, to.Close())
		} else if err != nil {
			return err
		}
		if postgres.IsOwnFile(header.Name) {
			continue
		}
		var label strings.Builder
		var content io.Reader = from
		if header.Name == "backup_label" {
			content = io.TeeReader(from, &label)
		}
		if err := to.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(to, content); err != nil {
			return err
		}
		if match := startLine.FindStringSubmatch(label.String()); match != nil {
			b.First = match[1]
		}
		b.Bytes += header.Size
	}
}
