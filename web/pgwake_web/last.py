"""Where a connection with `last=N` begins."""

import asyncio
import time
from functools import partial

from pgwake import queries
from pgwake.audience import Viewer
from pgwake.cursor import Cursor
from pgwake.log import Page, Read
from pgwake.subscription import Subscription
from pgwake.threads.readers import Readers

# Events that still wait after this long are sent on top of the N.
_SEQUENCING_SECONDS = 20


async def before_last(
    readers: Readers, subscription: Subscription, viewer: Viewer, queue: str, count: int
) -> tuple[Cursor, int]:
    """The cursor before the newest events that it would be sent, and the log's revision."""

    async def fetch(read: Read, max_events: int) -> Page:
        query = partial(queries.read_page, read=read, max_events=max_events)
        return await asyncio.wrap_future(readers.call(query))

    step = partial(queries.sequence_step, queue=queue)
    deadline = time.monotonic() + _SEQUENCING_SECONDS
    while await asyncio.wrap_future(readers.call(step)) and time.monotonic() < deadline:
        pass  # Others have the reader between steps.
    read = Read(queue, after=None, selection=subscription.selection(queue), reverse=True)
    page = newest = await fetch(read, min(count, queries.PAGE_EVENTS))
    while True:
        for entry in page.entries:
            count -= subscription.passes_filters(entry) and viewer.sees(entry)
            if not count:
                before = Read(queue, after=None, until=entry.cursor.position - 1, reverse=True)
                return (await fetch(before, 1)).reached, newest.revision
        if page.reached.position <= page.oldest.position:
            return page.reached, newest.revision
        page = await fetch(read._replace(until=page.reached.position - 1), queries.PAGE_EVENTS)
