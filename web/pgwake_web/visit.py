"""A connection's way to the dispatcher: who it is, whether it may, and where it begins."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from http import HTTPStatus
from typing import Any

from pgwake import frames, queries
from pgwake.audience import Viewer
from pgwake.cursor import SNAPSHOT_ID, Cursor, Start
from pgwake.dispatch.messages import Blocked, Connect, Disconnect, End, Writable
from pgwake.errors import Error, MissingQueue, quote
from pgwake.frames import CloseReason
from pgwake.log import Page, Read
from pgwake.snapshots import SnapshotFailed, Wanted
from pgwake.threads.streamer import Streamer
from pgwake_web.access import Identity
from pgwake_web.refusal import Refusal
from pgwake_web.request import NoContent, Request, missing_queue
from pgwake_web.settings import Settings
from pgwake_web.shared_snapshots import SharedSnapshots
from pgwake_web.sink import Sink

logger = logging.getLogger("pgwake")

_ANYONE = Viewer()


class Services:
    """What all of a hub's visits share."""

    def __init__(self, settings: Settings, streamer: Streamer) -> None:
        self.settings = settings
        self.tell = streamer.tell
        self.readers = streamer.readers
        self.snapshots = SharedSnapshots(streamer.readers, settings.snapshots)


class Visit:
    """Most go straight to the dispatcher. One that must wait for something has a task till then."""

    __slots__ = (
        *("_services", "_sink", "_request", "_viewer", "_connection_id"),
        *("_id", "_task", "_writable", "_expiry", "_ending", "_streaming"),
    )

    def __init__(self, services: Services, sink: Sink, request: Request) -> None:
        self._services = services
        self._sink = sink
        self._request = request
        self._viewer = _ANYONE
        self._connection_id = secrets.token_hex(8)
        self._id = request.start.as_sent  # What the client would resume from, while we have it.
        self._task: asyncio.Task[None] | None = None
        self._writable: asyncio.Event | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._ending: CloseReason | None = None
        self._streaming = False  # A snapshot has begun, so it is too late for an error status.

    def begin(self, identity: Identity) -> None:
        """Raises Refusal."""
        request, services = self._request, self._services
        identity.require("subscribe", request.patterns)
        if request.finished:
            raise NoContent
        if request.snapshot is not None and request.snapshot not in services.snapshots:
            detail = (
                f'there is no snapshot {quote(request.snapshot)}. Register it, or ask for "latest".'
            )
            raise Refusal(HTTPStatus.NOT_FOUND, "missing_snapshot", detail)
        filters = services.settings.audience_filters
        if identity.claims or request.client or filters:
            self._viewer = Viewer.of(identity.claims, request.client, filters)
        if identity.expires_at is not None:
            self._expiry = asyncio.get_running_loop().call_later(
                identity.expires_at - time.time(), self.end, CloseReason.EXPIRED
            )

        if request.snapshot is not None and request.unplaced:
            self._run(self._send_snapshot(request.snapshot, sent=0, dropped=0))
        elif request.last and request.unplaced:
            self._run(self._find_last(request.last))
        else:
            self._connect(request.start, {}, sent=0, dropped=0)

    def begin_later(self, identify: Callable[[], Awaitable[Identity]]) -> None:
        async def wait_and_begin() -> None:
            self.begin(await identify())

        self._run(wait_and_begin())

    def restart(self, sent: int, dropped: int) -> None:
        """The dispatcher has handed the connection back for a new snapshot."""
        assert self._request.snapshot is not None
        self._id, self._streaming = SNAPSHOT_ID, True
        if self._ending:
            self._close(self._ending)
        else:
            self._run(self._send_snapshot(self._request.snapshot, sent, dropped))

    def end(self, reason: CloseReason) -> None:
        self._ending = reason
        if self._task is None:
            self._services.tell(End(self._sink, reason))
        elif self._task.cancel():
            self._close(reason)

    def queue_is_missing(self, error: MissingQueue) -> None:
        if self._streaming:
            self._close(CloseReason.QUEUE_DROPPED)
        else:
            self._sink.refuse(missing_queue(error))

    def socket_changed(self) -> None:
        if self._task is None:
            self._services.tell((Blocked if self._sink.blocked else Writable)(self._sink))
        elif self._writable and not self._sink.blocked:
            self._writable.set()

    def release(self) -> None:
        for pending in (self._task, self._expiry):
            if pending:
                pending.cancel()
        self._services.tell(Disconnect(self._sink))

    async def _send_snapshot(self, name: str, sent: int, dropped: int) -> None:
        wanted = Wanted(name, self._request.subscription, self._viewer)
        snapshot = await self._services.snapshots.get(wanted)
        self._id, self._streaming, self._writable = SNAPSHOT_ID, True, asyncio.Event()
        for chunk in snapshot.chunks():
            self._sink.write(chunk)
            await asyncio.sleep(0)
            while self._sink.blocked:
                self._writable.clear()
                await self._writable.wait()
        start = Start(snapshot.cursors, as_sent=SNAPSHOT_ID)
        self._connect(start, dict.fromkeys(snapshot.cursors, 0), sent + snapshot.events, dropped)

    async def _find_last(self, count: int) -> None:
        start = self._request.start
        cursors, placed = dict(start.cursors), {}
        for queue in self._request.unplaced:
            cursors[queue], placed[queue] = await self._before_last(queue, count)
        self._connect(start._replace(cursors=cursors), placed, sent=0, dropped=0)

    async def _before_last(self, queue: str, count: int) -> tuple[Cursor, int]:
        """The cursor before the newest events that it would be sent, and the log's revision."""
        subscription = self._request.subscription
        await asyncio.wrap_future(
            self._services.readers.call(partial(queries.sequence, queue=queue))
        )
        read = Read(queue, None, None, subscription.selection(queue), reverse=True)
        page = newest = await self._read(read, min(count, queries.PAGE_EVENTS))
        while True:
            for entry in page.entries:
                count -= subscription.passes_filters(entry) and self._viewer.sees(entry)
                if not count:
                    before = Read(queue, None, entry.cursor.position - 1, reverse=True)
                    return (await self._read(before, 1)).reached, newest.revision
            if page.reached.position <= page.oldest.position:
                return page.reached, newest.revision
            page = await self._read(
                read._replace(until=page.reached.position - 1), queries.PAGE_EVENTS
            )

    async def _read(self, read: Read, max_events: int) -> Page:
        query = partial(queries.read_page, read=read, max_events=max_events)
        return await asyncio.wrap_future(self._services.readers.call(query))

    def _connect(self, start: Start, placed: dict[str, int], sent: int, dropped: int) -> None:
        request = self._request
        self._task = self._writable = None
        self._services.tell(
            Connect(
                *(self._sink, self._connection_id, request.subscription, start, self._viewer),
                *(request.drops, request.snapshot is not None, placed, sent, dropped),
            )
        )

    def _run(self, steps: Coroutine[Any, Any, None]) -> None:
        self._task = asyncio.create_task(steps)
        self._task.add_done_callback(self._explain_failure)

    def _explain_failure(self, task: asyncio.Task[None]) -> None:
        match None if task.cancelled() else task.exception():
            case None:
                pass
            case Refusal() as refusal:
                self._sink.refuse(refusal)
            case MissingQueue() as error:
                self.queue_is_missing(error)
            case SnapshotFailed():
                self._close(CloseReason.SNAPSHOT_FAILED)
            case error:
                if not isinstance(error, Error):
                    logger.error("a connection could not be opened", exc_info=error)
                self._close(CloseReason.UNAVAILABLE)

    def _close(self, reason: CloseReason) -> None:
        self._sink.write(frames.close(self._id, reason))
        self._sink.close()
