"""What the dispatcher is told, and what it asks to have done."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from pgwake.cursor import Cursor, Start
from pgwake.errors import Error, MissingQueue
from pgwake.log import Page, Read
from pgwake.patterns import Selection

# The web layer's handle on a connection. The dispatcher only hashes it and hands it back.
Sink: TypeAlias = Any


class Subscription(NamedTuple):
    """What a connection is sent. Live connections with equal subscriptions get the same bytes."""

    selections: tuple[Selection, ...]
    envelope: bool = False


class Connect(NamedTuple):
    sink: Sink
    connection_id: str
    subscription: Subscription
    start: Start


class Disconnect(NamedTuple):
    sink: Sink


class Blocked(NamedTuple):
    """The sink's socket is full."""

    sink: Sink


class Writable(NamedTuple):
    """The sink's socket has room again, or still has after a Send with `confirm`."""

    sink: Sink


class Flushed(NamedTuple):
    """As a delivery, it is to be sent back once those before it have reached the sockets."""

    live: bool  # Whether it paces live reads, or clients that are catching up.


class Wake(NamedTuple):
    """A queue's log may have changed. If `head` is known and is no news, nothing is read."""

    queue: str
    head: Cursor | None = None
    revision: int | None = None


class LogRead(NamedTuple):
    """A read to be done. A live one serves every subscriber of its queue, so it goes first."""

    read: Read
    live: bool


class ReadDone(NamedTuple):
    request: LogRead
    result: Page | Error


class Tick(NamedTuple):
    now: float


class Stop(NamedTuple):
    pass


Message: TypeAlias = (
    Connect | Disconnect | Blocked | Writable | Flushed | Wake | ReadDone | Tick | Stop
)


class Send(NamedTuple):
    """Write to these sinks, starting the response if need be. `confirm` asks for Writable."""

    sinks: Sequence[Sink]
    data: bytes
    confirm: bool = False


class Close(NamedTuple):
    """Write this, and end the response."""

    sink: Sink
    data: bytes


class Refuse(NamedTuple):
    """Answer with an error instead of a stream. Nothing has been sent to the sink."""

    sink: Sink
    error: MissingQueue


Delivery: TypeAlias = Send | Close | Refuse | Flushed


@dataclass(slots=True)
class Effects:
    deliveries: list[Delivery] = field(default_factory=list)  # To be done in order.
    reads: list[LogRead] = field(default_factory=list)  # Each is answered by a ReadDone.
    listen: dict[str, bool] = field(default_factory=dict)  # By queue. True is answered by a Wake.
