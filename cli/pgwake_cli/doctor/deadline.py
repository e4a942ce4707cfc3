"""A time limit on a socket that some library is waiting on."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def cut_after(seconds: float, descriptor: int) -> Iterator[threading.Event]:
    """Shut the socket down if the block lasts that long. The event tells whether it did."""
    expired = threading.Event()
    with socket.socket(fileno=os.dup(descriptor)) as sock:

        def cut() -> None:
            expired.set()
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(seconds, cut)
        timer.start()
        try:
            yield expired
        finally:
            timer.cancel()
            timer.join()
