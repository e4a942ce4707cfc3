"""What the DSN's role can do, on which queue."""

from collections.abc import Iterator

from pgwake.errors import quote
from pgwake_cli.doctor.finding import Finding, counted, fail, listed, literal, ok, warn
from pgwake_cli.doctor.session import Session

# The tests of pgwake._may, which only some roles can call, and each access's first function.
_ACCESS = """
SELECT kind.access, substr(c.relname, length(kind.prefix) + 1) AS queue,
    CASE kind.access
        WHEN 'publish' THEN has_column_privilege(c.oid, 'message', 'INSERT')
        WHEN 'read' THEN has_table_privilege(c.oid, 'SELECT')
        WHEN 'serve' THEN has_sequence_privilege(c.oid, 'UPDATE')
    END AS held,
    has_schema_privilege(n.oid, 'USAGE') AND EXISTS (
        SELECT FROM pg_proc AS p
        WHERE p.pronamespace = n.oid AND p.proname = kind.function
            AND has_function_privilege(p.oid, 'EXECUTE')) AS callable
FROM (VALUES ('publish', 'q_', 'r', 'publish'), ('read', 'a_', 'r', 'history'),
             ('serve', 'lease_', 'S', '_drain')) AS kind (access, prefix, relkind, function)
JOIN pg_class AS c ON starts_with(c.relname, kind.prefix) AND c.relkind::text = kind.relkind
JOIN pg_namespace AS n ON n.oid = c.relnamespace AND n.nspname = 'pgwake'
ORDER BY 1, 2
"""

_ROLE = """
SELECT current_user AS name, pg_has_role(c.relowner, 'USAGE') AS owns
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE n.nspname = 'pgwake' AND c.relname = 'meta'
"""


def is_owner(session: Session) -> bool:
    return bool(session.row(_ROLE).owns)


def grant_sql(role: str, access: str, queue: str = "*") -> str:
    arguments = [role, access] if queue == "*" else [role, access, queue]
    return f"SELECT pgwake.grant_access({', '.join(map(literal, arguments))});"


def check_access(session: Session) -> Iterator[Finding]:
    role, rows = session.row(_ROLE), session.rows(_ACCESS)
    who = f"role {quote(role.name)}"
    queues = {row.queue for row in rows}
    held = [row for row in rows if row.held]
    if role.owns:
        yield ok(f"{who} has the owner's access to {counted(len(queues), 'queue')}")
    elif not held:
        yield fail(
            f"{who} has no access to any queue",
            "As the owner, grant it 'publish', 'read' or 'serve', with a queue as a third "
            "argument if one is enough. For a server:",
            grant_sql(role.name, "serve"),
        )
    elif broken := [row for row in held if not row.callable]:
        # Beside an access that works, these may be stray privileges that it has no use for.
        yield (fail if broken == held else warn)(
            f"{who} has privileges on tables, but cannot call the functions to "
            f"{listed({row.access for row in broken})}",
            "Run the doctor as the owner, who sees what was granted. If it needs that access:",
            " ".join(grant_sql(role.name, row.access, row.queue) for row in broken),
        )
    else:
        abilities = []
        for access in dict.fromkeys(row.access for row in held):
            own = {row.queue for row in held if row.access == access}
            abilities.append(f"{access} ({'every queue' if own == queues else listed(own, 10)})")
        yield ok(f"{who} can {', '.join(abilities)}")
