"""What a read of a queue's log asks for, and what it returns."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pgwake.cursor import Cursor
from pgwake.patterns import Selection


@dataclass(slots=True)
class Entry:
    """An event in the log. Its JSON stays text: a server never needs to parse it."""

    cursor: Cursor
    stream: str
    event: str | None
    tags: str | None
    is_text: bool
    time: int  # When it was published, in Unix milliseconds.
    data: str
    # Its two encodings, made by `frames` when first needed and shared from then on.
    plain: bytes | None = field(default=None, compare=False)
    enveloped: bytes | None = field(default=None, compare=False)


class Read(NamedTuple):
    queue: str
    after: Cursor | None  # None asks only where the log ends.
    until: int | None = None
    selection: Selection | None = None  # None reads all streams.


class Page(NamedTuple):
    """The answer to a Read, all from one snapshot."""

    entries: list[Entry]
    # How far the log was examined. With a problem: where the events begin that are still unseen.
    reached: Cursor
    oldest: Cursor
    head: Cursor
    problem: str | None = None  # Why `after` cannot resume: "trimmed", "epoch" or "ahead".
