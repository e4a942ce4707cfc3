"""Who is sent what, and when. `handle` takes messages; `take_effects` returns what to do.

Invariants:

1. A client's cursor in a queue moves only over events that were sent to it or do not match it.
   The one exception is a resync, which tells it so.
2. A live client has no cursors of its own: in each of its queues it stands at the feed's head.
   So it goes live only there, and takes those heads as its cursors when it falls behind.
3. Nothing is kept for a client but its cursors. One that is behind reads on from the recent-events
   buffer or the log, a page at a time, whenever its socket has room.
4. Only a read of the log can refuse a cursor. What a feed remembers may be stale.
"""

from collections import OrderedDict
from typing import NamedTuple, assert_never

from pgwake import frames
from pgwake.cursor import Cursor, join
from pgwake.dispatch.client import Client
from pgwake.dispatch.feed import Feed
from pgwake.dispatch.messages import (
    Blocked,
    Close,
    Connect,
    Disconnect,
    Effects,
    Flushed,
    LogRead,
    Message,
    ReadDone,
    Refuse,
    Send,
    Sink,
    Stop,
    Tick,
    Wake,
    Writable,
)
from pgwake.dispatch.recent import Bounds, Recent
from pgwake.dispatch.registry import Registry
from pgwake.errors import Error, MissingQueue
from pgwake.frames import CloseReason
from pgwake.log import Entry, Page, Read
from pgwake.patterns import Selection

RETRY_SECONDS = 0.5
CHUNK_BYTES = 256 << 10
# Live reads pause while this many batches of theirs wait for the sockets, so that frames cannot
# pile up. So, by a count of its own, does catching up.
MAX_UNFLUSHED = 2
# The events that one batch examines for clients that are catching up. A live event waits for no
# more than a few such batches, however many clients are behind.
BATCH_EVENTS = 2000


class Tuning(NamedTuple):
    heartbeat: float = 15
    read_limit: int = 500
    unlisten_after: float = 30
    recent: Bounds = Bounds()


class Dispatcher:
    def __init__(self, tuning: Tuning, now: float) -> None:
        self._tuning = tuning
        self._now = now
        self._clients: dict[Sink, Client] = {}
        self._feeds: dict[str, Feed] = {}
        self._registry = Registry()
        self._due: dict[str, Feed] = {}  # Feeds that need a live read.
        # Replay reads under way. Clients that need the same page share one.
        self._replays: dict[tuple[Cursor | None, Selection | None], list[Client]] = {}
        self._heartbeats: OrderedDict[Client, float] = OrderedDict()  # Soonest first.
        self._turns: OrderedDict[Client, None] = OrderedDict()  # Clients that can catch up now.
        self._examined = 0
        self._unflushed = {True: 0, False: 0}  # By Flushed.live.
        self._effects = Effects()

    def handle(self, message: Message) -> None:
        match message:
            case Wake(queue, head, _):
                self._wake(queue, head)
            case ReadDone(request, result) if request.live:
                self._live_read_done(self._feeds[request.read.queue], result)
            case ReadDone(request, result):
                self._replay_read_done(request.read, result)
            case Flushed(live):
                self._unflushed[live] -= 1
            case Connect():
                client = self._clients[message.sink] = Client(*message)
                self._connect(client)
            case Disconnect(sink) | Blocked(sink) | Writable(sink) if sink not in self._clients:
                pass  # We closed it first.
            case Disconnect(sink):
                self._forget(self._clients[sink])
            case Blocked(sink):
                self._clients[sink].blocked = True
                self._fall_behind(self._clients[sink])
            case Writable(sink):
                self._clients[sink].blocked = False
                self._turns[self._clients[sink]] = None
            case Tick(now):
                self._now = now
                self._send_heartbeats()
                self._sweep_feeds()
            case Stop():
                for client in list(self._clients.values()):
                    self._close(client, CloseReason.STOPPING)
            case _:
                assert_never(message)

    def take_effects(self) -> Effects:
        if self._turns and self._unflushed[False] < MAX_UNFLUSHED:
            self._examined = 0
            while self._turns and self._examined < BATCH_EVENTS:
                self._examined += 10  # What a turn itself costs.
                self._catch_up(self._turns.popitem(last=False)[0])
            if self._turns or self._examined >= BATCH_EVENTS:
                self._pace(live=False)
        if self._unflushed[True] < MAX_UNFLUSHED:
            for feed in self._due.values():
                self._effects.reads.append(
                    LogRead(Read(feed.queue, feed.begin_read(), known_revision=0), live=True)
                )
            self._due.clear()
        effects, self._effects = self._effects, Effects()
        return effects

    def _pace(self, live: bool) -> None:
        self._unflushed[live] += 1
        self._effects.deliveries.append(Flushed(live))

    # Connecting, in five steps. A client that has fallen behind takes the last three again.

    def _connect(self, client: Client) -> None:
        for queue in client.queues:
            # 1. Make sure that the queue is listened to.
            if queue not in self._feeds:
                self._feeds[queue] = Feed(queue)
                self._effects.listen[queue] = True
            # 2. Register with its feed, whose buffer now collects the events in flight.
            self._feeds[queue].clients[client] = None
        feeds = [self._feeds[queue] for queue in client.queues]
        if unopened := [feed for feed in feeds if not feed.is_open]:
            self._park(client, unopened[0])
            return
        self._place(client, feeds)
        self._turns[client] = None

    def _catch_up(self, client: Client) -> None:
        if client.blocked or client.reading or not client.cursors:
            return
        if page := client.page:
            client.page = None
            self._advance(client, page.entries, page.reached, confirm=True)
            return
        for queue, cursor in list(client.cursors.items()):
            recent = self._feeds[queue].recent
            if cursor == recent.head:
                continue
            client.cursors[queue] = client.cursors.pop(queue)  # Its queues take turns.
            # 3. Read the log after the cursor and send it, until the buffer takes over.
            if not recent.holds(cursor):
                self._read_log(client, cursor, recent)
                return
            # 4. Drain the buffer, skipping what the cursor has passed.
            entries, reached = recent.after(cursor, self._tuning.read_limit, CHUNK_BYTES)
            self._advance(client, entries, reached, confirm=reached != recent.head)
            if client.blocked:
                return
        # 5. Move to the registry.
        self._go_live(client)

    def _place(self, client: Client, feeds: list[Feed]) -> None:
        """Give a new client its first cursors."""
        start = client.start
        for feed in feeds:
            fallback = feed.oldest if start.from_oldest else feed.recent.head
            client.cursors[feed.queue] = start.cursors.get(feed.queue, fallback)
        unplaced = frozenset(client.cursors.keys() - start.cursors.keys())
        client.resumed = not unplaced
        if start.from_oldest:
            client.at_oldest = unplaced
        self._heartbeats[client] = self._now + self._tuning.heartbeat
        if start.invalid:
            for feed in feeds:
                # A client that is cut off between two of these must be told again.
                cursor = self._id(client) if feed is feeds[-1] else start.as_sent
                frame = frames.control("resync", cursor, queue=feed.queue, reason="invalid")
                self._send(client, frame)

    def _read_log(self, client: Client, cursor: Cursor, recent: Recent) -> None:
        if 0 < recent.floor.position - cursor.position <= self._tuning.read_limit:
            # Close to the buffer, read every stream: the page then serves the next client too.
            read = Read(cursor.queue, cursor, recent.floor.position)
        else:
            read = Read(cursor.queue, cursor, recent.head.position, client.selection(cursor.queue))
        client.reading = True
        if not client.ready and not client.sent:
            self._send(client, b"")  # Start the response now, however long the replay takes.
        sharing = self._replays.setdefault((read.after, read.selection), [])
        sharing.append(client)
        if len(sharing) == 1:
            self._effects.reads.append(LogRead(read, live=False))

    def _replay_read_done(self, read: Read, result: Page | Error) -> None:
        clients = [c for c in self._replays.pop((read.after, read.selection)) if not c.gone]
        if not clients:
            return
        feed = self._feeds[read.queue]
        if isinstance(result, Error):
            feed.parked += clients
            feed.retry_at = self._now + RETRY_SECONDS
            return
        if read.after and not read.selection and not result.problem:
            feed.recent.prepend(read.after, result, self._now)
            feed.recent.forget_through(feed.oldest.position)
        for client in clients:
            client.reading = False
            if result.problem:
                self._resync(client, result)
            elif result.reached != read.after:
                client.page = result
            elif not feed.recent.holds(result.reached):
                self._park(client, feed)  # Its cursor is good, so the feed is the one behind.
            self._turns[client] = None

    def _advance(
        self, client: Client, entries: list[Entry], reached: Cursor, confirm: bool
    ) -> None:
        """Send the entries that match, and move the scan cursor past them all."""
        selection = client.selection(reached.queue)
        matching = [entry for entry in entries if selection.matches(entry.stream)]
        others = [cursor for queue, cursor in client.cursors.items() if queue != reached.queue]
        client.cursors[reached.queue] = reached
        client.at_oldest -= {reached.queue}
        client.sent += len(matching)
        self._examined += len(entries)
        client.blocked |= confirm
        if matching or confirm:
            data = frames.events(matching, client.subscription.envelope, others)
            self._send(client, data, confirm)

    def _resync(self, client: Client, page: Page) -> None:
        queue = page.head.queue
        if queue in client.at_oldest:
            client.cursors[queue] = page.oldest
            return
        client.cursors[queue] = page.reached if client.start.from_oldest else page.head
        client.resumed = False
        frame = frames.control("resync", self._id(client), queue=queue, reason=page.problem)
        self._send(client, frame)

    def _go_live(self, client: Client) -> None:
        client.group = self._registry.add(client.sink, client.subscription)
        client.sent -= client.group.sent
        client.cursors.clear()
        client.at_oldest = frozenset()
        if not client.ready:
            client.ready = True
            data = {"connection": client.connection_id, "resumed": client.resumed}
            self._send(client, frames.control("ready", self._id(client), **data))

    def _fall_behind(self, client: Client) -> None:
        if client.group is not None:
            client.cursors = {queue: self._feeds[queue].recent.head for queue in client.queues}
            client.sent += client.group.sent
            self._registry.remove(client.sink, client.group)
            client.group = None

    # Following the logs.

    def _wake(self, queue: str, head: Cursor | None) -> None:
        feed = self._feeds.get(queue)
        if feed is None:
            return
        if feed.reading:
            feed.announced.add(head)
        elif not feed.is_open or head != feed.recent.head:
            self._due[queue] = feed

    def _park(self, client: Client, feed: Feed) -> None:
        """Have the client go on after a live read that begins later than now."""
        client.reading = True
        feed.parked.append(client)
        self._wake(feed.queue, None)

    def _live_read_done(self, feed: Feed, result: Page | Error) -> None:
        awaiting = feed.end_read()
        if isinstance(result, MissingQueue):
            self._queue_is_missing(feed, awaiting, result)
        elif isinstance(result, Error):
            self._live_read_failed(feed, awaiting)
        else:
            if result.problem or not feed.is_open:
                self._restart(feed, result)
            else:
                self._fan_out(feed, result)
            if feed.recent.head != result.head or feed.missed_a_wake():
                self._due[feed.queue] = feed
            for client in awaiting:
                client.reading = False
                if client.opening:
                    self._connect(client)
                else:
                    self._turns[client] = None

    def _fan_out(self, feed: Feed, page: Page) -> None:
        # Groups that differ only in streams with no news get the same bytes, not a copy each.
        encoded: dict[tuple[object, ...], bytes] = {}
        for group, entries in self._registry.match(feed.queue, page.entries).items():
            selections, envelope = group.subscription
            others = [self._feeds[s.queue].recent.head for s in selections if s.queue != feed.queue]
            group.sent += len(entries)
            key = (envelope, *others, *map(id, entries))
            if key not in encoded:
                encoded[key] = frames.events(entries, envelope, others)
            self._effects.deliveries.append(Send(tuple(group.sinks), encoded[key]))
        if encoded:
            self._pace(live=True)
        feed.oldest = page.oldest
        feed.recent.append(page, self._now)
        feed.recent.forget_through(page.oldest.position)

    def _restart(self, feed: Feed, page: Page) -> None:
        """Follow the log from its head. Live clients learn of any loss from reads of their own."""
        for client in feed.clients:
            self._fall_behind(client)
            self._turns[client] = None
        feed.recent = Recent(page.head, self._tuning.recent)
        feed.oldest, feed.is_open = page.oldest, True

    def _live_read_failed(self, feed: Feed, awaiting: list[Client]) -> None:
        """Streams that have begun outlast the database's absence. The others come back later."""
        feed.retry_at = self._now + RETRY_SECONDS
        waiting, feed.parked = awaiting + feed.parked, []
        for client in waiting:
            if client.gone:
                continue
            if client.opening:
                self._close(client, CloseReason.UNAVAILABLE)
            else:
                feed.parked.append(client)

    def _queue_is_missing(self, feed: Feed, awaiting: list[Client], error: MissingQueue) -> None:
        for client in awaiting:
            if client.opening:
                self._effects.deliveries.append(Refuse(client.sink, error))
                self._forget(client)
        for client in [client for client in feed.clients if not client.opening]:
            self._close(client, CloseReason.QUEUE_DROPPED)
        # Whoever is left came after the read began, perhaps after creating the queue.
        feed.is_open = False
        if feed.clients:
            self._due[feed.queue] = feed
        else:
            self._drop_feed(feed)

    def _sweep_feeds(self) -> None:
        for feed in list(self._feeds.values()):
            if feed.is_open:
                feed.recent.expire(self._now)
            if feed.reading:
                continue
            if not feed.clients and self._now - feed.idle_since >= self._tuning.unlisten_after:
                self._drop_feed(feed)
            elif feed.retry_at is not None and self._now >= feed.retry_at:
                self._due[feed.queue] = feed

    def _drop_feed(self, feed: Feed) -> None:
        del self._feeds[feed.queue]
        self._due.pop(feed.queue, None)
        self._effects.listen[feed.queue] = False

    # Heartbeats and endings.

    def _send_heartbeats(self) -> None:
        while self._heartbeats:
            client, due = next(iter(self._heartbeats.items()))
            if due > self._now:
                break
            self._heartbeats[client] = self._now + self._tuning.heartbeat
            self._heartbeats.move_to_end(client)
            if not client.blocked:
                sent = client.sent + (client.group.sent if client.group else 0)
                frame = frames.control("heartbeat", self._id(client), sent=sent, dropped=0)
                self._send(client, frame)

    def _close(self, client: Client, reason: CloseReason) -> None:
        self._effects.deliveries.append(Close(client.sink, frames.close(self._id(client), reason)))
        self._forget(client)

    def _forget(self, client: Client) -> None:
        client.gone = True
        del self._clients[client.sink]
        self._heartbeats.pop(client, None)
        self._turns.pop(client, None)
        if client.group is not None:
            self._registry.remove(client.sink, client.group)
        for queue in client.queues:
            del self._feeds[queue].clients[client]
            self._feeds[queue].idle_since = self._now

    def _id(self, client: Client) -> str:
        """The cursor from which the client would resume now."""
        if client.group is not None:
            return join(self._feeds[queue].recent.head for queue in client.queues)
        return join(client.cursors.values()) or client.start.as_sent

    def _send(self, client: Client, data: bytes, confirm: bool = False) -> None:
        self._effects.deliveries.append(Send((client.sink,), data, confirm))
