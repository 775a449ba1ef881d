package importer

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"sherd/internal/remote"
)

//go:embed fingerprint.sql
var fingerprintQuery string

var errSchemaChanged = errors.New("the source's schema has changed during the import")

// fingerprint maps the names of the source's objects to digests of their definitions.
type fingerprint map[string]string

func takeFingerprint(ctx context.Context, conn *pgx.Conn) (f fingerprint, err error) {
	err = conn.QueryRow(ctx, fingerprintQuery).Scan(&f)
	return f, err
}

func schemaChanged(names ...string) error {
	return fmt.Errorf("%w (%s): hold back migrations, and import again", errSchemaChanged, some(names))
}

// check fails if the schema is no longer as it was.
func (f fingerprint) check(ctx context.Context, conn *pgx.Conn) error {
	now, err := takeFingerprint(ctx, conn)
	if err != nil || maps.Equal(f, now) {
		return err
	}
	all := fingerprint{}
	maps.Copy(all, f)
	maps.Copy(all, now)
	return schemaChanged(filter(slices.Sorted(maps.Keys(all)), func(name string) bool { return f[name] != now[name] })...)
}

// watchingSchema runs work, and stops it soon after the source's schema changes. If work
// fails first, a changed schema is the likely cause, and is reported in its place.
func (im *importer) watchingSchema(ctx context.Context, work func(context.Context) error) error {
	conn, err := im.Source.Connect(ctx)
	if err != nil {
		return err
	}
	defer remote.Close(conn)
	if err := im.baseline.check(ctx, conn); err != nil {
		return err
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	watched := make(chan error)
	go func() {
		var err error
		for pause := time.Second; err == nil && sleep(working, pause); {
			start := time.Now()
			err = im.baseline.check(ctx, conn)
			pause = max(time.Second, 50*time.Since(start)) // A large catalog is read less often.
		}
		stop()
		watched <- err
	}()
	err = work(working)
	stop()
	cause := <-watched
	if err == nil {
		return nil
	}
	if cause == nil {
		if changed := im.baseline.check(ctx, conn); errors.Is(changed, errSchemaChanged) {
			return changed
		}
	}
	return cmp.Or(cause, err)
}
