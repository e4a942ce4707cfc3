"""What a run records: what writers did, what the sequencer did, and what each client was sent."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

QUEUES = ("red", "blue")
STREAMS = [f"{queue}:{side}:{n}" for queue in QUEUES for side in "ab" for n in range(3)]
USERS = 20
GROUPS = ("staff", "guests", "partners")


class Draft(NamedTuple):
    id: int
    stream: str
    visible_to: tuple[str, ...] | None

    @property
    def queue(self):
        return self.stream.partition(":")[0]


@dataclass
class Batch:
    """One transaction, request or Spark job."""

    writer: str
    drafts: list[Draft]
    began: float
    confirmed: float | None = None  # When its writer heard that it had committed.
    committed: bool | None = None  # None if there is no telling.


class Logged(NamedTuple):
    position: int
    id: int
    removed_at: float | None
    removed_from: str | None = None  # The stream, if it went with that alone.


class Resync(NamedTuple):
    after: int  # How many events the client had by then.
    queue: str
    reason: str
    position: int  # Where the client goes on from.
    at: float


@dataclass
class Record:
    """One client's, over all its connections. It began before the first event."""

    name: str
    patterns: list[str]
    names: frozenset[str]  # What an audience may call it.
    ids: array = field(default_factory=lambda: array("q"))
    resyncs: list[Resync] = field(default_factory=list)

    def subscribes_to(self, stream):
        return any(
            stream.startswith(each[:-1]) if each.endswith("*") else stream == each
            for each in self.patterns
        )

    def may_see(self, draft):
        return self.subscribes_to(draft.stream) and (
            draft.visible_to is None or not self.names.isdisjoint(draft.visible_to)
        )


class History(NamedTuple):
    batches: list[Batch]
    logs: dict[str, list[Logged]]  # By queue, in order, with the events since removed.
    records: list[Record]
