-- The row of a query, which is how the coordinator passes a record whose fields no call has named.
CREATE FUNCTION sherd.as_record(query text) RETURNS record
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    result record;
BEGIN
    EXECUTE query INTO result;
    RETURN result;
END $$;
