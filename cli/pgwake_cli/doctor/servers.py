"""What the running servers say of themselves."""

from collections.abc import Iterator
from typing import Any

from pgwake.errors import quote
from pgwake_cli.doctor.finding import Finding, counted, listed, ok, skip, warn
from pgwake_cli.doctor.schema import readable
from pgwake_cli.doctor.session import Session

_NEARLY_FULL = 0.9


def workers(session: Session) -> list[Any] | None:
    """None if this role may not know."""
    if not readable(session, "servers"):
        return None
    return session.rows(
        "SELECT server, pid, listening, connections, max_connections, queues FROM pgwake.servers"
    )


def named(some: list[Any]) -> str:
    return listed(f"{quote(str(worker.server))} (pid {worker.pid})" for worker in some)


def check_servers(session: Session) -> Iterator[Finding]:
    running = workers(session)
    if running is None:
        yield skip("this role cannot read pgwake.servers, which needs read or serve access")
        return
    if not running:
        yield skip("none is running")
        return
    deaf = [worker for worker in running if worker.listening is False]
    if deaf:
        yield warn(
            f"NOTIFY does not reach {named(deaf)}, so each event waits for the next poll there",
            "Restart it with --listen-dsn set to a direct connection to this database.",
        )
    crowded = [
        worker
        for worker in running
        if worker.max_connections and worker.connections >= worker.max_connections * _NEARLY_FULL
    ]
    for worker in crowded:
        yield warn(
            f"{named([worker])} has {worker.connections:,} of the "
            f"{counted(worker.max_connections, 'connection')} that it may have, "
            "and turns further clients away at the limit",
            "Raise its --max-connections and its file limit, or add --workers or servers.",
        )
    if not deaf and not crowded:
        servers = counted(len({worker.server for worker in running}), "server")
        connections = counted(sum(worker.connections for worker in running), "connection")
        yield ok(f"{servers}, {counted(len(running), 'worker')}, {connections}")
