-- Names and limits. Every way of publishing passes through these checks, so no row that
-- reaches the sequencer can fail there. Each check returns true or raises.

CREATE FUNCTION pgwake._quote(value text) RETURNS text LANGUAGE sql STABLE
RETURN coalesce(to_json(CASE WHEN length(value) > 80 THEN left(value, 80) || '...' ELSE value END)::text, 'NULL');
COMMENT ON FUNCTION pgwake._quote IS 'A user''s text as one short line, for an error message.';

CREATE FUNCTION pgwake._has_control(value text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN value ~ E'[\\u0001-\\u001f\\u007f-\\u009f]';
COMMENT ON FUNCTION pgwake._has_control IS 'Whether the text holds a control character.';

CREATE FUNCTION pgwake._queue_of(stream text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN strpos(stream, ':') > 0 THEN split_part(stream, ':', 1) ELSE 'default' END;
COMMENT ON FUNCTION pgwake._queue_of IS 'The queue that holds a stream or a pattern.';

CREATE FUNCTION pgwake._check_queue_name(queue text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF queue IS NULL OR queue COLLATE "C" !~ '^[a-z][a-z0-9_]{0,46}$' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is not a valid queue name', pgwake._quote(queue)),
            HINT = 'A queue name, the text before a stream''s first ":", is a lowercase letter and up to 46 more lowercase letters, digits or underscores.';
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION pgwake._check_queue_name IS 'Refuses a malformed queue name.';

CREATE FUNCTION pgwake._check_queue(queue text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- Asks the catalog, not pgwake.meta: a publisher's snapshot may be older than the queue.
    IF pgwake._check_queue_name(queue) AND to_regclass('pgwake.q_' || queue) IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('queue "%s" does not exist', queue),
            HINT = format('Create it with "pgwake queue create %s", or in SQL: SELECT pgwake.create_queue(%1$L);', queue);
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION pgwake._check_queue IS 'Refuses a queue that does not exist, naming the command that creates it.';

CREATE FUNCTION pgwake._check_stream(queue text, stream text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF stream IS NULL OR octet_length(stream) NOT BETWEEN 1 AND 255
            OR strpos(stream, '*') > 0 OR pgwake._has_control(stream) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is not a valid stream name', pgwake._quote(stream)),
            HINT = 'Use 1 to 255 bytes, with no control character and no "*".';
    ELSIF pgwake._queue_of(stream) <> queue THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('stream %s is not in queue "%s"', pgwake._quote(stream), queue),
            HINT = format('Start its name with "%s:", or write it to its own queue.', queue);
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION pgwake._check_stream IS 'Refuses a malformed stream name, or one from another queue.';

CREATE FUNCTION pgwake._check_pattern(pattern text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    fixed text := regexp_replace(pattern, '[*]$', '');
BEGIN
    IF pattern IS NULL OR pattern = '' OR octet_length(fixed) > 255
            OR strpos(fixed, '*') > 0 OR pgwake._has_control(fixed) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is not a valid pattern', pgwake._quote(pattern)),
            HINT = 'Use a stream name (1 to 255 bytes, no control character), or the start of one followed by a single "*".';
    END IF;
    RETURN pgwake._check_queue_name(pgwake._queue_of(pattern));
END $$;
COMMENT ON FUNCTION pgwake._check_pattern IS 'Refuses a malformed pattern.';

CREATE FUNCTION pgwake._check_tags(tags jsonb) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF jsonb_typeof(tags) <> 'object' OR tags @? 'strict $.* ? (@.type() != "string")' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the tags %s are not an object of strings', pgwake._quote(tags::text)),
            HINT = 'Pass tags such as {"region": "eu"}.';
    ELSIF jsonb_array_length(jsonb_path_query_array(tags, 'strict $.*')) > 32 OR octet_length(tags::text) > 4096 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'the tags are over the limit of 32 strings and 4 KiB',
            HINT = 'Move what subscribers do not filter on into the data.';
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION pgwake._check_tags IS 'Refuses tags that are not a small object of strings.';

CREATE FUNCTION pgwake._check_headers(headers jsonb) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    event text := headers ->> 'event';
BEGIN
    IF jsonb_typeof(headers) <> 'object' OR jsonb_typeof(headers -> 'text') NOT IN ('boolean', 'null') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the headers %s are malformed', pgwake._quote(headers::text)),
            HINT = 'Pass NULL, or an object such as {"event": "paid", "tags": {"region": "eu"}, "text": false}.';
    ELSIF headers - '{event,tags,text}'::text[] <> '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown header %s', pgwake._quote(
                (SELECT min(key) FROM jsonb_object_keys(headers - '{event,tags,text}'::text[]) AS key))),
            HINT = 'The headers are "event", "tags" and "text". Put anything else in the message.';
    ELSIF event IS NOT NULL AND (jsonb_typeof(headers -> 'event') <> 'string'
            OR octet_length(event) NOT BETWEEN 1 AND 128 OR pgwake._has_control(event)) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is not a valid event name', pgwake._quote(event)),
            HINT = 'Use a string of 1 to 128 bytes with no control character, or leave the name out.';
    ELSIF event IN ('open', 'error') OR starts_with(event, 'pgwake.') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the event name %s is reserved', pgwake._quote(event)),
            HINT = 'Choose a name other than "open" and "error" that does not start with "pgwake.".';
    END IF;
    RETURN coalesce(headers -> 'tags', 'null') = 'null' OR pgwake._check_tags(headers -> 'tags');
END $$;
COMMENT ON FUNCTION pgwake._check_headers IS 'Refuses unknown headers, and a bad event name or tags.';

CREATE FUNCTION pgwake._check_data(stream text, message jsonb, is_text boolean) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    size int := octet_length(CASE WHEN is_text THEN message #>> '{}' ELSE message::text END);
BEGIN
    -- Small JSON cannot break a limit: nesting 101 deep takes 202 bytes.
    IF size <= 200 AND is_text IS NOT TRUE THEN
        RETURN true;
    ELSIF message IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('an event on stream %s has NULL for its data', pgwake._quote(stream)),
            HINT = 'Pass a value. JSON''s null is ''null''::jsonb.';
    ELSIF is_text AND jsonb_typeof(message) <> 'string' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('a text event on stream %s has a message that is not a string', pgwake._quote(stream)),
            HINT = 'Wrap the text in to_jsonb(), or drop the "text" header.';
    ELSIF size > 1048576 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('an event on stream %s has %s bytes of data, over the limit of 1 MiB', pgwake._quote(stream), size),
            HINT = 'Publish an id or a URL, and let the client fetch the rest.';
    ELSIF message @? 'strict $.**{100} ? (@.type() == "array" || @.type() == "object")' THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('an event on stream %s has data nested over the limit of 100 levels', pgwake._quote(stream)),
            HINT = 'Flatten the data.';
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION pgwake._check_data IS 'Refuses data that is missing, too large or too deep.';

CREATE FUNCTION pgwake._check_event(queue text, stream text, message jsonb, headers jsonb) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN pgwake._check_stream(queue, stream)
        AND (headers IS NULL OR pgwake._check_headers(headers))
        AND pgwake._check_data(stream, message, headers -> 'text' = 'true');
END $$;
COMMENT ON FUNCTION pgwake._check_event IS 'The check constraint of every q_<queue>.';
