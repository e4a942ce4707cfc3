"""A task's part of a write: copying its rows into pgwake.spark_stage, where nobody sees them."""

import itertools
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

import psycopg
import pyarrow as pa
from pyspark.sql.datasource import WriterCommitMessage

from pgwake.database import connect, explain
from pgwake.errors import Error, quote
from pgwake_spark import chunks
from pgwake_spark.columns import Layout
from pgwake_spark.options import Options


@dataclass(frozen=True)
class Staged(WriterCommitMessage):
    """What one attempt at one task staged."""

    attempt: UUID
    events: int
    query_id: str | None = None

    @property
    def write_id(self) -> str:
        return self.attempt.hex[:16]


def new_write_id() -> str:
    """The first half of every attempt's id in one write: see pgwake._spark_abort_write."""
    return secrets.token_hex(8)


def stage(
    options: Options, layout: Layout, write_id: str, batches: Iterable[pa.RecordBatch]
) -> Staged:
    """Stage all of a partition or none of it, under an id that no other attempt has."""
    attempt = UUID(write_id + secrets.token_hex(8))
    filled = (batch for batch in batches if batch.num_rows)
    first = next(filled, None)
    if first is None:
        return Staged(attempt, 0)

    events = next_chunk = 0
    try:
        with connect(options.dsn) as conn:
            conn.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            with conn.transaction(), conn.cursor() as cursor:
                cursor.execute(
                    "SELECT pg_advisory_xact_lock_shared(pgwake._lock_key('spark', %s))", [write_id]
                )
                # A COPY for each batch. In one long COPY, libpq would buffer without limit
                # whatever the server had not yet read, and report a bad row only at the end.
                for batch in itertools.chain([first], filled):
                    parts = layout.streams(batch), layout.messages(batch), layout.headers(batch)
                    rows = list(chunks.rows(attempt, next_chunk, options.queue, *parts))
                    with cursor.copy(chunks.COPY) as copy:
                        for piece in (chunks.HEADER, *rows, chunks.TRAILER):
                            copy.write(piece)
                    next_chunk += len(rows)
                    events += batch.num_rows
    except psycopg.Error as error:
        raise _explain_row(error) from None
    return Staged(attempt, events)


def _explain_row(error: psycopg.Error) -> Error:
    """As `explain`, with what a job's author needs to find the row."""
    if isinstance(error, psycopg.errors.CharacterNotInRepertoire):
        return Error(
            f"a row holds a NUL character or is not UTF-8 ({error.diag.message_primary}). "
            "PostgreSQL cannot store such text: remove it, or send it as binary."
        )
    explained = explain(error)
    context = (error.diag.context or "").partition("\n")[0]
    if context.startswith("JSON data"):
        return Error(f"{explained} The row's JSON has {quote(context.partition(': ')[2])}.")
    if "is not in queue" in (error.diag.message_primary or ""):
        return Error(f'{explained} The option "queue" chooses the queue.')
    return explained
