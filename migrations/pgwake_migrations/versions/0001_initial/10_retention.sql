-- Retention, and removing history. Whoever removes events holds the queue's "trim" lock, which
-- no publisher takes, and goes through pgwake._remove, which records what subscribers have lost.

CREATE FUNCTION pgwake._check_retention(retention interval) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF retention IS NULL OR retention <= interval '0' OR retention > interval '100 years' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the retention is not a positive interval of up to 100 years', HINT = 'Pass one such as ''24 hours''.';
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION pgwake._check_retention IS 'Refuses an age that events cannot be kept for.';

CREATE FUNCTION pgwake.set_queue_retention(name text, retention interval) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgwake._check_queue(name), pgwake._check_retention(retention);
    PERFORM pg_advisory_xact_lock(pgwake._lock_key('trim', name));
    UPDATE pgwake.meta SET retention = set_queue_retention.retention WHERE queue = name;
END $$;
COMMENT ON FUNCTION pgwake.set_queue_retention IS 'Changes how long a queue keeps its events.';

CREATE FUNCTION pgwake.set_retention(
    pattern text, max_age interval DEFAULT NULL, max_events int DEFAULT NULL, keep_last boolean DEFAULT false
) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    queue text := CASE WHEN pgwake._check_pattern(pattern) THEN pgwake._queue_of(pattern) END;
    longest interval := (SELECT m.retention FROM pgwake.meta AS m WHERE m.queue = queue);
    kept_last boolean;
BEGIN
    PERFORM pgwake._check_queue(queue), max_age IS NULL OR pgwake._check_retention(max_age);
    IF max_age > longest THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('max_age is longer than the retention of queue "%s", %s, and a rule can only shorten that', queue, longest),
            HINT = format('First: SELECT pgwake.set_queue_retention(%L, %L);', queue, max_age);
    ELSIF max_events < 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'max_events is less than 1', HINT = 'To keep nothing, publish with transient => true.';
    END IF;
    PERFORM pg_advisory_xact_lock(pgwake._lock_key('trim', queue));
    DELETE FROM pgwake.retention_rules AS r WHERE r.queue = queue AND r.pattern = pattern RETURNING r.keep_last INTO kept_last;
    IF kept_last AND keep_last IS NOT TRUE THEN
        -- The events that it spared have to be looked at again.
        UPDATE pgwake.meta AS m SET aged_through = 0 WHERE m.queue = queue;
        UPDATE pgwake.retention_rules AS r SET aged_through = 0 WHERE r.queue = queue;
    END IF;
    IF max_age IS NOT NULL OR max_events IS NOT NULL OR keep_last THEN
        INSERT INTO pgwake.retention_rules VALUES (queue, pattern, max_age, max_events, keep_last IS TRUE);
    END IF;
END $$;
COMMENT ON FUNCTION pgwake.set_retention IS 'Sets how long, and how many, events each matching stream keeps. With no limit and no keep_last, it removes the rule.';

-- What the queue's own retention removes resyncs every cursor before it. Any other loss resyncs
-- only the subscribers of its stream. A transient event is never a loss.
CREATE FUNCTION pgwake._remove(queue text, positions bigint[], by_queue boolean, OUT removed bigint) LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    gone record;
BEGIN
    removed := 0;
    IF coalesce(cardinality(positions), 0) = 0 THEN
        RETURN;
    END IF;
    EXECUTE format(
        'WITH gone AS (
             DELETE FROM pgwake.%I WHERE position = ANY ($1)
             RETURNING position, archived_at, stream, NOT pgwake._is_transient(headers) AS lost),
         recorded AS (
             INSERT INTO pgwake.stream_losses AS l
             SELECT $2, stream, max(position), max(archived_at), (SELECT revision + 1 FROM pgwake.meta WHERE queue = $2)
             FROM gone WHERE lost AND NOT $3 GROUP BY stream
             ON CONFLICT (queue, stream) DO UPDATE SET revision = excluded.revision,
                 position = greatest(l.position, excluded.position), mark = greatest(l.mark, excluded.mark))
         SELECT count(*) AS events, bool_or(lost) AS lost, max(position) AS position, max(archived_at) AS mark,
             max(position) FILTER (WHERE lost AND $3) AS lost_position, max(archived_at) FILTER (WHERE lost AND $3) AS lost_mark
         FROM gone', 'a_' || queue)
    INTO gone USING positions, queue, by_queue;
    removed := gone.events;

    UPDATE pgwake.meta AS m SET
        revision = m.revision + (gone.lost IS TRUE)::int,
        removed_position = greatest(m.removed_position, gone.position), removed_mark = greatest(m.removed_mark, gone.mark),
        lost_position = greatest(m.lost_position, gone.lost_position), lost_mark = greatest(m.lost_mark, gone.lost_mark),
        lost_revision = CASE WHEN gone.lost_position IS NULL THEN m.lost_revision ELSE m.revision + 1 END
    WHERE m.queue = queue;
    IF gone.lost THEN
        PERFORM pg_notify('pgwake.a_' || queue, '');
    END IF;
END $$;
COMMENT ON FUNCTION pgwake._remove IS 'Deletes these positions from the log, and records the loss.';

CREATE FUNCTION pgwake.remove_history(pattern text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    queue text := CASE WHEN pgwake._check_pattern(pattern) THEN pgwake._queue_of(pattern) END;
    positions bigint[];
BEGIN
    PERFORM pgwake._check_read_committed('remove_history'), pgwake._require('serve', queue);
    PERFORM pg_advisory_xact_lock(pgwake._lock_key('trim', queue)), pg_advisory_xact_lock(pgwake._lock_key('sequence', queue));
    -- Waiting events enter the log and leave it in this one transaction, so nobody sees them.
    PERFORM pgwake._sequence(queue, NULL);
    EXECUTE format('SELECT array_agg(position) FROM pgwake.%I WHERE stream BETWEEN $1 AND $2', 'a_' || queue) INTO positions
    USING rtrim(pattern, '*'), replace(pattern, '*', repeat(chr(1114111), 64));
    RETURN pgwake._remove(queue, positions, false);
END $$;
COMMENT ON FUNCTION pgwake.remove_history IS 'Removes every committed event of the matching streams, and returns how many. The queue delivers nothing until this transaction ends.';

-- archived_at never falls as position rises, so what is old enough comes first.
CREATE FUNCTION pgwake._next_batch(queue text, after bigint, sequenced_by timestamptz, pattern text,
    OUT through bigint, OUT positions bigint[], OUT streams text[], OUT is_full boolean) LANGUAGE plpgsql STABLE AS $$
BEGIN
    is_full := false;
    IF (pgwake._first_from(queue, after + 1)).mark <= sequenced_by THEN
        EXECUTE format(
            'SELECT max(position), array_agg(position), array_agg(DISTINCT stream) FILTER (WHERE pgwake._matches($3, stream)), count(*) = 1000
             FROM (SELECT position, archived_at, stream FROM pgwake.%I WHERE position > $1 ORDER BY position LIMIT 1000) AS batch
             WHERE archived_at <= $2', 'a_' || queue)
        INTO through, positions, streams, is_full USING after, sequenced_by, pattern;
    END IF;
END $$;
COMMENT ON FUNCTION pgwake._next_batch IS 'Up to 1,000 positions after this one that are old enough, and the matching streams among them.';

-- With no "through", each stream is taken as far as any age limit has been applied to it: that
-- finds the events which keep_last spared, and which are no longer the last.
CREATE FUNCTION pgwake._surplus(queue text, streams text[], through bigint, spare int, OUT positions bigint[]) LANGUAGE plpgsql STABLE AS $$
BEGIN
    positions := '{}';
    IF streams IS NOT NULL THEN
        EXECUTE format(
            'SELECT ARRAY(SELECT surplus.position FROM unnest($2) AS wanted,
                 LATERAL (
                     SELECT greatest($4, bool_or(keep_last)::int) AS spare,
                         coalesce($3, greatest(max(aged_through), (SELECT aged_through FROM pgwake.meta WHERE queue = $1))) AS through
                     FROM pgwake.retention_rules WHERE queue = $1 AND pgwake._matches(pattern, wanted)) AS rule,
                 LATERAL (
                     SELECT CASE WHEN rule.spare = 0 THEN rule.through ELSE least(rule.through, coalesce((
                         SELECT position FROM pgwake.%1$I
                         WHERE stream >= wanted AND stream <= wanted AND NOT pgwake._is_transient(headers)
                         ORDER BY stream DESC, position DESC OFFSET greatest(rule.spare - 1, 0) LIMIT 1), 0) - 1) END OFFSET 0) AS limited (through),
                 LATERAL (
                     SELECT position FROM pgwake.%1$I
                     WHERE (stream, position) > (wanted, 0) AND (stream, position) <= (wanted, limited.through)
                     ORDER BY stream, position LIMIT 2000) AS surplus
                 LIMIT 2000)', 'a_' || queue)
        INTO positions USING queue, streams, through, spare;
    END IF;
END $$;
COMMENT ON FUNCTION pgwake._surplus IS 'Up to 2,000 events of these streams, up to a position, but for each stream''s newest few.';

-- A rule walks the log twice: as events grow too old, and as they arrive and make a stream too long.
CREATE FUNCTION pgwake._apply_rule(rule pgwake.retention_rules, moment timestamptz, OUT removed bigint, OUT more boolean) LANGUAGE plpgsql AS $$
DECLARE
    aged record := pgwake._next_batch(rule.queue, rule.aged_through, moment - rule.max_age, rule.pattern);
    arrived record := pgwake._next_batch(rule.queue, rule.counted_through,
        CASE WHEN rule.max_events IS NOT NULL OR rule.keep_last THEN 'infinity'::timestamptz END, rule.pattern);
    positions bigint[] := pgwake._surplus(rule.queue, aged.streams, aged.through, 0);
BEGIN
    IF rule.max_events IS NOT NULL THEN
        positions := positions || pgwake._surplus(rule.queue, arrived.streams, arrived.through, rule.max_events);
    END IF;
    IF rule.keep_last THEN
        positions := positions || pgwake._surplus(rule.queue, arrived.streams, NULL, 1);
    END IF;
    removed := pgwake._remove(rule.queue, positions, false);
    more := aged.is_full OR arrived.is_full OR cardinality(positions) >= 2000;
    -- If there may be more in these streams, the next step takes the same batches again.
    IF cardinality(positions) < 2000 AND coalesce(aged.through, arrived.through) IS NOT NULL THEN
        UPDATE pgwake.retention_rules AS r
        SET aged_through = coalesce(aged.through, r.aged_through), counted_through = coalesce(arrived.through, r.counted_through)
        WHERE (r.queue, r.pattern) = (rule.queue, rule.pattern);
    END IF;
END $$;
COMMENT ON FUNCTION pgwake._apply_rule IS 'One step of one retention rule.';

CREATE FUNCTION pgwake._apply_queue_retention(queue text, moment timestamptz, OUT removed bigint, OUT more boolean) LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    state pgwake.meta := (SELECT m FROM pgwake.meta AS m WHERE m.queue = queue);
    aged record := pgwake._next_batch(queue, state.aged_through, moment - state.retention, '*');
    positions bigint[] := aged.positions;
    transients bigint[];
BEGIN
    IF EXISTS (SELECT FROM pgwake.retention_rules AS r WHERE r.queue = queue AND r.keep_last) THEN
        positions := pgwake._surplus(queue, aged.streams, aged.through, 0);
    END IF;
    removed := pgwake._remove(queue, positions, true);
    IF cardinality(positions) < 2000 AND aged.through IS NOT NULL THEN
        UPDATE pgwake.meta AS m SET aged_through = aged.through WHERE m.queue = queue;
    END IF;

    -- A transient event has to stay only until every server has read it.
    EXECUTE format(
        $q$SELECT array_agg(position) FROM (
               SELECT position, archived_at FROM pgwake.%I WHERE headers -> 'transient' = 'true' ORDER BY position LIMIT 1000
           ) AS oldest WHERE archived_at <= $1$q$, 'a_' || queue)
    INTO transients USING moment - least(state.retention, '1 minute');
    removed := removed + pgwake._remove(queue, transients, false);
    more := aged.is_full OR removed >= 1000;
END $$;
COMMENT ON FUNCTION pgwake._apply_queue_retention IS 'One step of the queue''s own retention.';

CREATE FUNCTION pgwake._expire_bookkeeping(queue text, moment timestamptz, OUT more boolean) LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    folded record;
    oldest_waiting timestamptz;
    keys bigint;
BEGIN
    -- By now the queue's retention would have taken these events, so the loss becomes the queue's.
    WITH expired AS (
        DELETE FROM pgwake.stream_losses AS l
        WHERE l.queue = queue AND l.mark <= moment - (SELECT m.retention FROM pgwake.meta AS m WHERE m.queue = queue)
            AND l.position = ANY (ARRAY(
                SELECT o.position FROM pgwake.stream_losses AS o WHERE o.queue = queue ORDER BY o.position LIMIT 1000))
        RETURNING *)
    SELECT count(*) AS streams, max(position) AS position, max(mark) AS mark, max(revision) AS revision INTO folded FROM expired;
    UPDATE pgwake.meta AS m SET lost_position = greatest(m.lost_position, folded.position),
        lost_mark = greatest(m.lost_mark, folded.mark), lost_revision = greatest(m.lost_revision, folded.revision)
    WHERE m.queue = queue AND folded.streams > 0;

    -- An event that still waits may repeat a key that has expired since.
    EXECUTE format('SELECT min(enqueued_at) FROM (SELECT enqueued_at FROM pgwake.%I
                    WHERE msg_id >= (SELECT pgwake._scan_start($1)) ORDER BY msg_id LIMIT 100) AS waiting', 'q_' || queue)
    INTO oldest_waiting USING queue;
    DELETE FROM pgwake.idempotency_keys WHERE ctid = ANY (ARRAY(
        SELECT k.ctid FROM pgwake.idempotency_keys AS k
        WHERE k.queue = queue AND k.expires_at < least(moment, oldest_waiting) LIMIT 1000 FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS keys = ROW_COUNT;
    more := folded.streams = 1000 OR keys = 1000;
END $$;
COMMENT ON FUNCTION pgwake._expire_bookkeeping IS 'One step of forgetting old losses and idempotency keys.';

CREATE FUNCTION pgwake._trim(queue text, max_time interval, OUT removed bigint, OUT more boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    moment timestamptz := clock_timestamp();
    rule pgwake.retention_rules;
    step record;
    overlooked boolean;
BEGIN
    PERFORM pgwake._check_read_committed('trim'), pgwake._require('serve', queue);
    PERFORM pg_advisory_xact_lock(pgwake._lock_key('trim', queue));
    removed := 0;
    LOOP
        step := pgwake._apply_queue_retention(queue, moment);
        removed := removed + step.removed;
        more := step.more;
        FOR rule IN SELECT * FROM pgwake.retention_rules AS r WHERE r.queue = queue LOOP
            step := pgwake._apply_rule(rule, moment);
            removed := removed + step.removed;
            more := more OR step.more;
        END LOOP;
        more := pgwake._expire_bookkeeping(queue, moment) OR more;
        EXIT WHEN NOT more OR clock_timestamp() >= moment + max_time;
    END LOOP;

    IF NOT more THEN
        PERFORM pgwake._spark_sweep(queue);
        -- A row lands under the scan floor only if its msg_id was set by hand, or the ids restarted.
        EXECUTE format('SELECT EXISTS (SELECT FROM pgwake.%I WHERE msg_id < (SELECT pgwake._scan_start($1)))', 'q_' || queue)
        INTO overlooked USING queue;
        IF overlooked THEN
            DELETE FROM pgwake.scan_floor AS f WHERE f.queue = queue;
            PERFORM pg_notify('pgwake.q_' || queue, '');
        END IF;
    END IF;
END $$;
COMMENT ON FUNCTION pgwake._trim IS 'Applies retention in small steps, until nothing is left to do or the time is up.';

CREATE FUNCTION pgwake.trim(queue text, max_time interval DEFAULT NULL) RETURNS bigint LANGUAGE sql
RETURN (pgwake._trim(queue, max_time)).removed;
COMMENT ON FUNCTION pgwake.trim IS 'Applies the queue''s retention and rules, and returns how many events that removed. With max_time, it stops at the first batch that ends after that long.';
