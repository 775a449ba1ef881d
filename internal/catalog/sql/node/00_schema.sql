-- What every node holds, the home node included.

CREATE SCHEMA sherd;
GRANT USAGE ON SCHEMA sherd TO PUBLIC;

-- One row: the format of this schema, and whose node this is.
CREATE TABLE sherd.identity (
    format int NOT NULL,
    cluster uuid NOT NULL,
    node_id int NOT NULL
);
