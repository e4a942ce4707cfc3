"""The event loop's side of the streamer: connections go in, and frames come out."""

import asyncio
import resource
from contextlib import suppress
from functools import partial
from typing import assert_never

from starlette.types import Scope

from pgwake import frames
from pgwake.dispatch import messages as m
from pgwake.dispatch.tuning import Tuning
from pgwake.frames import CloseReason
from pgwake.threads.streamer import Streamer
from pgwake_web.access import Access
from pgwake_web.refusal import Headers, Refusal
from pgwake_web.request import parse
from pgwake_web.settings import Settings
from pgwake_web.sink import Sink
from pgwake_web.visit import Services, Visit

# Descriptors left for the database, other requests, and telling clients that the server is full.
_SPARE_FILES = 200


class Hub:
    """It belongs to the loop on which it was made, and starts the streamer at once."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.loop = asyncio.get_running_loop()
        self.stopping = False
        self.access = Access(settings)
        self.streamer = Streamer(
            dsn=settings.dsn,
            listen_dsn=settings.listen_dsn or settings.dsn,
            poll_interval=settings.poll_interval,
            pool_size=settings.pool_size,
            tuning=Tuning(settings.heartbeat, settings.read_limit),
            deliver=self._hand_over,
        )
        self._services = Services(settings, self.streamer)
        self._visits: dict[Sink, Visit] = {}
        self._capacity = _capacity(settings.max_connections)
        self.streamer.start()

    def accept(
        self, sink: Sink, query: bytes, headers: Headers, scope: Scope | None = None
    ) -> None:
        try:
            request = parse(query, headers)
            if self.stopping or len(self._visits) >= self._capacity:
                reason = CloseReason.STOPPING if self.stopping else CloseReason.FULL
                sink.write(frames.close(request.start.as_sent, reason))
                sink.close()
                return
            identity = self.access.identify_now(request.token, headers)
            visit = self._visits[sink] = Visit(self._services, sink, request._replace(token=None))
            if identity is None:
                visit.begin_later(partial(self.access.identify, request.token, headers, scope))
            else:
                visit.begin(identity)
        except Refusal as refusal:
            sink.refuse(refusal)

    def socket_changed(self, sink: Sink) -> None:
        """The sink has become blocked, or is blocked no more."""
        if visit := self._visits.get(sink):
            visit.socket_changed()

    def release(self, sink: Sink) -> None:
        if visit := self._visits.pop(sink, None):
            visit.release()

    def stop(self) -> None:
        """Tell every client to come back later, and end the streamer. Returns at once."""
        if not self.stopping:
            self.stopping = True
            if not self.loop.is_closed():
                for visit in list(self._visits.values()):
                    visit.end(CloseReason.STOPPING)
            self.streamer.stop()

    def _hand_over(self, deliveries: list[m.Delivery]) -> None:
        with suppress(RuntimeError):  # The loop has closed, and the connections with it.
            self.loop.call_soon_threadsafe(self._deliver, deliveries)

    def _deliver(self, deliveries: list[m.Delivery]) -> None:
        for delivery in deliveries:
            match delivery:
                case m.Send(sinks, data, confirm):
                    for sink in sinks:
                        sink.write(data)
                    if confirm:
                        for sink in sinks:
                            if not sink.blocked:
                                self.streamer.tell(m.Writable(sink))
                case m.Flushed():
                    # After the loop's next turn, by when the sockets have been written to.
                    self.loop.call_soon(self.streamer.tell, delivery)
                case m.Close(sink, data):
                    sink.write(data)
                    sink.close()
                case m.Refuse(sink, error):
                    if visit := self._visits.get(sink):
                        visit.queue_is_missing(error)
                case m.Restart(sink, sent, dropped):
                    if visit := self._visits.get(sink):
                        visit.restart(sent, dropped)
                case m.Outdated(queue):
                    self._services.snapshots.forget(queue)
                case _:
                    assert_never(delivery)


def _capacity(wanted: int | None) -> float:
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = float("inf") if files < 0 else max(files - _SPARE_FILES, files // 2)
    return min(wanted or allowed, allowed)
