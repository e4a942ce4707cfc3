-- Cursors, and reading the log after one.
--
-- A cursor is "queue.epoch.position.mark" for each queue it covers, joined by "~". The mark is
-- the position's archived_at in hexadecimal microseconds. A restore keeps the epoch but can
-- give a position to another event; the mark then differs, and the cursor is refused.

CREATE FUNCTION pgwake._cursor(queue text, epoch text, "position" bigint, mark timestamptz) RETURNS text LANGUAGE sql STABLE
RETURN concat_ws('.', queue, epoch, "position", to_hex(pgwake._micros(mark)));
COMMENT ON FUNCTION pgwake._cursor IS 'The cursor for one position of one queue.';

CREATE TYPE pgwake._extent AS (
    epoch text, trimmed bigint, trimmed_mark timestamptz, head bigint, head_mark timestamptz
);

-- The head is not stored: a row updated by every drain grows slow to read while an old
-- snapshot keeps its dead versions.
CREATE FUNCTION pgwake._extent_of(queue text) RETURNS pgwake._extent LANGUAGE plpgsql STABLE AS $$
DECLARE
    log pgwake._extent;
BEGIN
    SELECT m.epoch, m.trimmed_position, m.trimmed_mark INTO log.epoch, log.trimmed, log.trimmed_mark
    FROM pgwake.meta AS m WHERE m.queue = _extent_of.queue;
    IF NOT FOUND THEN
        PERFORM pgwake._check_queue(queue);
        RAISE undefined_object USING
            MESSAGE = format('queue "%s" is newer than this transaction''s snapshot', queue),
            HINT = 'Try again in a new transaction.';
    END IF;
    EXECUTE format('SELECT position, archived_at FROM pgwake.%I ORDER BY position DESC LIMIT 1', 'a_' || queue)
    INTO log.head, log.head_mark;
    IF log.head IS NULL THEN
        log.head := log.trimmed;
        log.head_mark := log.trimmed_mark;
    END IF;
    RETURN log;
END $$;
COMMENT ON FUNCTION pgwake._extent_of IS 'Both ends of a queue''s log, from one snapshot.';

CREATE FUNCTION pgwake.current_cursor(VARIADIC patterns text[]) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF coalesce(cardinality(patterns), 0) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'current_cursor got no pattern', HINT = 'Pass the patterns that the page subscribes to.';
    END IF;
    RETURN (
        SELECT string_agg(pgwake._cursor(queue, log.epoch, log.head, log.head_mark), '~' ORDER BY queue COLLATE "C")
        FROM (SELECT DISTINCT pgwake._queue_of(p) AS queue FROM unnest(patterns) AS p WHERE pgwake._check_pattern(p)) AS named,
            pgwake._extent_of(queue) AS log
    );
END $$;
COMMENT ON FUNCTION pgwake.current_cursor IS 'A cursor at the head of the patterns'' queues. Read it before the data that a page shows, and subscribe with it as "since".';

CREATE FUNCTION pgwake._first_from(queue text, lowest bigint, OUT "position" bigint, OUT mark timestamptz) LANGUAGE plpgsql STABLE AS $$
BEGIN
    EXECUTE format('SELECT position, archived_at FROM pgwake.%I WHERE position >= $1 ORDER BY position LIMIT 1', 'a_' || queue)
    INTO "position", mark USING lowest;
END $$;
COMMENT ON FUNCTION pgwake._first_from IS 'The first position in the log that is at least this one.';

CREATE FUNCTION pgwake._cursor_problem(queue text, log pgwake._extent, epoch text, after bigint, mark bigint)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    kept bigint := after;
    kept_mark timestamptz := CASE after WHEN log.head THEN log.head_mark WHEN log.trimmed THEN log.trimmed_mark END;
BEGIN
    IF epoch <> log.epoch THEN
        RETURN 'epoch';
    ELSIF after > log.head THEN
        RETURN 'ahead';
    ELSIF kept_mark IS NULL THEN
        SELECT * INTO kept, kept_mark FROM pgwake._first_from(queue, after);
    END IF;
    RETURN CASE
        WHEN kept IS DISTINCT FROM after THEN 'trimmed'
        WHEN pgwake._micros(kept_mark) <> mark THEN 'epoch'
    END;
END $$;
COMMENT ON FUNCTION pgwake._cursor_problem IS 'Why a cursor cannot resume (epoch, ahead or trimmed), or NULL if it can.';

CREATE FUNCTION pgwake._cursor_as_of(queue text, log pgwake._extent, mark bigint) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    low bigint := log.trimmed;
    low_mark timestamptz := log.trimmed_mark;
    high bigint := log.head;
    probe record;
BEGIN
    WHILE low < high LOOP
        probe := pgwake._first_from(queue, (low + high + 1) / 2);
        IF pgwake._micros(probe.mark) <= mark THEN
            low := probe.position;
            low_mark := probe.mark;
        ELSE
            high := (low + high + 1) / 2 - 1;
        END IF;
    END LOOP;
    RETURN pgwake._cursor(queue, log.epoch, low, low_mark);
END $$;
COMMENT ON FUNCTION pgwake._cursor_as_of IS 'The cursor before the first kept event that was sequenced after a mark.';

-- One page of the log. Being STABLE, it takes the events and both ends from one snapshot.
-- It returns the events after the cursor (at_epoch, after, at_mark) and up to "until", and then
-- a row without a stream, whose data says how the read went:
--   problem  why the cursor cannot resume, if it cannot
--   reached  the cursor up to which the log was examined; with a problem, where unseen events begin
--   oldest, head  the cursors at both ends of the log
-- With no cursor it returns that row alone. With neither streams nor prefixes, all streams match.
CREATE FUNCTION pgwake._read(
    queue text, at_epoch text, after bigint, at_mark bigint, until bigint,
    streams text[], prefixes text[], max_events int, max_bytes int
) RETURNS TABLE ("position" bigint, mark bigint, stream text, event text, tags text, is_text boolean, published_ms bigint, data text)
LANGUAGE plpgsql STABLE SET lock_timeout = '1s' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    log pgwake._extent := pgwake._extent_of(queue);
    head text := pgwake._cursor(queue, log.epoch, log.head, log.head_mark);
    by_index boolean := cardinality(streams) > 0 AND cardinality(prefixes) = 0;
    -- A prefix is matched by scanning, so each page examines only so many positions.
    stop bigint := least(log.head, until, CASE WHEN cardinality(prefixes) > 0 THEN after + 20 * max_events::bigint END);
    stop_mark timestamptz := log.head_mark;
    problem text;
    reached text;
    message jsonb;
    archived_at timestamptz;
BEGIN
    IF after IS NULL THEN
        reached := head;
    ELSE
        problem := pgwake._cursor_problem(queue, log, at_epoch, after, at_mark);
    END IF;

    IF problem IS NOT NULL THEN
        -- Only a log that was rewound still holds events that the cursor has seen.
        reached := pgwake._cursor_as_of(queue, log, CASE WHEN at_epoch = log.epoch AND problem <> 'trimmed' THEN at_mark ELSE 0 END);
    ELSIF after >= stop THEN
        reached := concat_ws('.', queue, at_epoch, after, to_hex(at_mark));
    ELSIF after < stop THEN
        IF stop < log.head THEN
            SELECT * INTO stop, stop_mark FROM pgwake._first_from(queue, stop);
        END IF;
        FOR "position", archived_at, mark, stream, event, tags, is_text, published_ms, message IN EXECUTE format(
            $q$SELECT position, archived_at, pgwake._micros(archived_at), stream, headers ->> 'event', headers ->> 'tags',
                   headers -> 'text' = 'true', pgwake._micros(enqueued_at) / 1000, message
               FROM (SELECT * FROM $q$ || CASE
                WHEN by_index THEN
                    'unnest($3) AS wanted, LATERAL (
                         SELECT * FROM pgwake.%1$I
                         WHERE (stream, position) > (wanted, $1) AND (stream, position) <= (wanted, $2)
                         ORDER BY stream, position LIMIT $5) AS matched'
                WHEN cardinality(prefixes) > 0 THEN
                    'pgwake.%1$I WHERE position > $1 AND position <= $2 AND (stream = ANY ($3) OR stream ^@ ANY ($4))'
                ELSE
                    'pgwake.%1$I WHERE position > $1 AND position <= $2'
            END || ' ORDER BY position LIMIT $5) AS page ORDER BY position', 'a_' || queue)
        USING after, stop, streams, prefixes, max_events
        LOOP
            data := message::text;
            RETURN NEXT;
            max_events := max_events - 1;
            max_bytes := max_bytes - octet_length(data);
            IF max_events = 0 OR max_bytes <= 0 THEN
                stop := "position";
                stop_mark := archived_at;
                EXIT;
            END IF;
        END LOOP;
        reached := pgwake._cursor(queue, log.epoch, stop, stop_mark);
    END IF;

    stream := NULL;
    data := json_build_object('problem', problem, 'reached', reached, 'head', head,
        'oldest', pgwake._cursor(queue, log.epoch, log.trimmed, log.trimmed_mark));
    RETURN NEXT;
END $$;
COMMENT ON FUNCTION pgwake._read IS 'One page of a queue''s log, for servers and readers.';
