-- A row says that the distributed transaction with this id is committed. It is
-- written in that transaction, on the one node that does not prepare. A client's
-- role cannot learn an id before that row is committed, so it can decide nothing.
CREATE TABLE sherd.decisions (id uuid PRIMARY KEY);
GRANT INSERT ON sherd.decisions TO PUBLIC;
