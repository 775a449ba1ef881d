// Package conformance holds the tests that compare a whole cluster with plain
// PostgreSQL, through PostgreSQL's own client programs.
//
// Every testdata/*.sql file is a list of cases. Each runs through psql on both,
// and the outputs must be equal: column names, rows, command tags and SQLSTATEs.
//
//	CREATE TABLE notes (tenant int, id int, PRIMARY KEY (tenant, id));
//	SELECT create_distributed_table('notes', 'tenant'); -- cluster
//
//	-- case: notes per tenant [unordered]
//	SELECT tenant, count(*) FROM notes GROUP BY 1;
//
// What comes before the first case is the setup. A file has the schema c_<name> to
// itself, and each case a new connection. A case leaves the setup's data as it found
// it, or works on tables of its own. A line that ends in "-- cluster" runs on the
// cluster only; its rows are ignored, its errors are not. Flags follow the name:
//
//	[unordered]   compare sorted lines
//	[error]       PostgreSQL itself raises an error in this case
//	[may-refuse]  SQLSTATE 0A000 is accepted in place of the answer
//	[all-tiers]   run only with every tier on
//
// Cases that only read run again with planner tiers switched off.
package conformance
