-- When a coordinator first found this run of the server. Leases are locks, which a restart
-- forgets, so a change waits until those of the last run are over. A crash empties the table.
CREATE UNLOGGED TABLE sherd.starts (
    started timestamptz PRIMARY KEY,
    found timestamptz NOT NULL
);
INSERT INTO sherd.starts VALUES (pg_postmaster_start_time(), 'epoch');
