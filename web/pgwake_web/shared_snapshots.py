"""One snapshot for all who ask for it at about the same time and may see the same things."""

import asyncio
import json
from collections.abc import Hashable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from pgwake import snapshots
from pgwake.audience import Claims, Viewer
from pgwake.snapshots import Snapshot, SnapshotCallback, Wanted
from pgwake.threads.readers import Readers

# A client that gets an older snapshot misses nothing: the events since then follow it.
CACHE_SECONDS = 1.0


@dataclass(eq=False)
class _Shared:
    wanted: Wanted
    job: Future[Snapshot]
    result: asyncio.Future[Snapshot]
    waiters: int = 0


class SharedSnapshots:
    def __init__(self, readers: Readers, registered: Mapping[str, str | SnapshotCallback]) -> None:
        self._readers = readers
        self._registered = registered
        self._cache: dict[Hashable, _Shared] = {}

    def __contains__(self, name: str) -> bool:
        return name == snapshots.LATEST or name in self._registered

    async def get(self, wanted: Wanted) -> Snapshot:
        """Try the snapshot that anyone may share, then that of viewers like this, then its own."""
        viewer = wanted.viewer
        plain = wanted.subscription._replace(delta=False, presence=False)
        wanted = wanted._replace(subscription=plain)
        # A registered snapshot is given the claims, and may answer differently for any of them.
        given = _key(snapshots.given_claims(viewer)) if wanted.name in self._registered else None
        key: Hashable = (wanted.name, wanted.subscription, given)
        for _ in range(2):
            taken_for, snapshot = await self._shared(key, wanted)
            likeness = _likeness(viewer, snapshot)
            if likeness == _likeness(taken_for, snapshot):
                return snapshot
            key = (key, likeness)
        return (await self._shared((key, _key(viewer.claims), viewer.client), wanted))[1]

    def forget(self, queue: str) -> None:
        for key, shared in list(self._cache.items()):
            begun = shared.job.running() or shared.job.done()
            if begun and any(each.queue == queue for each in shared.wanted.subscription.selections):
                del self._cache[key]

    async def _shared(self, key: Hashable, wanted: Wanted) -> tuple[Viewer, Snapshot]:
        if key not in self._cache:
            take = partial(snapshots.take, wanted=wanted, source=self._registered.get(wanted.name))
            job = self._readers.call(take, slow=True)
            new = self._cache[key] = _Shared(wanted, job, asyncio.wrap_future(job))
            new.result.add_done_callback(lambda _: self._expire_later(key, new))
        shared = self._cache[key]
        shared.waiters += 1
        try:
            await asyncio.wait([shared.result])  # A plain await would cancel it for the others.
        finally:
            shared.waiters -= 1
            if not shared.waiters and shared.job.cancel():  # Only if it has not begun.
                self._expire(key, shared)
        return shared.wanted.viewer, shared.result.result()

    def _expire_later(self, key: Hashable, shared: _Shared) -> None:
        failed = shared.result.cancelled() or shared.result.exception()
        shared.result.get_loop().call_later(
            0 if failed else CACHE_SECONDS, self._expire, key, shared
        )

    def _expire(self, key: Hashable, shared: _Shared) -> None:
        if self._cache.get(key) is shared:
            del self._cache[key]


def _likeness(viewer: Viewer, snapshot: Snapshot) -> Hashable:
    """All about a viewer that mattered to the events which this snapshot looked at."""
    return (
        viewer.names & snapshot.audiences,
        viewer.client if viewer.client in snapshot.excluded else None,
        _key(viewer.claims) if snapshot.asked_a_filter else None,
    )


def _key(claims: Claims) -> Hashable:
    try:
        return json.dumps(dict(claims), sort_keys=True)
    except (TypeError, ValueError):
        return object()  # There is no telling whether such claims equal any others.
