"""The pgwake schema: plain SQL files, applied through Alembic with a version table of its own.

A revision does nothing but run the folder of its name: `upgrade_statement` reads only that.
Nothing here is public: apps use `pgwake.alembic` and `pgwake.django`.
"""

import io
from pathlib import Path

import sqlalchemy
from alembic import command, op
from alembic.config import Config
from alembic.script import Script, ScriptDirectory

_HERE = Path(__file__).parent
PREPARE = _HERE / "prepare.sql"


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


def upgrade_statement(revision: str) -> str:
    """One statement that brings the schema up to `revision`, unless it is there or past it.

    It is for an app's own migrations. The database decides what is left to do, so the statement
    can be written without a connection, and being one, it is atomic with or without a transaction.
    """
    template = (_HERE / "step.sql").read_text(encoding="utf-8")
    parts = [PREPARE.read_text(encoding="utf-8")]
    for script in _scripts()[: revisions().index(revision) + 1]:
        files = "\n".join(_sql_files(Path(script.path).with_suffix("")))
        parts.append(
            template.format(old=script.down_revision or "", new=script.revision, sql=files)
        )
    body = "".join(f"EXECUTE $pgwake_part$\n{part}$pgwake_part$;\n" for part in parts)
    return f"DO $pgwake$ BEGIN\n{body}END $pgwake$;"


def revisions() -> list[str]:
    """The schema's versions, oldest first."""
    return [script.revision for script in _scripts()]


def run_sql_files(folder: Path) -> None:
    """Run a migration's SQL files in the order of their names."""
    for sql in _sql_files(folder):
        # SQLAlchemy would take a bare ":name" for a parameter.
        op.execute(sql.rstrip().removesuffix(";").replace(":", r"\:"))


def _sql_files(folder: Path) -> list[str]:
    return [path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.sql"))]


def _scripts() -> list[Script]:
    return list(ScriptDirectory.from_config(_config()).walk_revisions())[::-1]


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "pgwake_migrations:.")
    return config
