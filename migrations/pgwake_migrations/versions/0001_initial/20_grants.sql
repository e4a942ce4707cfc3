-- Access for roles other than the owner. pgwake.grants records what was asked for, and a role's
-- privileges are always made anew from all its rows, so revoking one grant leaves the others whole.
-- Tables are granted queue by queue. Functions cannot be, so those that run as the owner ask
-- pgwake._require. Whoever changes privileges holds the lock that pgwake.create_queue takes.

CREATE FUNCTION pgwake._functions_for(access text, everywhere boolean) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN '{current_cursor, sequence, is_watched, _may, _require, _check_queue, _check_queue_name, _check_restored, _quote}'::text[]
    -- Publishing runs as the caller, checks and trigger included.
    || CASE WHEN access IN ('publish', 'serve') THEN '{
        publish, publish_text, publish_batch, report_status, _receipts, _spark_take_turn, _spark_stage, _spark_commit, _spark_abort_write,
        _headers, _insert, _insert_many, _queue_of, _has_control, _ttl_seconds,
        _check_stream, _check_tags, _check_headers, _check_rare_headers, _check_data, _check_event,
        _micros, _lock_key, _lease_is_live}'::text[] END
    || CASE WHEN access IN ('read', 'serve') THEN '{history, _read, _queues, _spark_split}'::text[] END
    -- These reach the subscribers of every queue.
    || CASE WHEN access = 'serve' OR access = 'publish' AND everywhere THEN '{disconnect, disconnect_connection, send_message}'::text[] END
    || CASE WHEN access = 'serve' THEN '{
        trim, remove_history, stop_server, _trim, _drain, _poll, _served_queues, _latest, _ended,
        _report, _retire, _sweep, _messages, _revocations, _ask_for_connections, _reply, _take_replies}'::text[] END;
COMMENT ON FUNCTION pgwake._functions_for IS 'The functions that a kind of access may call, if granted for every queue or for some.';

-- With a table-wide INSERT, COPY could set msg_id and make other publishers wait.
CREATE FUNCTION pgwake._grant_queue(role text, access text, queue text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF access IN ('publish', 'serve') THEN
        EXECUTE format('GRANT INSERT (stream, message, headers), SELECT (msg_id) ON pgwake.q_%1$s TO %2$I;
                        GRANT SELECT ON SEQUENCE pgwake.lease_%1$s TO %2$I', queue, role);
    END IF;
    IF access IN ('read', 'serve') THEN
        EXECUTE format('GRANT SELECT ON pgwake.a_%s TO %I', queue, role);
    END IF;
    IF access = 'serve' THEN
        EXECUTE format('GRANT UPDATE ON SEQUENCE pgwake.lease_%s TO %I', queue, role);
    END IF;
END $$;
COMMENT ON FUNCTION pgwake._grant_queue IS 'Grants the privileges on one queue''s tables that a kind of access brings.';

CREATE FUNCTION pgwake._apply_grants(role text) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    access text;
    everywhere boolean;
BEGIN
    EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA pgwake FROM %1$I; REVOKE ALL ON ALL SEQUENCES IN SCHEMA pgwake FROM %1$I;
                    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA pgwake FROM %1$I; REVOKE ALL ON SCHEMA pgwake FROM %1$I', role);
    FOR access, everywhere IN SELECT g.access, bool_or(g.queue = '*') FROM pgwake.grants AS g WHERE g.role = role GROUP BY g.access LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA pgwake TO %1$I; GRANT EXECUTE ON FUNCTION %2$s TO %1$I', role, (
            SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_catalog.pg_proc
            WHERE pronamespace = 'pgwake'::regnamespace AND proname = ANY (pgwake._functions_for(access, everywhere))));
        EXECUTE format('GRANT SELECT ON pgwake.schema_version, pgwake.watched, pgwake.sources TO %I', role);
        IF access IN ('read', 'serve') THEN
            EXECUTE format('GRANT SELECT ON pgwake.queues, pgwake.servers, pgwake.presence, pgwake.spark_commits TO %I', role);
        END IF;
    END LOOP;
    PERFORM pgwake._grant_queue(role, g.access, m.queue)
    FROM pgwake.grants AS g JOIN pgwake.meta AS m ON g.queue IN (m.queue, '*') WHERE g.role = role;
END $$;
COMMENT ON FUNCTION pgwake._apply_grants IS 'Gives a role exactly the privileges in this schema that its rows in pgwake.grants call for.';

-- A role that was dropped has lost its USAGE of the schema, and a new one of that name never had it.
CREATE FUNCTION pgwake._forget_dropped_roles() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM pgwake.grants WHERE role NOT IN (
        SELECT r.rolname FROM pg_catalog.pg_namespace AS n, aclexplode(n.nspacl) AS acl, pg_catalog.pg_roles AS r
        WHERE n.nspname = 'pgwake' AND r.oid = acl.grantee);
END $$;
COMMENT ON FUNCTION pgwake._forget_dropped_roles IS 'Deletes the grants of roles that no longer exist.';

-- FOR SHARE makes a snapshot that still shows a revoked grant fail, rather than apply it.
CREATE FUNCTION pgwake._grant_new_queue(name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgwake._forget_dropped_roles();
    PERFORM pgwake._grant_queue(role, access, name) FROM (SELECT * FROM pgwake.grants WHERE queue = '*' FOR SHARE) AS everywhere;
END $$;
COMMENT ON FUNCTION pgwake._grant_new_queue IS 'Applies the grants for every queue to one that was just created.';

CREATE FUNCTION pgwake._revoke_dropped_queue(name text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    roles text[];
BEGIN
    PERFORM pgwake._forget_dropped_roles();
    WITH revoked AS (DELETE FROM pgwake.grants WHERE queue = name RETURNING role)
    SELECT array_agg(DISTINCT role) INTO roles FROM revoked;
    PERFORM pgwake._apply_grants(role) FROM unnest(roles) AS role;
END $$;
COMMENT ON FUNCTION pgwake._revoke_dropped_queue IS 'Revokes the grants that named a queue which was just dropped.';

CREATE FUNCTION pgwake._begin_access_change(caller text, role text, access text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    grantee oid := (SELECT oid FROM pg_catalog.pg_roles WHERE rolname::text = role);
BEGIN
    PERFORM pgwake._check_read_committed(caller);
    IF access IS NULL OR access NOT IN ('publish', 'read', 'serve') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is not a kind of access', pgwake._quote(access)), HINT = 'Pass ''publish'', ''read'' or ''serve''.';
    ELSIF grantee IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('role %s does not exist', pgwake._quote(role)), HINT = 'Create it with CREATE ROLE, and pass its exact name.';
    ELSIF grantee = (SELECT relowner FROM pg_catalog.pg_class WHERE oid = 'pgwake.meta'::regclass) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('role %s owns pgwake, and always has every access', pgwake._quote(role)), HINT = 'Name another role.';
    END IF;
    LOCK TABLE pgwake.meta IN SHARE UPDATE EXCLUSIVE MODE;
    PERFORM pgwake._forget_dropped_roles();
END $$;
COMMENT ON FUNCTION pgwake._begin_access_change IS 'Checks a role and a kind of access, and waits for other changes of queues or grants.';

CREATE FUNCTION pgwake.grant_access(role text, access text, queue text DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgwake._begin_access_change('grant_access', role, access);
    PERFORM queue IS NULL OR pgwake._check_queue(queue);
    INSERT INTO pgwake.grants VALUES (role, access, coalesce(queue, '*')) ON CONFLICT DO NOTHING;
    PERFORM pgwake._apply_grants(role), pg_notify('pgwake.queues', '');
END $$;
COMMENT ON FUNCTION pgwake.grant_access IS 'Lets a role publish to, read or serve one queue; with no queue, every queue, later ones too.';

CREATE FUNCTION pgwake.revoke_access(role text, access text, queue text DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    PERFORM pgwake._begin_access_change('revoke_access', role, access);
    PERFORM queue IS NULL OR pgwake._check_queue_name(queue);
    DELETE FROM pgwake.grants AS g WHERE g.role = role AND g.access = access AND (queue IS NULL OR g.queue = queue);
    IF NOT FOUND AND EXISTS (SELECT FROM pgwake.grants AS g WHERE g.role = role AND g.access = access AND g.queue = '*') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('role %s has %s access to every queue, and one cannot be left out', pgwake._quote(role), access),
            HINT = 'Revoke it with no queue, then grant it for each queue that the role needs.';
    END IF;
    PERFORM pgwake._apply_grants(role), pg_notify('pgwake.queues', '');
END $$;
COMMENT ON FUNCTION pgwake.revoke_access IS 'Undoes pgwake.grant_access for one queue; with no queue, every grant of that access to the role.';

DO $$ BEGIN PERFORM pgwake.create_queue('default'); END $$;

-- PUBLIC may execute a new function, so this comes after the last, which create_queue generates.
REVOKE ALL ON SCHEMA pgwake FROM PUBLIC;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA pgwake FROM PUBLIC;
