"""One snapshot for all who ask for it at about the same time and may see the same things."""

import asyncio
import json
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial

from pgwake import snapshots
from pgwake.audience import Viewer
from pgwake.snapshots import Snapshot, SnapshotCallback, Wanted
from pgwake.threads.readers import Readers

# A client that gets an older snapshot misses nothing: the events since then follow it.
CACHE_SECONDS = 1.0

# These differ between two tokens of one user. A snapshot is not shown them, so it can be shared.
_PER_TOKEN_CLAIMS = {"exp", "iat", "nbf", "jti"}


class SharedSnapshots:
    def __init__(self, readers: Readers, registered: Mapping[str, str | SnapshotCallback]) -> None:
        self._readers = readers
        self._registered = registered
        self._cache: dict[Hashable, tuple[Wanted, asyncio.Future[Snapshot]]] = {}

    def __contains__(self, name: str) -> bool:
        return name == snapshots.LATEST or name in self._registered

    async def get(self, wanted: Wanted) -> Snapshot:
        """Try the snapshot that anyone may share, then that of viewers like this, then its own."""
        claims = {k: v for k, v in wanted.viewer.claims.items() if k not in _PER_TOKEN_CLAIMS}
        viewer = replace(wanted.viewer, claims=claims)
        wanted = Wanted(wanted.name, wanted.subscription._replace(delta=False), viewer)
        # A registered snapshot is given the claims, and may answer differently for any of them.
        given = _claims_key(viewer) if wanted.name in self._registered else None
        key: Hashable = (wanted.name, wanted.subscription, given)
        for _ in range(2):
            taken_for, snapshot = await self._shared(key, wanted)
            likeness = _likeness(viewer, snapshot)
            if likeness == _likeness(taken_for, snapshot):
                return snapshot
            key = (key, likeness)
        return (await self._shared((key, _claims_key(viewer), viewer.client), wanted))[1]

    def forget(self, queue: str) -> None:
        for key, (wanted, _) in list(self._cache.items()):
            if any(selection.queue == queue for selection in wanted.subscription.selections):
                del self._cache[key]

    async def _shared(self, key: Hashable, wanted: Wanted) -> tuple[Viewer, Snapshot]:
        if key not in self._cache:
            take = partial(snapshots.take, wanted=wanted, source=self._registered.get(wanted.name))
            taking = asyncio.wrap_future(self._readers.call(take, slow=True))
            taking.add_done_callback(partial(self._expire_later, key))
            self._cache[key] = wanted, taking
        taken_for, taking = self._cache[key]
        await asyncio.wait([taking])  # Unlike a plain await, this leaves it running for the others.
        return taken_for.viewer, taking.result()

    def _expire_later(self, key: Hashable, taking: asyncio.Future[Snapshot]) -> None:
        def expire() -> None:
            if key in self._cache and self._cache[key][1] is taking:
                del self._cache[key]

        taking.get_loop().call_later(0 if taking.exception() else CACHE_SECONDS, expire)


def _likeness(viewer: Viewer, snapshot: Snapshot) -> Hashable:
    """All about a viewer that mattered to the events which this snapshot looked at."""
    return (
        viewer.names & snapshot.audiences,
        viewer.client if viewer.client in snapshot.excluded else None,
        _claims_key(viewer) if snapshot.asked_a_filter else None,
    )


def _claims_key(viewer: Viewer) -> Hashable:
    try:
        return json.dumps(viewer.claims, sort_keys=True)
    except (TypeError, ValueError):
        return object()  # There is no telling whether such claims equal any others.
