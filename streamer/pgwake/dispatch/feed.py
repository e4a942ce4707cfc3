"""Following one queue's log."""

from dataclasses import dataclass, field

from pgwake.cursor import Cursor
from pgwake.dispatch.client import Client
from pgwake.dispatch.recent import Recent


@dataclass(slots=True, eq=False)
class Feed:
    """A queue that has subscribers, or lately had. It has one live read at a time."""

    queue: str
    clients: dict[Client, None] = field(default_factory=dict)
    idle_since: float = 0
    # These two are set by the first read, which opens the feed.
    recent: Recent = field(init=False)
    oldest: Cursor = field(init=False)
    is_open: bool = False

    reading: bool = False
    retry_at: float | None = None
    # The heads announced during the read; None stands for a wake that named no head.
    announced: set[Cursor | None] = field(default_factory=set)
    # Clients that wait for a read that has not yet begun, and those that wait for the current one.
    parked: list[Client] = field(default_factory=list)
    awaiting: list[Client] = field(default_factory=list)

    def begin_read(self) -> Cursor | None:
        """Returns the cursor to read after."""
        self.reading, self.retry_at = True, None
        self.announced.clear()
        self.awaiting, self.parked = self.parked, []
        return self.recent.head if self.is_open else None

    def end_read(self) -> list[Client]:
        """Returns the clients that waited for it."""
        self.reading = False
        awaiting, self.awaiting = self.awaiting, []
        return [client for client in awaiting if not client.gone]

    def missed_a_wake(self) -> bool:
        return any(head is None or not self.recent.holds(head) for head in self.announced)
