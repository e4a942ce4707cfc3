"""Publishing inside the caller's transaction, on psycopg or SQLAlchemy.

Names and limits are checked by the database. Nothing here commits.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Unpack

import psycopg
from psycopg.rows import tuple_row

from pgwake.drafts import Options, Tags, json_draft, storable, text_draft
from pgwake.errors import Error, refusal

_PUBLISH = (
    "SELECT pgwake._insert(CAST(%(stream)s AS text), CAST(CAST(%(message)s AS text) AS jsonb),"
    " CAST(CAST(%(headers)s AS text) AS jsonb))"
)
_CURRENT_CURSOR = "SELECT pgwake.current_cursor(VARIADIC CAST(%(patterns)s AS text[]))"


def publish(
    conn: Any,
    stream: str,
    data: object,
    event: str | None = None,
    tags: Tags | None = None,
    **options: Unpack[Options],
) -> int:
    """Publish `data` as JSON when `conn`'s transaction commits. Returns the msg_id."""
    draft = json_draft(stream, data, event, tags, options)
    return int(call(conn, _PUBLISH, draft._asdict()))


def publish_text(
    conn: Any,
    stream: str,
    data: str,
    event: str | None = None,
    tags: Tags | None = None,
    **options: Unpack[Options],
) -> int:
    """Publish `data` as the text it is when `conn`'s transaction commits. Returns the msg_id."""
    draft = text_draft(stream, data, event, tags, options)
    return int(call(conn, _PUBLISH, draft._asdict()))


async def apublish(
    conn: Any,
    stream: str,
    data: object,
    event: str | None = None,
    tags: Tags | None = None,
    **options: Unpack[Options],
) -> int:
    """`publish`, on an async connection or session."""
    draft = json_draft(stream, data, event, tags, options)
    return int(await _acall(conn, _PUBLISH, draft._asdict()))


async def apublish_text(
    conn: Any,
    stream: str,
    data: str,
    event: str | None = None,
    tags: Tags | None = None,
    **options: Unpack[Options],
) -> int:
    """`publish_text`, on an async connection or session."""
    draft = text_draft(stream, data, event, tags, options)
    return int(await _acall(conn, _PUBLISH, draft._asdict()))


def current_cursor(conn: Any, *patterns: str) -> str:
    """A cursor at the head of the patterns' queues. Read it before the data that a page shows."""
    texts = [storable("pattern", pattern) for pattern in patterns]
    return str(call(conn, _CURRENT_CURSOR, {"patterns": texts}))


def call(conn: Any, query: str, params: dict[str, Any]) -> Any:
    """The query's one value, in the transaction of the caller's connection."""
    if isinstance(conn, psycopg.Connection):
        # A cursor of our own: the connection's may take other placeholders or return dicts.
        with _refusals(), psycopg.Cursor(conn, row_factory=tuple_row) as cursor:
            return cursor.execute(query, params).fetchall()[0][0]
    if _sqlalchemy_kind(conn) != "sync":
        raise _wrong_connection(conn, "a Connection or Session", "use apublish")
    # An event follows the rows it describes only if they are written first.
    if getattr(conn, "autoflush", False):
        conn.flush()
    with _refusals():
        return conn.scalar(_statement(query), params)


async def _acall(conn: Any, query: str, params: dict[str, Any]) -> Any:
    if isinstance(conn, psycopg.AsyncConnection):
        with _refusals():
            async with psycopg.AsyncCursor(conn, row_factory=tuple_row) as cursor:
                await cursor.execute(query, params)
                return (await cursor.fetchall())[0][0]
    if _sqlalchemy_kind(conn) != "async":
        raise _wrong_connection(conn, "an AsyncConnection or AsyncSession", "use publish")
    if getattr(conn, "autoflush", False):
        await conn.flush()
    with _refusals():
        return await conn.scalar(_statement(query), params)


def _sqlalchemy_kind(conn: object) -> str | None:
    """Whether this is a "sync" or an "async" SQLAlchemy connection or session."""
    # By module name, so that psycopg users do not pay for importing SQLAlchemy.
    modules = [kind.__module__ for kind in type(conn).__mro__]
    if not hasattr(conn, "scalar") or not any(name.startswith("sqlalchemy.") for name in modules):
        return None
    return "async" if any(name.startswith("sqlalchemy.ext.asyncio") for name in modules) else "sync"


@cache
def _statement(query: str) -> Any:
    import sqlalchemy

    return sqlalchemy.text(re.sub(r"%\((\w+)\)s", r":\1", query))


def _wrong_connection(conn: object, wanted: str, otherwise: str) -> Error:
    return Error(
        f"cannot use {type(conn).__name__} here. Pass {wanted} of psycopg or SQLAlchemy; "
        f"for the other kind, {otherwise}."
    )


@contextmanager
def _refusals() -> Iterator[None]:
    """Explain what the schema refused. Other failures stay the driver's, for callers who retry."""
    try:
        yield
    except Exception as error:
        if refused := refusal(error):
            raise refused from None
        raise
