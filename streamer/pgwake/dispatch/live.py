"""Sending to the connections that are live, and noticing when their streams have ended."""

from pgwake import frames
from pgwake.cursor import Cursor
from pgwake.dispatch.client import Client
from pgwake.dispatch.feeds import Feeds
from pgwake.dispatch.group import Group
from pgwake.dispatch.messages import EndedFound, FindEnded, Send, Sink
from pgwake.dispatch.outbox import Outbox
from pgwake.dispatch.registry import Registry
from pgwake.errors import Error
from pgwake.log import Entry


class Live:
    def __init__(self, feeds: Feeds, outbox: Outbox) -> None:
        self._feeds = feeds
        self._outbox = outbox
        self._registry = Registry()
        self._failed: list[FindEnded] = []

    def add(self, client: Client) -> None:
        """The client must stand at the head of each of its feeds."""
        group = self._registry.group(client.subscription)
        if not group.members and client.subscription.can_finish:
            for selection in client.subscription.selections:
                # Most queues have no final event, and their subscribers are spared this read.
                if (feed := self._feeds[selection.queue]).has_finals:
                    self._outbox.effects.reads.append(FindEnded(group, selection, feed.recent.head))
        group.add(client)
        client.live = True
        client.cursors.clear()
        client.forgiven.clear()

    def remove(self, client: Client) -> None:
        """Give the client cursors of its own again."""
        if client.live:
            client.live = False
            client.cursors = {head.queue: head for head in self.heads(client)}
            group = self._registry.group(client.subscription)
            group.remove(client)
            if not group.members:
                self._registry.discard(group)

    def heads(self, client: Client) -> list[Cursor]:
        return [self._feeds[queue].recent.head for queue in client.queues]

    def sent(self, client: Client) -> int:
        return client.sent + (self._registry.group(client.subscription).sent if client.live else 0)

    def fan_out(self, queue: str, entries: list[Entry]) -> list[Client]:
        """Send a page's events. Returns the clients whose streams have all ended with it."""
        finished: list[Client] = []
        # Connections that are sent the same frames get the same bytes, not a copy each.
        sends: dict[tuple[object, ...], tuple[bytes, list[Sink]]] = {}

        def recipients(tails: list[bytes], others: list[Cursor]) -> list[Sink]:
            key = (*others, *map(id, tails))
            if key not in sends:
                sends[key] = (frames.events(tails, others), [])
            return sends[key][1]

        for group, matched in self._registry.match(queue, entries).items():
            wants = group.subscription
            others = [
                self._feeds[s.queue].recent.head for s in wants.selections if s.queue != queue
            ]
            common, own = group.share_out([e for e in matched if wants.passes_filters(e)])
            if common and wants.delta:  # Each has bases of its own.
                own = {client: own.get(client, common) for client in group.members.values()}
            elif common:
                rest = (
                    (s for s, c in group.members.items() if c not in own) if own else group.members
                )
                recipients(frames.tails(common, wants.envelope), others).extend(rest)
            for client, its in own.items():
                if its:
                    tails = frames.tails(its, wants.envelope, client.bases)
                    recipients(tails, others).append(client.sink)
            if wants.can_finish:
                group.ended |= {e.stream: e.rules.final for e in matched if not e.rules.transient}
                if group.finished:
                    finished += group.members.values()

        if sends:
            self._outbox.effects.deliveries += [Send(sinks, data) for data, sinks in sends.values()]
            self._outbox.end_batch(live=True)
        return finished

    def ended_found(self, message: EndedFound) -> list[Client]:
        """Returns the clients whose streams turn out to have all ended."""
        request, streams = message
        group = request.asker
        assert isinstance(group, Group)
        if isinstance(streams, Error):
            self._failed.append(request)
            return []
        # What the group has seen live since it asked is newer.
        group.ended = dict.fromkeys(streams, True) | group.ended
        return list(group.members.values()) if group.finished else []

    def retry_failed(self) -> None:
        failed, self._failed = self._failed, []
        self._outbox.effects.reads += [
            request
            for request in failed
            if isinstance(request.asker, Group) and request.asker.members
        ]
