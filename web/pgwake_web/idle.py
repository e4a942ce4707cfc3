"""`--idle-exit`."""

import time
from multiprocessing.sharedctypes import RawValue


class IdleClock:
    """When any worker of a server last had a subscriber. The workers share it in memory."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._busy_at = RawValue("d", 0)

    def reset(self) -> None:
        self._busy_at.value = time.monotonic()

    def has_run_out(self) -> bool:
        return bool(time.monotonic() - self._busy_at.value >= self.limit)
