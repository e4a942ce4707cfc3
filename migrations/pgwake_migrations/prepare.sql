DO $$
BEGIN
    -- The bytes of "pgwake". Whoever migrates second waits here, and then finds nothing to do.
    PERFORM pg_advisory_xact_lock(x'706777616B65'::bigint);
    -- CREATE SCHEMA IF NOT EXISTS would need the CREATE privilege even when the schema exists.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'pgwake') THEN
        CREATE SCHEMA pgwake;
    END IF;
END $$;
