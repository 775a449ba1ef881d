package ddl

import (
	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/sql"
)

// detachAtOnce runs DETACH PARTITION CONCURRENTLY as a plain DETACH, since the partition must
// leave its table on every node at once. The partition keeps its bound as a constraint, as in
// PostgreSQL. That is not validated, so that the lock is brief.
func (s *statement) detachAtOnce() error {
	s.alone = false
	s.client.Txn.Begin()
	return s.client.Txn.Yielding(s.detach)
}

func (s *statement) detach() error {
	tree := sql.Clone(s.Tree)
	detach := commands(tree)[0].Def.GetPartitionCmd()
	detach.Concurrent = false
	partition := s.mention(detach.Name)
	found, err := s.ask(`SELECT partdefid <> 0, CASE WHEN partstrat <> 'h' THEN sherd.partition_bound($2) END
		FROM pg_catalog.pg_partitioned_table WHERE partrelid = $1`, s.subjects[0].oidText(), partition.oidText())
	if err != nil {
		return err
	}
	if found.Value() == "t" {
		return pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "cannot detach partitions concurrently when a default partition exists")
	}
	text, err := sql.Deparse(tree)
	if err == nil {
		err = s.everywhere(text)
	}
	if err != nil || len(found.Rows) == 0 || found.Rows[0][1] == nil {
		return err
	}
	if err := s.onNodes(s.view.Map.Nodes, "ALTER TABLE "+partition.SQL()+" ADD CHECK ("+string(found.Rows[0][1])+") NOT VALID"); err != nil {
		return err
	}
	if err := placement.Reconcile(s.client); err != nil {
		return err
	}
	return s.publish()
}
