"""Outlasting a restart of PostgreSQL."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from pgwake.errors import Unavailable

T = TypeVar("T")

_PAUSES = (0.1, 0.5, 1.0, 2.0, 4.0, 4.0, 4.0)


def patiently(attempt: Callable[[], T]) -> T:
    """`attempt` must be safe to repeat."""
    for pause in _PAUSES:
        with suppress(Unavailable):
            return attempt()
        time.sleep(pause)
    return attempt()
