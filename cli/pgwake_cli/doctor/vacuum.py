"""What keeps vacuum from removing dead rows, of which q_<queue> gets one for each event."""

from collections.abc import Iterator
from typing import Any

from pgwake.errors import quote
from pgwake_cli.doctor.finding import (
    Finding,
    counted,
    duration,
    identifier,
    literal,
    ok,
    skip,
    warn,
)
from pgwake_cli.doctor.session import Session

_HARM = "keeps vacuum from removing dead rows"
_AT_MOST = 10

# Any role sees every backend's xid and xmin, but xact_start only for its own roles' backends.
# Another database's snapshot does no harm here. Its xid does, by being in our snapshots.
# A backend of no database is a replica's, with hot_standby_feedback. VACUUM holds nobody back.
_BACKENDS = """
SELECT pid, usename AS role, datname AS database, application_name AS application,
    extract(epoch FROM clock_timestamp() - xact_start)::float AS seconds,
    greatest(age(backend_xid), age(backend_xmin)) AS xids
FROM pg_stat_activity
WHERE pid <> pg_backend_pid() AND usename IS NOT NULL AND leader_pid IS NULL
    AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
    AND (backend_xid IS NOT NULL
        OR backend_xmin IS NOT NULL AND (datname = current_database() OR datname IS NULL))
ORDER BY xids DESC, seconds DESC
"""

_PREPARED = """
SELECT gid, owner, database, extract(epoch FROM clock_timestamp() - prepared)::float AS seconds
FROM pg_prepared_xacts ORDER BY prepared
"""

# A logical slot's catalog_xmin holds back only the catalogs.
_SLOTS = """
SELECT slot_name AS name, active, age(xmin) AS xids FROM pg_replication_slots WHERE xmin IS NOT NULL
"""


def check_vacuum(session: Session, old_seconds: float, old_xids: int) -> Iterator[Finding]:
    backends = session.rows(_BACKENDS)
    old = [
        row
        for row in backends
        if (row.xids >= old_xids if row.seconds is None else row.seconds >= old_seconds)
    ]
    findings = [
        *map(_backend, old[:_AT_MOST]),
        *(_prepared(row) for row in session.rows(_PREPARED) if row.seconds >= old_seconds),
        *(_slot(row) for row in session.rows(_SLOTS) if row.xids >= old_xids),
    ]
    hidden = [row for row in backends if row.seconds is None and row.database and row.xids > 0]
    if findings:
        yield from findings
    elif hidden:
        role = session.row("SELECT current_user AS name").name
        yield skip(
            f"nothing old was seen, but this role cannot see the age of "
            f"{counted(len(hidden), 'transaction')} of other roles",
            "To see them, have a superuser run:",
            f"GRANT pg_read_all_stats TO {identifier(role)};",
        )
    else:
        yield ok("no old transaction or replication slot holds it back")


def _backend(row: Any) -> Finding:
    who = f"backend {row.pid} (role {quote(row.role)}, application {quote(row.application)})"
    behind = f"{counted(row.xids, 'transaction')} old"
    if row.database is None:
        return warn(
            f"the replica behind {who} has a snapshot that is {behind}, which {_HARM}",
            "End the long query on that replica, or turn its hot_standby_feedback off.",
        )
    age = behind if row.seconds is None else f"{duration(row.seconds)} old"
    return warn(
        f"{who} in database {quote(row.database)} has a transaction that is {age}, which {_HARM}",
        "Have it finish, and consider idle_in_transaction_session_timeout. To end it, as that "
        "role or a superuser:",
        f"SELECT pg_terminate_backend({row.pid});",
    )


def _prepared(row: Any) -> Finding:
    return warn(
        f"transaction {quote(row.gid)} was prepared {duration(row.seconds)} ago, and {_HARM}",
        f"Have its coordinator finish it. To abandon it, as role {quote(row.owner or '')} "
        f"in database {quote(row.database)}:",
        f"ROLLBACK PREPARED {literal(row.gid)};",
    )


def _slot(row: Any) -> Finding:
    text = (
        f"replication slot {quote(row.name)}, {'in use' if row.active else 'not in use'}, "
        f"is {counted(row.xids, 'transaction')} behind, and {_HARM}"
    )
    if row.active:
        return warn(text, "End the long query on its replica, or turn hot_standby_feedback off.")
    return warn(
        text,
        "Start its replica again. If that is gone for good, as a superuser:",
        f"SELECT pg_drop_replication_slot({literal(row.name)});",
    )
