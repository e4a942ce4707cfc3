"""The event loop's side of the streamer: connections go in, and frames come out."""

import asyncio
import resource
import secrets
from contextlib import suppress
from http import HTTPStatus

from pgwake import frames
from pgwake.dispatch.dispatcher import Tuning
from pgwake.dispatch.messages import Close, Connect, Delivery, Disconnect, Flushed, Send, Writable
from pgwake.frames import CloseReason
from pgwake.threads.streamer import Streamer
from pgwake_web.refusal import Headers, Refusal
from pgwake_web.request import Gate
from pgwake_web.settings import Settings
from pgwake_web.sink import Sink

# Descriptors left for the database, other requests, and telling clients that the server is full.
_SPARE_FILES = 200


class Hub:
    """It belongs to the loop on which it was made, and starts the streamer at once."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.loop = asyncio.get_running_loop()
        self.stopping = False
        self._gate = Gate(settings.public)
        self._sinks: set[Sink] = set()
        self._capacity = _capacity(settings.max_connections)
        self.streamer = Streamer(
            dsn=settings.dsn,
            listen_dsn=settings.listen_dsn or settings.dsn,
            poll_interval=settings.poll_interval,
            pool_size=settings.pool_size,
            tuning=Tuning(settings.heartbeat, settings.read_limit),
            deliver=self._hand_over,
        )
        self.tell = self.streamer.tell
        self.streamer.start()

    def accept(self, sink: Sink, query: bytes, headers: Headers) -> None:
        try:
            subscription, start = self._gate.admit(query, headers)
        except Refusal as refusal:
            sink.refuse(refusal)
            return
        if self.stopping or len(self._sinks) >= self._capacity:
            reason = CloseReason.STOPPING if self.stopping else CloseReason.FULL
            sink.write(frames.close(start.as_sent, reason))
            sink.close()
            return
        self._sinks.add(sink)
        self.tell(Connect(sink, secrets.token_hex(8), subscription, start))

    def release(self, sink: Sink) -> None:
        if sink in self._sinks:
            self._sinks.remove(sink)
            self.tell(Disconnect(sink))

    def stop(self) -> None:
        """Tell every client to come back later, and end the streamer. Returns at once."""
        if not self.stopping:
            self.stopping = True
            self.streamer.stop()

    def _hand_over(self, deliveries: list[Delivery]) -> None:
        with suppress(RuntimeError):  # The loop has closed, and the connections with it.
            self.loop.call_soon_threadsafe(self._deliver, deliveries)

    def _deliver(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            if isinstance(delivery, Send):
                sinks, data, confirm = delivery
                for sink in sinks:
                    sink.write(data)
                if confirm:
                    for sink in sinks:
                        if not sink.blocked:
                            self.tell(Writable(sink))
            elif isinstance(delivery, Close):
                delivery.sink.write(delivery.data)
                delivery.sink.close()
            elif isinstance(delivery, Flushed):
                # After the loop's next turn, by when the sockets have been written to.
                self.loop.call_soon(self.tell, delivery)
            else:
                refusal = Refusal(HTTPStatus.NOT_FOUND, "missing_queue", str(delivery.error))
                delivery.sink.refuse(refusal)


def _capacity(wanted: int | None) -> float:
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = float("inf") if files < 0 else max(files - _SPARE_FILES, files // 2)
    return min(wanted or allowed, allowed)
