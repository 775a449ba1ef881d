-- Large intermediate results. The coordinator opens the portal sherd_chunk on one
-- row of arrays. A cursor over a FETCH keeps its result in a store of its own, which
-- with little work_mem is a temporary file.
CREATE FUNCTION sherd.park(name refcursor) RETURNS void
LANGUAGE plpgsql SET work_mem = '64kB' AS $$
DECLARE
    source refcursor := 'sherd_chunk';
BEGIN
    OPEN name SCROLL FOR EXECUTE 'FETCH ALL FROM sherd_chunk';
    MOVE name;
    CLOSE source;
END $$;

CREATE FUNCTION sherd.chunk(name text) RETURNS record
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED AS $$
DECLARE
    parked refcursor := name;
    chunk record;
BEGIN
    FETCH FIRST FROM parked INTO chunk;
    RETURN chunk;
END $$;

CREATE FUNCTION sherd.chunk_rows() RETURNS SETOF boolean
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED ROWS 50000 AS 'BEGIN END';
