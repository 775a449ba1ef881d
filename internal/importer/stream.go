package importer

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/remote"
)

// closeLag is how long a round of catching up may take for the target to count as level.
const closeLag = time.Second

// stream is a replication connection to the source, with a temporary slot.
type stream struct {
	conn      *pgx.Conn
	slot      string
	tables    map[uint32]*table
	relations map[uint32]*relation

	// Every transaction whose commit record starts before reached has been received, and no part of any other
	// except while inside is set.
	reached pglogrepl.LSN
	inside  bool
	changes int64
}

func connectStream(ctx context.Context, db *remote.Database, tables []*table) (*stream, error) {
	// The stream rests while tables are compared, for as long as that takes.
	conn, err := db.With(map[string]string{"replication": "database", "wal_sender_timeout": "0"}).Connect(ctx)
	if err != nil {
		return nil, err
	}
	s := &stream{conn: conn, slot: ownName + "_" + strings.ToLower(rand.Text()[:8]), tables: map[uint32]*table{}, relations: map[uint32]*relation{}}
	for _, t := range tables {
		s.tables[t.OID] = t
	}
	return s, nil
}

func (s *stream) close() { remote.Close(s.conn) }

// createSlot returns a snapshot that has exactly the transactions before s.reached. It lasts until start or close.
func (s *stream) createSlot(ctx context.Context, r *reporter) (snapshot string, err error) {
	slow := time.AfterFunc(progressEvery, func() { r.say("  waiting for the source's open and prepared transactions to end") })
	defer slow.Stop()
	slot, err := pglogrepl.CreateReplicationSlot(ctx, s.conn.PgConn(), s.slot, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"})
	if err != nil {
		return "", fmt.Errorf("create a replication slot on the source: %w", err)
	}
	s.reached, err = pglogrepl.ParseLSN(slot.ConsistentPoint)
	return slot.SnapshotName, err
}

func (s *stream) start(ctx context.Context) error {
	return pglogrepl.StartReplication(ctx, s.conn.PgConn(), s.slot, s.reached,
		pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names '" + ownName + "'"}})
}

// status describes a stream that has all that was committed at a moment.
func (s *stream) status(moment time.Time) string {
	return fmt.Sprintf("applied %s changes; lag %s", humanize.Comma(s.changes), since(moment))
}

// catchUp applies changes until the target is no more than a moment behind.
func (im *importer) catchUp(ctx context.Context) error {
	for {
		start := time.Now()
		if err := im.applyCommitted(ctx); err != nil {
			return err
		}
		im.progress("%s", im.stream.status(start))
		if time.Since(start) < closeLag {
			return nil
		}
	}
}

// applyCommitted applies every transaction that has committed by now. Its message is a
// position after all of them, which the source flushes and so will stream up to.
func (im *importer) applyCommitted(ctx context.Context) error {
	var until pglogrepl.LSN
	const mark = `SELECT pg_logical_emit_message(true, $1::text, set_config('synchronous_commit', 'local', true))::text`
	if err := im.source.QueryRow(ctx, mark, ownName).Scan(&until); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	return im.applyUntil(ctx, until)
}

// applyUntil applies the transactions that committed before a position, and no others.
// Nobody uses the target yet, so a batch need not end where a transaction does.
func (im *importer) applyUntil(ctx context.Context, until pglogrepl.LSN) error {
	s := im.stream
	for {
		var b batch
		for s.reached < until && b.bytes < batchBytes {
			if err := s.receive(ctx, &b); err != nil {
				return fmt.Errorf("the source's change stream: %w", err)
			}
		}
		if err := b.apply(ctx, im.workers); err != nil {
			return err
		}
		// This lets the source recycle its WAL.
		if err := pglogrepl.SendStandbyStatusUpdate(ctx, s.conn.PgConn(), pglogrepl.StandbyStatusUpdate{WALWritePosition: s.reached}); err != nil {
			return fmt.Errorf("the source's change stream: %w", err)
		}
		if s.reached >= until {
			return nil
		}
		im.progress("applied %s changes; lag at least %s of WAL", humanize.Comma(s.changes), humanize.Bytes(uint64(until-s.reached)))
	}
}

// receive waits for one message. The source sends its position whenever it runs out of WAL.
func (s *stream) receive(ctx context.Context, b *batch) error {
	message, err := s.conn.PgConn().ReceiveMessage(ctx)
	switch m := message.(type) {
	case *pgproto3.ErrorResponse:
		return pgconn.ErrorResponseToPgError(m)
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		return fmt.Errorf("the source has ended it")
	case *pgproto3.CopyData:
		if m.Data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
			keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(m.Data[1:])
			if !s.inside {
				s.reached = max(s.reached, keepalive.ServerWALEnd)
			}
			return err
		}
		data, err := pglogrepl.ParseXLogData(m.Data[1:])
		if err != nil {
			return err
		}
		change, err := pglogrepl.Parse(data.WALData)
		if err != nil {
			return err
		}
		return s.handle(change, b)
	}
	return err
}

func (s *stream) handle(message pglogrepl.Message, b *batch) (err error) {
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		s.reached, s.inside = m.FinalLSN, true
	case *pglogrepl.CommitMessage:
		s.reached, s.inside = m.TransactionEndLSN, false
	case *pglogrepl.RelationMessage:
		s.relations[m.RelationID], err = newRelation(s.tables[m.RelationID], m)
	case *pglogrepl.InsertMessage:
		return s.change(b, m.RelationID, nil, m.Tuple, false)
	case *pglogrepl.UpdateMessage:
		return s.change(b, m.RelationID, m.OldTuple, m.NewTuple, true)
	case *pglogrepl.DeleteMessage:
		return s.change(b, m.RelationID, m.OldTuple, nil, true)
	case *pglogrepl.TruncateMessage:
		for _, id := range m.RelationIDs {
			if t := s.tables[id]; t.current {
				s.changes++
				b.truncate(t)
			}
		}
	}
	return err
}

// change adds a row's change to the batch. An update that keeps the key has no old tuple.
func (s *stream) change(b *batch, id uint32, before, after *pglogrepl.TupleData, existed bool) error {
	r := s.relations[id]
	if !r.current {
		return nil
	}
	s.changes++
	old, row := r.decode(before, nil), (*row)(nil)
	if after != nil {
		row = r.decode(after, old)
	}
	if existed && old == nil {
		old = row
	}
	return b.add(r.table, old, row)
}

// relation is a table, and where its columns are in the stream's tuples.
type relation struct {
	*table
	places []int
}

func newRelation(t *table, m *pglogrepl.RelationMessage) (*relation, error) {
	if t == nil {
		return nil, schemaChanged(m.RelationName)
	}
	r := &relation{table: t}
	for _, c := range t.Columns {
		place := slices.IndexFunc(m.Columns, func(sent *pglogrepl.RelationMessageColumn) bool { return sent.Name == c.Name })
		identifies := t.Key == nil || slices.ContainsFunc(t.Key, func(k keyPart) bool { return k.Name == c.Name })
		if place < 0 || identifies && m.Columns[place].Flags&1 == 0 || t.Key == nil && m.ReplicaIdentity != 'f' {
			return nil, schemaChanged(t.Name)
		}
		r.places = append(r.places, place)
	}
	return r, nil
}

// decode returns a tuple's row. A large value that an update has left alone is not sent,
// unless as part of the old row's identity.
func (r *relation) decode(tuple *pglogrepl.TupleData, old *row) *row {
	if tuple == nil {
		return nil
	}
	out := &row{values: make([][]byte, len(r.places))}
	for i, place := range r.places {
		switch c := tuple.Columns[place]; {
		case c.DataType != pglogrepl.TupleDataTypeToast:
			out.values[i] = c.Data
		case old != nil && old.values[i] != nil:
			out.values[i] = old.values[i]
		default:
			out.kept = append(out.kept, i)
		}
	}
	return out
}
