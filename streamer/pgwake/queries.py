"""The calls that servers and readers make to the schema."""

import json
from typing import NamedTuple

from pgwake.cursor import Cursor
from pgwake.database import Connection, fetch_read_committed, fetch_row_read_committed
from pgwake.log import Entry, Page, Read

PAGE_EVENTS = 500
PAGE_BYTES = 1 << 20  # A page ends with the event that takes it past this.
TRIM_BATCH = 1000  # `pgwake.trim` removes at least this many, if as many have expired.


class Turn(NamedTuple):
    """The result of `pgwake._drain`."""

    head: Cursor | None  # The new head, if the log grew.
    more: bool
    lease: int | None
    settled: bool


class Polled(NamedTuple):
    queue: str
    head: Cursor | None
    waiting: bool


def read_page(conn: Connection, read: Read, max_events: int = PAGE_EVENTS) -> Page:
    queue, after, until, selection = read
    _, epoch, position, mark = after or (None, None, None, None)
    streams, prefixes = (selection.streams, selection.prefixes) if selection else ((), ())
    *rows, outcome = conn.execute(
        "SELECT * FROM pgwake._read(%s, %s, %s, %s, %s, %s, %s, %s, %s)",
        (queue, epoch, position, mark, until, [*streams], [*prefixes], max_events, PAGE_BYTES),
        binary=True,
    ).fetchall()
    summary = json.loads(outcome[-1])
    reached, oldest, head = (Cursor.parse(summary[key]) for key in ("reached", "oldest", "head"))
    entries = [
        Entry(Cursor(queue, head.epoch, position, mark), stream, event, tags, bool(text), at, data)
        for position, mark, stream, event, tags, text, at, data in rows
    ]
    return Page(entries, reached, oldest, head, summary["problem"])


def drain(conn: Connection, queue: str, lease: int | None, keep: bool) -> Turn:
    head, more, lease, settled = fetch_row_read_committed(
        conn, "SELECT * FROM pgwake._drain(%s, %s, %s)", queue, lease, keep
    )
    return Turn(head and Cursor.parse(head), more, lease, settled)


def sequence(conn: Connection, queue: str, everything: bool = False) -> int:
    """Give positions to everything that waits, or to as much as a short transaction can."""
    limit = None if everything else "0.1 s"
    return int(fetch_row_read_committed(conn, "SELECT pgwake.sequence(%s, %s)", queue, limit)[0])


def trim(conn: Connection, queue: str) -> int:
    """Remove what has expired, or as much as a short transaction can."""
    return int(fetch_row_read_committed(conn, "SELECT pgwake.trim(%s, '0.02 s')", queue)[0])


def poll(conn: Connection) -> list[Polled]:
    # A SERIALIZABLE scan of q_<queue> could make a serializable publisher fail.
    rows = fetch_read_committed(conn, "SELECT * FROM pgwake._poll()")
    return [Polled(queue, head and Cursor.parse(head), waiting) for queue, head, waiting in rows]


def queue_names(conn: Connection) -> list[str]:
    return [queue for (queue,) in conn.execute("SELECT queue FROM pgwake.meta")]


def hand_over(conn: Connection, queue: str) -> None:
    """Ask the other servers to drain a queue."""
    conn.execute("SELECT pg_notify('pgwake.q_' || %s, '')", [queue])
