-- The tables that all queues share. Each queue's own pair is made by pgwake.create_queue.
-- A function whose name starts with an underscore is internal.

DO $$
BEGIN
    IF current_setting('server_version_num')::int < 140000 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('this is PostgreSQL %s', current_setting('server_version')),
            HINT = 'Use PostgreSQL 14 or later.';
    END IF;
    IF getdatabaseencoding() <> 'UTF8' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('this database''s encoding is %s', getdatabaseencoding()),
            HINT = 'Use a database created with ENCODING ''UTF8''.';
    END IF;
END $$;

COMMENT ON SCHEMA pgwake IS 'Events on their way from transactions to subscribers. Start with the view pgwake.queues.';
COMMENT ON TABLE pgwake.schema_version IS 'The last migration applied by "pgwake migrate".';

CREATE TABLE pgwake.meta (
    queue            text PRIMARY KEY,
    epoch            text NOT NULL DEFAULT left(gen_random_uuid()::text, 8),
    retention        interval NOT NULL,
    trimmed_position bigint NOT NULL DEFAULT 0,
    trimmed_mark     timestamptz NOT NULL DEFAULT clock_timestamp()
);
COMMENT ON TABLE pgwake.meta IS 'One row a queue. Internal: read the view pgwake.queues instead.';
COMMENT ON COLUMN pgwake.meta.epoch IS 'Random and new with each queue, so that a cursor from another log is recognized.';
COMMENT ON COLUMN pgwake.meta.trimmed_position IS 'Retention has removed every position up to this one.';
COMMENT ON COLUMN pgwake.meta.trimmed_mark IS 'The archived_at of trimmed_position; for position 0, when the queue was created.';

CREATE TABLE pgwake.scan_floor (
    queue       text PRIMARY KEY REFERENCES pgwake.meta ON DELETE CASCADE,
    msg_id      bigint NOT NULL,
    open_xids   xid8[] NOT NULL,
    open_floors bigint[] NOT NULL
);
COMMENT ON TABLE pgwake.scan_floor IS 'Where the sequencer starts looking in q_<queue>, to skip dead rows. Only a hint: deleting a row is safe.';
COMMENT ON COLUMN pgwake.scan_floor.msg_id IS 'Below this, only the transactions in open_xids can have waiting rows.';
COMMENT ON COLUMN pgwake.scan_floor.open_floors IS 'For each of open_xids, the lowest msg_id that it can hold.';

CREATE TABLE pgwake.spark_stage (
    attempt   uuid NOT NULL,
    chunk     int NOT NULL,
    queue     text NOT NULL REFERENCES pgwake.meta ON DELETE CASCADE,
    committed boolean NOT NULL DEFAULT false,
    staged_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    events    int NOT NULL,
    streams   text[] NOT NULL,
    messages  jsonb[] NOT NULL,
    headers   jsonb[] NOT NULL,
    PRIMARY KEY (attempt, chunk)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50);
-- A chunk is written once and read once, so compressing it costs more than it saves.
ALTER TABLE pgwake.spark_stage
    ALTER streams SET STORAGE EXTERNAL,
    ALTER messages SET STORAGE EXTERNAL,
    ALTER headers SET STORAGE EXTERNAL;
COMMENT ON TABLE pgwake.spark_stage IS 'Events that Spark tasks have copied in, a chunk a row. They reach the log only if their job commits.';

CREATE TABLE pgwake.spark_commits (
    queue        text NOT NULL REFERENCES pgwake.meta ON DELETE CASCADE,
    job          text NOT NULL,
    batch_id     bigint NOT NULL,
    events       bigint NOT NULL,
    committed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at   timestamptz,
    PRIMARY KEY (queue, job)
);
COMMENT ON TABLE pgwake.spark_commits IS 'The last batch that each Spark job or streaming query committed, so that a repeat is dropped.';
