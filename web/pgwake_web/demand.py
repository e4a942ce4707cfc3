"""on_first_subscriber and on_last_subscriber.

Each pattern has at most one task, which calls the two in turn until they agree with its count. So
they strictly alternate and never overlap, however fast subscribers come and go.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from pgwake_web.hooks import Caller, Hook

_THREADS = 256


@dataclass(slots=True)
class _Stream:
    subscribers: int = 0
    started: bool = False  # The last hook called was on_first_subscriber.
    settling: bool = False
    cleaning: asyncio.Future[None] | None = None


class Demand:
    def __init__(self, on_first: Hook | None, on_last: Hook | None) -> None:
        self._on_first, self._on_last = on_first, on_last
        self._is_wanted = on_first is not None or on_last is not None
        self._streams: dict[str, _Stream] = {}
        self.caller = Caller(_THREADS)

    def clean_ups(self, names: Iterable[str]) -> list[asyncio.Future[None]]:
        """Those under way, for which a new subscriber of these streams waits."""
        streams = map(self._streams.get, names) if self._streams else ()
        return [stream.cleaning for stream in streams if stream and stream.cleaning]

    def count(self, names: Iterable[str], change: int) -> None:
        for name in names if self._is_wanted else ():
            stream = self._streams.setdefault(name, _Stream())
            stream.subscribers += change
            if not stream.settling and stream.started != bool(stream.subscribers):
                stream.settling = True
                self.caller.start(self._settle(name, stream))

    async def _settle(self, name: str, stream: _Stream) -> None:
        while stream.started != bool(stream.subscribers):
            stream.started = not stream.started
            if stream.started:
                await self.caller.call("on_first_subscriber", self._on_first, name)
            else:
                stream.cleaning = cleaning = asyncio.get_running_loop().create_future()
                await self.caller.call("on_last_subscriber", self._on_last, name)
                stream.cleaning = None
                cleaning.set_result(None)
        stream.settling = False
        if not stream.started:
            del self._streams[name]
