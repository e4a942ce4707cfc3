-- Publishing is one INSERT into q_<queue>. It reads no table and waits for no lock.

CREATE FUNCTION pgwake._headers(event text, tags jsonb) RETURNS jsonb LANGUAGE sql STABLE
RETURN CASE
    WHEN event IS NULL AND tags IS NULL THEN NULL
    WHEN tags IS NULL THEN jsonb_build_object('event', event)
    WHEN event IS NULL THEN jsonb_build_object('tags', tags)
    ELSE jsonb_build_object('event', event, 'tags', tags)
END;
COMMENT ON FUNCTION pgwake._headers IS 'The headers column for these arguments.';

CREATE FUNCTION pgwake._insert_many(stream text, messages jsonb[], headers jsonb) RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE
    queue text := pgwake._queue_of(stream);
BEGIN
    PERFORM pgwake._check_stream(queue, stream), pgwake._check_queue(queue);
    RETURN QUERY EXECUTE format(
        'INSERT INTO pgwake.%I (stream, message, headers)
         SELECT $1, message, $3 FROM unnest($2) WITH ORDINALITY AS given (message, n) ORDER BY n
         RETURNING msg_id', 'q_' || queue)
    USING stream, messages, headers;
END $$;
COMMENT ON FUNCTION pgwake._insert_many IS 'Inserts events of one stream, in order, with one statement.';

-- A dynamic INSERT is planned anew on every call, and a static one once a session. So
-- pgwake._insert is generated: a binary search over the queues, with a static INSERT for each.

CREATE FUNCTION pgwake._insert_branches(sorted text[]) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    half int := cardinality(sorted) / 2;
BEGIN
    IF half = 0 THEN
        RETURN format(
            E'IF queue = %L THEN INSERT INTO pgwake.%I (stream, message, headers) VALUES ($1, $2, $3) RETURNING msg_id INTO id; END IF;\n',
            sorted[1], 'q_' || sorted[1]);
    END IF;
    RETURN format(E'IF queue COLLATE "C" <= %L THEN\n%sELSE\n%sEND IF;\n',
        sorted[half], pgwake._insert_branches(sorted[:half]), pgwake._insert_branches(sorted[half + 1:]));
END $$;
COMMENT ON FUNCTION pgwake._insert_branches IS 'The body of pgwake._insert for these queues.';

CREATE FUNCTION pgwake._generate_insert() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION pgwake._insert(text, jsonb, jsonb) RETURNS bigint LANGUAGE plpgsql AS %L',
        E'DECLARE queue text := pgwake._queue_of($1); id bigint;\nBEGIN\n'
        || pgwake._insert_branches(ARRAY(SELECT queue FROM pgwake.meta ORDER BY queue COLLATE "C"))
        || E'IF id IS NULL THEN id := (SELECT pgwake._insert_many($1, ARRAY[$2], $3)); END IF;\nRETURN id;\nEND');
    COMMENT ON FUNCTION pgwake._insert IS 'Inserts one event. Generated whenever a queue is created or dropped.';
END $$;
COMMENT ON FUNCTION pgwake._generate_insert IS 'Writes pgwake._insert for the queues that exist now.';

CREATE FUNCTION pgwake.publish(stream text, data jsonb, event text DEFAULT NULL, tags jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN pgwake._insert(stream, data, pgwake._headers(event, tags));
END $$;
COMMENT ON FUNCTION pgwake.publish IS 'Publishes JSON to a stream when this transaction commits. Returns the msg_id.';

CREATE FUNCTION pgwake.publish_text(stream text, data text, event text DEFAULT NULL, tags jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN pgwake._insert(stream, to_jsonb(data), coalesce(pgwake._headers(event, tags), '{}') || '{"text": true}');
END $$;
COMMENT ON FUNCTION pgwake.publish_text IS 'Publishes text, sent as it is and not as JSON, when this transaction commits. Returns the msg_id.';

CREATE FUNCTION pgwake.publish_batch(stream text, data jsonb[], event text DEFAULT NULL, tags jsonb DEFAULT NULL)
RETURNS SETOF bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT pgwake._insert_many(stream, data, pgwake._headers(event, tags));
END $$;
COMMENT ON FUNCTION pgwake.publish_batch IS 'Publishes each element as an event, in order, when this transaction commits. Returns the msg_ids.';
