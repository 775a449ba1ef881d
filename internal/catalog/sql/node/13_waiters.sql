-- Each coordinator lists its transactions that are waiting for a
-- lock, with their back ends. That lets the others join the nodes' wait graphs.
CREATE UNLOGGED TABLE sherd.waiters (
    coordinator text PRIMARY KEY,
    seen timestamptz NOT NULL,
    waiters json NOT NULL
);
