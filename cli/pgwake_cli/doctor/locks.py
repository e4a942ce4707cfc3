"""Who held the lock for which a check gave up waiting."""

from pgwake_cli.doctor.finding import Finding, listed, warn
from pgwake_cli.doctor.session import Session

_HOLDERS = """
SELECT l.pid, c.relname AS table FROM pg_locks AS l
JOIN pg_class AS c ON c.oid = l.relation AND c.relkind IN ('r', 'v')
JOIN pg_namespace AS n ON n.oid = c.relnamespace AND n.nspname = 'pgwake'
WHERE l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND l.granted AND l.pid IS NOT NULL
    AND (l.mode = 'AccessExclusiveLock' OR c.relname = 'meta' AND l.mode LIKE '%ShareUpdate%')
"""


def locked_out(session: Session) -> Finding:
    holders = session.rows(_HOLDERS)
    if not holders:
        return warn("not checked: a table is locked", "Look in pg_locks, or try again.")
    pids = sorted({row.pid for row in holders})
    return warn(
        f"not checked: backend {listed(map(str, pids))} has locked "
        f"{listed({f'pgwake.{row.table}' for row in holders})}, and others may be waiting too",
        "Try again when that transaction has finished, or end it:",
        " ".join(f"SELECT pg_terminate_backend({pid});" for pid in pids),
    )
