"""Alembic's entry point: applies the migrations in one transaction, or writes them as SQL."""

from alembic import context

# The bytes of "pgwake": whoever migrates second waits here, and then finds nothing to do.
MIGRATION_LOCK = 0x706777616B65

context.configure(
    connection=context.config.attributes.get("connection"),
    dialect_name="postgresql",
    dialect_opts={"paramstyle": "named"},
    version_table="schema_version",
    version_table_schema="pgwake",
)
with context.begin_transaction():
    context.execute(f"DO $$ BEGIN PERFORM pg_advisory_xact_lock({MIGRATION_LOCK}); END $$")
    # CREATE SCHEMA IF NOT EXISTS would need the CREATE privilege even when the schema exists.
    context.execute(
        "DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'pgwake')"
        " THEN CREATE SCHEMA pgwake; END IF; END $$"
    )
    context.run_migrations()
