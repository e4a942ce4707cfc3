"""One connection, as the dispatcher knows it."""

from dataclasses import dataclass, field

from pgwake.cursor import Cursor, Start
from pgwake.dispatch.messages import Sink, Subscription
from pgwake.dispatch.registry import Group
from pgwake.log import Page
from pgwake.patterns import Selection


@dataclass(slots=True, eq=False)
class Client:
    """It is opening (no cursors, no group), catching up (cursors) or live (a group)."""

    sink: Sink
    connection_id: str
    subscription: Subscription
    start: Start
    # The scan cursors: in each queue, the last position examined for it, whether sent or not.
    cursors: dict[str, Cursor] = field(default_factory=dict)
    group: Group | None = None
    # Queues whose cursor is only our last sight of the oldest position. If that has moved on,
    # the client has missed nothing that it asked for.
    at_oldest: frozenset[str] = frozenset()
    page: Page | None = None  # Read for it, and not yet sent.
    resumed: bool = False
    ready: bool = False  # pgwake.ready has been sent.
    blocked: bool = False  # It waits for Writable.
    reading: bool = False  # It waits for a read.
    gone: bool = False
    sent: int = 0  # While it is live, its group's count is to be added.

    @property
    def queues(self) -> list[str]:
        return [selection.queue for selection in self.subscription.selections]

    @property
    def opening(self) -> bool:
        return self.group is None and not self.cursors

    def selection(self, queue: str) -> Selection:
        return next(s for s in self.subscription.selections if s.queue == queue)
