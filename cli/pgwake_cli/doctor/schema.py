"""Whether the schema is the one that this pgwake expects."""

from collections.abc import Iterator

from pgwake.errors import quote
from pgwake_cli.doctor.finding import Finding, fail, ok, skip
from pgwake_cli.doctor.session import Session
from pgwake_migrations import revisions

_MIGRATE = 'Run "pgwake migrate" with the DSN of the database\'s owner.'

# By the catalog, since even naming a table needs USAGE of its schema.
_RELATION = """
SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS readable
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE n.nspname = 'pgwake' AND c.relname = %s
"""


def exists(session: Session, relation: str) -> bool:
    return bool(session.rows(_RELATION, relation))


def readable(session: Session, relation: str) -> bool:
    return any(row.readable for row in session.rows(_RELATION, relation))


def check_schema(session: Session) -> Iterator[Finding]:
    if not exists(session, "schema_version"):
        yield fail("this database has no pgwake schema", _MIGRATE)
        return
    if not readable(session, "schema_version"):
        yield skip("it is installed, but this role has no access to it")
        return
    known = revisions()
    rows = session.rows("SELECT version_num FROM pgwake.schema_version")
    found = rows[0].version_num if rows else None
    if found == known[-1]:
        yield ok(f"version {found}, which is the newest")
    elif found is None or found in known:
        yield fail(f"it is at {found or 'no version'}, and this pgwake needs {known[-1]}", _MIGRATE)
    else:
        yield fail(
            f"it is at version {quote(found)}, and this pgwake knows none after {known[-1]}",
            'A newer pgwake has migrated it. Upgrade this one: "pip install --upgrade pgwake".',
        )
