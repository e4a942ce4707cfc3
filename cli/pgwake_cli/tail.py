"""`pgwake tail`."""

import math
import sys
from collections.abc import Callable
from contextlib import closing
from datetime import datetime

from pgwake.errors import Resync
from pgwake.frames import envelope
from pgwake.log import Entry
from pgwake.subscribing import Follower


def tail(dsn: str, patterns: list[str], since: str | None, follow: bool) -> None:
    line = _for_people if sys.stdout.isatty() else _for_programs
    with closing(Follower(dsn, tuple(patterns), since)) as follower:
        if follow:
            print("Waiting for events. Ctrl-C stops.", file=sys.stderr)
        while not follower.fetch(math.inf if follow else 0) or follow:
            _print_fetched(follower, line)


def _print_fetched(follower: Follower, line: Callable[[Entry, str], str]) -> None:
    while True:
        try:
            while item := follower.take():
                sys.stdout.buffer.write(line(*item).encode() + b"\n")
            return
        except Resync as resync:
            print(f"pgwake: {resync}", file=sys.stderr)
        finally:
            sys.stdout.buffer.flush()


def _for_programs(entry: Entry, cursor: str) -> str:
    return f'{envelope(entry)[:-1]}, "cursor": "{cursor}"}}'


def _for_people(entry: Entry, _cursor: str) -> str:
    clock = datetime.fromtimestamp(entry.time / 1000).strftime("%H:%M:%S")
    line = "  ".join(part for part in (clock, entry.stream, entry.event, entry.data) if part)
    # JSON leaves the C1 controls as they are, and a terminal would act on them.
    return line.translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)})
