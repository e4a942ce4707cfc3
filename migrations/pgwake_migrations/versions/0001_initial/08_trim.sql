-- Retention. Trimming touches only the old end of the log, so it never holds up a publisher
-- or the sequencer.

CREATE FUNCTION pgwake.trim(queue text, max_time interval DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    started timestamptz := clock_timestamp();
    state pgwake.meta;
    step record;
    removed bigint := 0;
    overlooked boolean;
BEGIN
    PERFORM pgwake._check_read_committed('trim'), pgwake._check_queue(queue);
    PERFORM pg_advisory_xact_lock(pgwake._lock_key('trim', queue));
    SELECT * INTO state FROM pgwake.meta AS m WHERE m.queue = queue;

    -- archived_at never falls as position rises, so what has expired is at the start of the log.
    WHILE started - (pgwake._first_from(queue, state.trimmed_position + 1)).mark > state.retention LOOP
        EXECUTE format(
            'WITH gone AS (
                 DELETE FROM pgwake.%1$I WHERE position > $1 AND position <= (
                     SELECT max(position)
                     FROM (SELECT position, archived_at FROM pgwake.%1$I WHERE position > $1 ORDER BY position LIMIT 1000) AS oldest
                     WHERE $2 - archived_at > $3)
                 RETURNING position, archived_at)
             SELECT count(*) AS events, max(position) AS position, max(archived_at) AS mark FROM gone', 'a_' || queue)
        INTO step USING state.trimmed_position, started, state.retention;
        removed := removed + step.events;
        state.trimmed_position := step.position;
        state.trimmed_mark := step.mark;
        EXIT WHEN clock_timestamp() >= started + max_time;
    END LOOP;

    IF removed > 0 THEN
        UPDATE pgwake.meta AS m SET trimmed_position = state.trimmed_position, trimmed_mark = state.trimmed_mark
        WHERE m.queue = queue;
        PERFORM pg_notify('pgwake.a_' || queue, '');
    END IF;

    IF removed = 0 OR max_time IS NULL THEN
        PERFORM pgwake._spark_sweep(queue);
        -- A row lands under the scan floor only if its msg_id was set by hand, or the ids restarted.
        EXECUTE format('SELECT EXISTS (SELECT FROM pgwake.%I WHERE msg_id < (SELECT pgwake._scan_start($1)))', 'q_' || queue)
        INTO overlooked USING queue;
        IF overlooked THEN
            DELETE FROM pgwake.scan_floor AS f WHERE f.queue = queue;
            PERFORM pg_notify('pgwake.q_' || queue, '');
        END IF;
    END IF;
    RETURN removed;
END $$;
COMMENT ON FUNCTION pgwake.trim IS 'Removes events older than the queue''s retention, and returns how many. With max_time, it stops at the first batch that ends after that long.';
