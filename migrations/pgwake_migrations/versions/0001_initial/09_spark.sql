-- Bulk publishing. Each Spark task attempt copies its rows into pgwake.spark_stage. The driver
-- then commits the attempts that Spark chose: one marker row each in q_<queue>, which the
-- sequencer expands a chunk at a time.

CREATE FUNCTION pgwake._check_chunk() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgwake._require('publish', NEW.queue);
    NEW.events := cardinality(NEW.streams);
    NEW.committed := false;
    IF NEW.events NOT BETWEEN 1 AND 1000 OR cardinality(NEW.messages) <> NEW.events OR cardinality(NEW.headers) <> NEW.events THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a staged chunk does not hold 1 to 1,000 events, or its arrays differ in length',
            HINT = 'Write to pgwake.spark_stage only through Spark''s format("pgwake").';
    END IF;
    -- The checks of pgwake._check_event, once for each value that differs.
    PERFORM pgwake._check_stream(NEW.queue, stream) FROM (SELECT DISTINCT unnest(NEW.streams)) AS given (stream);
    PERFORM pgwake._check_headers(headers) FROM (SELECT DISTINCT unnest(NEW.headers)) AS given (headers) WHERE headers IS NOT NULL;
    PERFORM pgwake._check_data(stream, message, headers -> 'text' = 'true')
    FROM unnest(NEW.streams, NEW.messages, NEW.headers) AS given (stream, message, headers);
    RETURN NEW;
END $$;
COMMENT ON FUNCTION pgwake._check_chunk IS 'The trigger on pgwake.spark_stage: refuses a chunk with a bad event, or for a queue that the role may not publish to.';

CREATE TRIGGER check_chunk BEFORE INSERT ON pgwake.spark_stage FOR EACH ROW EXECUTE FUNCTION pgwake._check_chunk();

CREATE FUNCTION pgwake._spark_abort(queue text, attempts uuid[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM pgwake.spark_stage AS s WHERE s.queue = _spark_abort.queue AND s.attempt = ANY (attempts) AND NOT s.committed;
END;
COMMENT ON FUNCTION pgwake._spark_abort IS 'Discards what these task attempts staged, unless it was committed.';

-- When a task's input fails or the task is killed, Spark ends its rows as if they were complete.
-- So the attempt stages them, and the driver never hears of it. To find such attempts, all ids
-- of one write start with the same 16 hex digits, and each holds a shared lock while it copies.
CREATE FUNCTION pgwake._spark_abort_write(queue text, write_id text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' AS $$
BEGIN
    PERFORM pgwake._require('publish', queue);
    BEGIN
        PERFORM pg_advisory_xact_lock(pgwake._lock_key('spark', write_id));
    EXCEPTION WHEN lock_not_available THEN
        NULL;  -- What a straggler stages is left to pgwake._spark_sweep.
    END;
    PERFORM pgwake._spark_abort(queue, ARRAY(
        SELECT DISTINCT s.attempt FROM pgwake.spark_stage AS s
        WHERE s.queue = _spark_abort_write.queue AND s.attempt BETWEEN rpad(write_id, 32, '0')::uuid AND rpad(write_id, 32, 'f')::uuid));
END $$;
COMMENT ON FUNCTION pgwake._spark_abort_write IS 'Discards what any attempt of this write staged, unless it was committed.';

-- "attempts" are those that staged rows, in partition order, and "events" is how many in all.
-- The ledger remembers the job for "remember", or for as long as the queue exists if that is NULL.
CREATE FUNCTION pgwake._spark_commit(queue text, job text, batch_id bigint, attempts uuid[], events bigint, remember interval)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    staged bigint;
BEGIN
    PERFORM pgwake._require('publish', queue);
    INSERT INTO pgwake.spark_ledger AS ledger (queue, job, batch_id, events, expires_at)
    VALUES (queue, job, batch_id, events, clock_timestamp() + remember)
    ON CONFLICT ON CONSTRAINT spark_ledger_pkey DO UPDATE
    SET batch_id = excluded.batch_id, events = excluded.events, committed_at = excluded.committed_at
    WHERE ledger.batch_id < excluded.batch_id;
    IF NOT FOUND THEN
        PERFORM pgwake._spark_abort(queue, attempts);
        RETURN false;
    END IF;

    WITH chosen AS (
        UPDATE pgwake.spark_stage AS s SET committed = true
        WHERE s.attempt = ANY (attempts) AND s.queue = _spark_commit.queue AND NOT s.committed
        RETURNING s.events)
    SELECT coalesce(sum(chosen.events), 0) INTO staged FROM chosen;
    IF staged <> events THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the job staged %s events but only %s are still there, so none was published', events, staged),
            HINT = 'Run the job again. Staged events are removed after 24 hours, and when their queue is dropped.';
    END IF;

    EXECUTE format(
        'INSERT INTO pgwake.%I (spark_attempt) SELECT attempt FROM unnest($1) WITH ORDINALITY AS given (attempt, n) ORDER BY n',
        'q_' || queue)
    USING attempts;
    -- Spark records the batch as done once this returns, so the commit must survive a crash.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION pgwake._spark_commit IS 'Publishes what these task attempts staged. Returns false, and discards it, if the batch was committed before.';

CREATE FUNCTION pgwake._spark_sweep(queue text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM pgwake.spark_stage AS old WHERE (old.queue, old.attempt, old.chunk) IN (
        SELECT s.queue, s.attempt, s.chunk FROM pgwake.spark_stage AS s
        WHERE s.queue = _spark_sweep.queue AND NOT s.committed AND s.staged_at < now() - interval '24 hours'
        LIMIT 100 FOR UPDATE SKIP LOCKED);
    DELETE FROM pgwake.spark_ledger AS c WHERE c.queue = _spark_sweep.queue AND c.expires_at < now();
END;
COMMENT ON FUNCTION pgwake._spark_sweep IS 'Removes some abandoned chunks, and expired ledger rows.';

CREATE VIEW pgwake.spark_commits WITH (security_barrier) AS
SELECT queue, job, batch_id, events, committed_at, expires_at FROM pgwake.spark_ledger
WHERE queue = ANY (ARRAY(SELECT queue FROM pgwake.meta WHERE pgwake._may('read', queue)));
COMMENT ON VIEW pgwake.spark_commits IS 'The last batch that each Spark job or streaming query committed.';
