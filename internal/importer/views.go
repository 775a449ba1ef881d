package importer

import (
	"context"

	"github.com/jackc/pgerrcode"

	"sherd/internal/remote"
)

const populatedViews = `SELECT oid::regclass::text FROM pg_class WHERE relkind = 'm' AND relispopulated ORDER BY oid`

// refreshViews fills the materialized views. One that reads another fails until that is filled.
func (im *importer) refreshViews(ctx context.Context) error {
	views, err := values[string](ctx, im.source, populatedViews)
	if err != nil || len(views) == 0 {
		return err
	}
	conn, err := im.Target.ConnectAsApplication(ctx)
	if err != nil {
		return err
	}
	defer remote.Close(conn)
	if err := execf(ctx, conn, "SET default_transaction_isolation = 'read committed'"); err != nil {
		return err
	}
	for failures := 0; len(views) > 0; views = views[1:] {
		err := execf(ctx, conn, "REFRESH MATERIALIZED VIEW %s", views[0])
		switch {
		case err == nil:
			failures = 0
		case remote.Failed(err, pgerrcode.ObjectNotInPrerequisiteState) && failures < len(views):
			failures++
			views = append(views, views[0])
		case ctx.Err() != nil:
			return err
		default:
			im.say("Warning: %s is left empty, since it cannot be refreshed: %s", views[0], err)
		}
	}
	return nil
}
