// Package clients tests Sherd through the drivers and frameworks that applications use.
// Run it with "make test-clients".
//
// Each folder of apps holds a small multi-tenant shop, which connects by libpq's
// environment variables and takes one argument:
//
//	run    migrates an empty database, works with it, and prints what it sees
//	speed  reads lines of "WORKLOAD COUNT", repeats the workload on the table accounts, and prints "done"
//
// The same program runs on a cluster and on plain PostgreSQL, where the functions that
// distribute tables do nothing. The programs that use a bare driver share the migrations in apps/sql.
package clients
