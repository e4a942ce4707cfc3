"""The registry of live connections, in which matching costs by matches, not by subscribers."""

from collections import Counter
from dataclasses import dataclass, field

from pgwake.dispatch.messages import Sink, Subscription
from pgwake.log import Entry
from pgwake.patterns import Selection


@dataclass(slots=True, eq=False)
class Group:
    """The live connections that have one subscription."""

    subscription: Subscription
    sinks: dict[Sink, None] = field(default_factory=dict)
    sent: int = 0


class _Index:
    """One queue's groups, by the streams and prefixes that they select."""

    def __init__(self) -> None:
        self.groups: dict[Group, None] = {}
        self._by_stream: dict[str, dict[Group, None]] = {}
        self._by_prefix: dict[str, dict[Group, None]] = {}
        self._prefix_lengths: Counter[int] = Counter()

    def add(self, group: Group, selection: Selection) -> None:
        self.groups[group] = None
        for stream in selection.streams:
            self._by_stream.setdefault(stream, {})[group] = None
        for prefix in selection.prefixes:
            self._by_prefix.setdefault(prefix, {})[group] = None
        self._prefix_lengths.update(map(len, selection.prefixes))

    def remove(self, group: Group, selection: Selection) -> None:
        del self.groups[group]
        for table, keys in (
            (self._by_stream, selection.streams),
            (self._by_prefix, selection.prefixes),
        ):
            for key in keys:
                del table[key][group]
                if not table[key]:
                    del table[key]
        self._prefix_lengths -= Counter(map(len, selection.prefixes))

    def wanting(self, stream: str) -> dict[Group, None]:
        groups = dict(self._by_stream.get(stream, ()))
        for length in self._prefix_lengths:
            groups.update(self._by_prefix.get(stream[:length], ()))
        return groups


class Registry:
    def __init__(self) -> None:
        self._groups: dict[Subscription, Group] = {}
        self._indexes: dict[str, _Index] = {}

    def add(self, sink: Sink, subscription: Subscription) -> Group:
        group = self._groups.get(subscription)
        if group is None:
            group = self._groups[subscription] = Group(subscription)
            for selection in subscription.selections:
                if selection.queue not in self._indexes:
                    self._indexes[selection.queue] = _Index()
                self._indexes[selection.queue].add(group, selection)
        group.sinks[sink] = None
        return group

    def remove(self, sink: Sink, group: Group) -> None:
        del group.sinks[sink]
        if not group.sinks:
            del self._groups[group.subscription]
            for selection in group.subscription.selections:
                index = self._indexes[selection.queue]
                index.remove(group, selection)
                if not index.groups:
                    del self._indexes[selection.queue]

    def match(self, queue: str, entries: list[Entry]) -> dict[Group, list[Entry]]:
        """The entries that each group is to get, in order and once each."""
        matched: dict[Group, list[Entry]] = {}
        if index := self._indexes.get(queue):
            wanting = {stream: index.wanting(stream) for stream in {e.stream for e in entries}}
            for entry in entries:
                for group in wanting[entry.stream]:
                    matched.setdefault(group, []).append(entry)
        return matched
