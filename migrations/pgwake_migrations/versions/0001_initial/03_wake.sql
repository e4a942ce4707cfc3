-- Waking a server without a NOTIFY in every transaction. NOTIFY takes a cluster-wide lock at
-- commit, so publishers skip it while a server is draining the queue anyway.
--
--   * A draining server keeps a lease: an expiry time in the sequence lease_<queue>, which
--     every transaction reads alike, whatever its snapshot.
--   * A publisher skips NOTIFY only while it holds the queue's "silent" lock in shared mode,
--     and only if the lease was still live once it had the lock.
--   * A server rests only after it has cleared the lease, got that lock exclusively, and
--     drained once more (pgwake._drain). By then every silent publisher has ended.

-- A double is exact here until the year 2106, and several times cheaper than extract's numeric.
CREATE FUNCTION pgwake._micros(moment timestamptz) RETURNS bigint LANGUAGE sql STABLE
RETURN (date_part('epoch', moment) * 1000000)::bigint;
COMMENT ON FUNCTION pgwake._micros IS 'Microseconds since 1970.';

CREATE FUNCTION pgwake._lock_key(purpose text, queue text) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hashtextextended('pgwake ' || purpose || ' ' || queue, 0);
COMMENT ON FUNCTION pgwake._lock_key IS 'The key of one of a queue''s advisory locks.';

-- A lease lasts half a second. The upper bound voids one that was taken before the clock stepped back.
CREATE FUNCTION pgwake._lease_is_live(expiry bigint) RETURNS boolean LANGUAGE sql VOLATILE
RETURN int8range(1, 500001) @> (coalesce(expiry, 0) - pgwake._micros(clock_timestamp()));
COMMENT ON FUNCTION pgwake._lease_is_live IS 'Whether a lease with this expiry is in force.';

CREATE FUNCTION pgwake._wake() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    lease regclass := 'pgwake.lease_' || TG_ARGV[0];
    -- pgwake._scan_start relies on a publisher having its transaction id before its msg_ids.
    publisher xid8 := pg_current_xact_id();
BEGIN
    IF NOT (pgwake._lease_is_live(pg_sequence_last_value(lease))
            AND pg_try_advisory_xact_lock_shared(pgwake._lock_key('silent', TG_ARGV[0]))
            AND pgwake._lease_is_live(pg_sequence_last_value(lease))) THEN
        PERFORM pg_notify('pgwake.q_' || TG_ARGV[0], '');
    END IF;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION pgwake._wake IS 'The trigger on every q_<queue>: notifies, unless a server is already draining.';
