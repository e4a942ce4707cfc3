"""Server-Sent Events frames."""

import json
import random
from collections.abc import Iterable
from enum import StrEnum

from pgwake.cursor import Cursor
from pgwake.log import Entry


class CloseReason(StrEnum):
    """Why a server ends a stream. After each of these, the client should come back."""

    STOPPING = "stopping"
    FULL = "full"
    UNAVAILABLE = "unavailable"
    QUEUE_DROPPED = "queue_dropped"


_string = json.JSONEncoder(ensure_ascii=False).encode


def events(entries: list[Entry], enveloped: bool, others: Iterable[Cursor] = ()) -> bytes:
    """The frames of one queue's entries. `others` is where the connection's other queues stand.

    The entry's own cursor comes last in the id, so that all but the start of the frame is the
    same for every connection.
    """
    if not entries:
        return b""
    start = b"id: " + "".join(f"{cursor}~" for cursor in others).encode()
    if enveloped:
        return start + start.join([entry.enveloped or _enveloped(entry) for entry in entries])
    return start + start.join([entry.plain or _plain(entry) for entry in entries])


def control(name: str, cursor: str, **data: object) -> bytes:
    id_line = f"id: {cursor}\n" if cursor else ""
    return f"{id_line}event: pgwake.{name}\ndata: {json.dumps(data)}\n\n".encode()


def close(cursor: str, reason: CloseReason) -> bytes:
    """The last frame. Its random delay keeps clients from all coming back at once."""
    delay = b"retry: %d\n" % random.randint(500, 3000)
    return delay + control("close", cursor, reason=reason, retry=True)


def envelope(entry: Entry) -> str:
    return (
        f'{{"stream": {_string(entry.stream)}, '
        f'"event": {"null" if entry.event is None else _string(entry.event)}, '
        f'"data": {entry.data}, "tags": {entry.tags or "null"}, "info": {entry.info or "null"}, '
        f'"position": {entry.cursor.position}, "time": {entry.time}}}'
    )


def _enveloped(entry: Entry) -> bytes:
    entry.enveloped = f"{entry.cursor}\ndata: {envelope(entry)}\n\n".encode()
    return entry.enveloped


def _plain(entry: Entry) -> bytes:
    data = entry.data
    if entry.is_text:
        # Only these three end a line in SSE; str.splitlines knows more.
        data = json.loads(data).replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\ndata: ")
    name = "" if entry.event is None else f"event: {entry.event}\n"
    entry.plain = f"{entry.cursor}\n{name}data: {data}\n\n".encode()
    return entry.plain
