-- A worker has no map. A coordinator that asks it to describe something, in place of
-- the home node, first sets sherd.placed to the part of the map that this takes.
CREATE VIEW sherd.tables AS
SELECT key::oid::regclass AS relation, (value ->> 'Group')::int AS group_id,
       (SELECT attnum FROM pg_attribute WHERE attrelid = key::oid AND attname = value ->> 'Key') AS key_attnum
FROM json_each(nullif(current_setting('sherd.placed', true), '')::json);

CREATE VIEW sherd.eras AS SELECT NULL::regclass AS relation, NULL::bigint AS era WHERE false;

GRANT SELECT ON sherd.tables, sherd.eras TO PUBLIC;
