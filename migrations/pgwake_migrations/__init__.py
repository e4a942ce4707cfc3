"""The pgwake schema: plain SQL files, applied through Alembic with a version table of its own."""

import io
from pathlib import Path

import sqlalchemy
from alembic import command, op
from alembic.config import Config
from alembic.script import ScriptDirectory

__all__ = ["revisions", "upgrade", "upgrade_sql"]


def upgrade(connection: sqlalchemy.Connection) -> None:
    """Bring the schema up to date, in the connection's transaction if it has one."""
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, "head")


def upgrade_sql() -> str:
    """The script that installs the schema in a database that lacks it."""
    config = _config()
    config.output_buffer = script = io.StringIO()
    command.upgrade(config, "head", sql=True)
    return script.getvalue()


def revisions() -> list[str]:
    """The schema's versions, oldest first."""
    newest_first = ScriptDirectory.from_config(_config()).walk_revisions()
    return [script.revision for script in newest_first][::-1]


def run_sql_files(folder: Path) -> None:
    """Run a migration's SQL files in the order of their names."""
    for path in sorted(folder.glob("*.sql")):
        sql = path.read_text(encoding="utf-8").rstrip().removesuffix(";")
        # SQLAlchemy would take a bare ":name" for a parameter.
        op.execute(sql.replace(":", r"\:"))


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "pgwake_migrations:.")
    return config
