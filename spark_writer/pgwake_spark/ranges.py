"""The driver's part of a read: which positions a job or micro-batch covers, and in what parts."""

import logging
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

from psycopg import sql
from pyspark.sql.datasource import InputPartition

from pgwake import queries
from pgwake.cursor import Cursor
from pgwake.database import Connection, check_schema
from pgwake.errors import Error
from pgwake.log import FORGIVE_ALL, Page, Read
from pgwake.patterns import Pattern, select
from pgwake_spark.options import ReadOptions

logger = logging.getLogger("pgwake")

# Starting a task costs about as much as reading this many events.
MIN_PARTITION = 20_000

_WHY = {
    "trimmed": "retention or remove_history has removed some",
    "epoch": "the queue was created anew, or the database was restored",
    "ahead": "the log ends before that, as it does after a restore",
}


@dataclass(frozen=True)
class Range(InputPartition):
    """The events after one cursor and up to another. It is also a streaming query's offset.

    An offset names both ends because Spark does not keep a query's first one. When it replays
    batch 0 it asks for that again, and "latest" would by then be later.
    """

    after: Cursor
    through: Cursor
    forgiven: int = 0  # Removals up to this revision of the log are no loss.
    from_oldest: bool = False  # It asks for whatever is kept, so nothing at its start can be lost.

    def as_offset(self) -> dict[str, Any]:
        """Checkpoints hold this, so its keys can never change."""
        return {
            "after": str(self.after),
            "through": str(self.through),
            "forgiven": self.forgiven,
            "fromOldest": self.from_oldest,
        }

    @classmethod
    def of_offset(cls, offset: dict[str, Any]) -> Self:
        after, through = Cursor.parse(offset["after"]), Cursor.parse(offset["through"])
        return cls(after, through, offset["forgiven"], offset["fromOldest"])

    @property
    def forgiven_at_start(self) -> int:
        return FORGIVE_ALL if self.from_oldest else self.forgiven


def head(conn: Connection, queue: str) -> Page:
    """Both ends of the log, with all that has committed by now in it."""
    queries.sequence(conn, queue, everything=True)
    return queries.read_page(conn, Read(queue, None))


def first(conn: Connection, options: ReadOptions) -> Range:
    """The empty range that a read goes on from."""
    check_schema(conn)
    log = head(conn, options.pattern.queue)
    if isinstance(options.starting, Cursor):
        return Range(options.starting, options.starting)
    if options.starting == "start":
        return Range(log.oldest, log.oldest, log.revision, from_oldest=True)
    return Range(log.head, log.head)


def following(
    conn: Connection, options: ReadOptions, last: Range, end: Cursor, max_events: int | None
) -> Range:
    """The range after `last`, up to `end` at most. `last` itself if there is nothing new."""
    if last.through.queue != options.pattern.queue:
        raise Error(
            f'this checkpoint belongs to queue "{last.through.queue}". '
            f'Give a query on "{options.pattern.queue}" a checkpoint of its own.'
        )
    # It stays true only until the first events have been read.
    from_oldest = last.from_oldest and last.after == last.through
    new = Range(last.through, end, last.forgiven, from_oldest)
    page = check(conn, options, new.after, new.forgiven_at_start)
    if page.problem:
        new = Range(page.reached, page.head, page.revision)
    elif end.epoch != new.after.epoch or end.position <= new.after.position:
        return last
    # A restore takes the log's revision back.
    new = replace(new, forgiven=min(new.forgiven, page.revision))
    if max_events is not None:
        nth = matching(options.pattern, new, "position, extract(epoch FROM archived_at) * 1000000")
        query = sql.SQL("{} OFFSET {} LIMIT 1").format(nth, max_events - 1)
        for position, mark in conn.execute(query):
            new = replace(new, through=new.through._replace(position=position, mark=int(mark)))
    return new


def split(conn: Connection, options: ReadOptions, whole: Range) -> list[Range]:
    cuts = conn.execute(
        "SELECT pgwake._spark_split(%s, %s, %s, %s, %s)",
        (
            *(whole.after.queue, whole.after.position, whole.through.position),
            *(options.max_connections, MIN_PARTITION),
        ),
    )
    # A range that is replayed may be of a log that is gone, and must not be cut by another's.
    end, found = whole.through, (Cursor.parse(text) for (text,) in cuts)
    inside = [cut for cut in found if cut.epoch == end.epoch and cut.mark <= end.mark]
    return [
        Range(after, through, whole.forgiven, whole.from_oldest and after == whole.after)
        for after, through in pairwise([whole.after, *inside, end])
    ]


def check(conn: Connection, options: ReadOptions, cursor: Cursor, forgiven: int) -> Page:
    """Fail, or warn if so asked, where events after the cursor may be gone."""
    (selection,) = select([options.pattern])
    page = queries.read_page(conn, Read(cursor.queue, cursor, cursor.position, selection, forgiven))
    if page.problem:
        loss = (
            f'events in queue "{cursor.queue}" may be missing after position {cursor.position}: '
            f"{_WHY[page.problem]} ({page.problem})."
        )
        if options.fail_on_data_loss:
            raise Error(
                f'{loss} To go on with what is kept, set the option "failOnDataLoss" to false.'
            )
        logger.warning("%s Going on with what is kept.", loss)
    return page


def matching(pattern: Pattern, within: Range, columns: str) -> sql.Composed:
    """A query for the range's events, in order. A later mark would be of a log that was rewound."""
    # See pgwake._between for why an exact stream is asked for in this way.
    match, order = (
        ("stream ^@ {text}", "position")
        if pattern.is_prefix
        else ("stream = ANY (ARRAY[{text}])", "stream, position")
    )
    within_range = "position > {after} AND position <= {through}"
    # Transient events have an index. Where it shows none, no row's headers need a look.
    transient = "headers -> 'transient' = 'true'"
    return sql.SQL(
        f"SELECT {columns} FROM {{log}} WHERE {within_range} AND {match}"
        " AND archived_at <= (SELECT timestamptz 'epoch' + {mark}::interval)"
        f" AND (NOT EXISTS (SELECT FROM {{log}} WHERE {within_range} AND {transient})"
        f" OR {transient} IS NOT TRUE) ORDER BY {order}"
    ).format(
        log=sql.Identifier("pgwake", f"a_{pattern.queue}"),
        after=within.after.position,
        through=within.through.position,
        mark=f"{within.through.mark // 10**6}.{within.through.mark % 10**6:06} seconds",
        text=pattern.text,
    )
