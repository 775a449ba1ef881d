-- The prepared transactions that are known to be committed, and whose node could not
-- be told. No coordinator lets a session use that node before it has told it.
CREATE TABLE sherd.debts (gid text PRIMARY KEY);
