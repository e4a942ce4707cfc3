"""Alembic's entry point: applies the migrations in one transaction, or writes them as SQL."""

from alembic import context

from pgwake_migrations import PREPARE

context.configure(
    connection=context.config.attributes.get("connection"),
    dialect_name="postgresql",
    dialect_opts={"paramstyle": "named"},
    version_table="schema_version",
    version_table_schema="pgwake",
)
with context.begin_transaction():
    context.execute(PREPARE.read_text(encoding="utf-8").rstrip().removesuffix(";"))
    context.run_migrations()
