// Package status asks a coordinator how its cluster is, for the console and for "sherd status" and "sherd check".
// It is a client like any other, and sees what its role may.
package status

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Queries has the query for each part of the picture.
var Queries = map[string]string{
	"nodes":    `SELECT *, extract(epoch FROM archive_lag) AS archive_lag_seconds FROM pg_catalog.sherd_nodes`,
	"sessions": `SELECT coalesce(state, 'hidden') AS state, count(*) FROM pg_catalog.citus_dist_stat_activity GROUP BY 1 ORDER BY 1`,
	"shards": `SELECT nodename || ':' || nodeport AS address, table_name, shardid, shard_size, colocation_id, sum(shard_size) OVER (PARTITION BY nodename, nodeport) AS node_size
		FROM pg_catalog.citus_shards ORDER BY shard_size DESC NULLS LAST, shardid LIMIT 1000`,
	"tenants": `SELECT tenant_attribute AS tenant, nodeid, colocation_id, query_count_in_this_period + query_count_in_last_period AS statements,
			read_count_in_this_period + read_count_in_last_period AS reads, cpu_usage_in_this_period + cpu_usage_in_last_period AS seconds
		FROM pg_catalog.citus_stat_tenants ORDER BY 4 DESC, 1 LIMIT 6`,
	"statements": `SELECT query, tier, calls, mean_exec_time, total_exec_time, hint FROM pg_catalog.citus_stat_statements
		WHERE tier IN ('scatter', 'staged', 'gather') AND dbid = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()) ORDER BY total_exec_time DESC LIMIT 6`,
	"lock_waits": `SELECT waiting_gpid, blocking_gpid, blocked_statement, current_statement_in_blocking_process AS blocking_statement, blocking_state, waiting_nodeid AS nodeid,
			extract(epoch FROM clock_timestamp() - waiting_since) AS seconds FROM pg_catalog.citus_lock_waits ORDER BY waiting_since LIMIT 20`,
	"jobs": `SELECT j.job_id, j.state, j.description, j.finished_at, (details -> 'progress')::float8 AS progress, details -> 'bytes_moved' AS bytes_moved,
			details -> 'seconds_left' AS seconds_left, details ->> 'message' AS message
		FROM (SELECT * FROM pg_catalog.pg_dist_background_job ORDER BY job_id DESC LIMIT 3) j, pg_catalog.citus_job_status(j.job_id) ORDER BY 1 DESC`,
}

// Querier is a connection or a pool.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Read returns the rows of one of Queries, as a JSON array.
func Read(ctx context.Context, from Querier, part string) (rows json.RawMessage, err error) {
	err = from.QueryRow(ctx, fmt.Sprintf("SELECT coalesce(json_agg(r), '[]') FROM (%s) r", Queries[part])).Scan(&rows)
	return rows, err
}
