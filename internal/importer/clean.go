package importer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"sherd/internal/remote"
)

const (
	importLock = 0x5368657264496d70 // an advisory lock's key: "SherdImp"
	tidyLimit  = time.Minute
)

// lockOutOthers makes conn the only import of its database. It waits a little for one that has just died.
func lockOutOthers(ctx context.Context, conn *pgx.Conn) error {
	err := execf(ctx, conn, "SET lock_timeout = '3s'; SELECT pg_advisory_lock(%d); RESET lock_timeout", importLock)
	if remote.Failed(err, pgerrcode.LockNotAvailable) {
		return errors.New("another import is running")
	}
	return err
}

func claim(ctx context.Context, db *remote.Database) (*pgx.Conn, error) {
	conn, err := db.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := lockOutOthers(ctx, conn); err != nil {
		remote.Close(conn)
		return nil, err
	}
	return conn, nil
}

// tidy runs steps on a new connection, also once ctx has ended.
func tidy(ctx context.Context, side string, db *remote.Database, steps ...func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyLimit)
	defer cancel()
	conn, err := claim(ctx, db)
	defer remote.Close(conn)
	for _, step := range steps {
		if err == nil {
			err = step(ctx, conn)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot clean up %s; \"sherd import --clean\" tries again: %w", side, remote.Explained(err))
	}
	return nil
}

// Clean removes whatever imports have left on the source, and so lets it take writes again.
// From the target it removes only an import that did not reach its cut-over.
func Clean(ctx context.Context, o Options) error {
	r := &reporter{out: o.Out}
	r.say("This lets %s take writes again, and undoes any other change that an import has made to it.", o.Source)
	r.say("Writes to it will not reach a copy that has been cut over.")
	if o.Target != nil {
		r.say("If %s holds an unfinished import, its tables are dropped.", o.Target)
	}
	if err := confirm(ctx, o.Ask, "Clean up?"); err != nil {
		return err
	}
	if err := tidy(ctx, "the source", o.Source, unblock, unpublish); err != nil {
		return err
	}
	r.say("The source is clean.")
	if o.Target == nil {
		return nil
	}
	return tidy(ctx, "the target", o.Target, dropUnfinished)
}

// briefly runs a statement that needs an exclusive lock on a table of the source. Queries
// queue behind a waiting lock, so it waits only for moments, and tries until ctx ends.
func briefly(ctx context.Context, conn *pgx.Conn, table, statement string, waiting func()) error {
	for {
		// The weaker lock holds nobody up, and waits long enough to make autovacuum yield.
		err := execf(ctx, conn, `BEGIN; SET LOCAL lock_timeout = '5s'; LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE;
			SET LOCAL lock_timeout = '200ms'; %s; COMMIT`, table, statement)
		if !remote.Failed(err, pgerrcode.LockNotAvailable, pgerrcode.DeadlockDetected) {
			return err
		}
		if err := execf(ctx, conn, "ROLLBACK"); err != nil {
			return err
		}
		if waiting(); !sleep(ctx, time.Second) {
			return fmt.Errorf("a long transaction keeps %s locked", table)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
