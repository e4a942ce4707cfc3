"""The pool that reads the log for the dispatcher."""

from collections.abc import Callable
from contextlib import closing
from queue import SimpleQueue

from pgwake import queries
from pgwake.dispatch.messages import LogRead, ReadDone
from pgwake.errors import Error
from pgwake.log import Page
from pgwake.threads.link import Link


class Readers:
    """Some readers take only live reads, so that no amount of replaying can delay those."""

    def __init__(self, dsn: str, size: int, read_limit: int, done: Callable[[ReadDone], None]):
        self._dsn = dsn
        self._read_limit = read_limit
        self._done = done
        self._live: SimpleQueue[LogRead | None] = SimpleQueue()
        self._replay: SimpleQueue[LogRead | None] = SimpleQueue()
        self._stopping = False
        self.lanes = [self._replay if number % 2 else self._live for number in range(size)]

    def submit(self, request: LogRead) -> None:
        (self._live if request.live else self._replay).put(request)

    def stop(self) -> None:
        self._stopping = True
        for lane in self.lanes:
            lane.put(None)

    def run(self, lane: SimpleQueue[LogRead | None]) -> None:
        with closing(Link(self._dsn, "a reader")) as link:
            while (request := lane.get()) and not self._stopping:
                result: Page | Error
                try:
                    result = link.call(queries.read_page, request.read, self._read_limit)
                except Error as error:
                    result = error
                self._done(ReadDone(request, result))
