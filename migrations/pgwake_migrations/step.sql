-- Applies version {new} if it is the next, and keeps the version table as "pgwake migrate" does.
DO $pgwake_step$
BEGIN
    IF to_regclass('pgwake.schema_version') IS NULL THEN
        CREATE TABLE pgwake.schema_version (version_num varchar(32) CONSTRAINT schema_version_pkc PRIMARY KEY);
    END IF;
    IF coalesce((SELECT version_num FROM pgwake.schema_version), '') = '{old}' THEN
        EXECUTE $pgwake_files$
{sql}
        $pgwake_files$;
        DELETE FROM pgwake.schema_version WHERE version_num = '{old}';
        INSERT INTO pgwake.schema_version VALUES ('{new}');
    END IF;
END $pgwake_step$;
