"""Reads of the log for clients that are behind the buffer. Those that need one page share it."""

from pgwake.cursor import Cursor
from pgwake.dispatch.client import Client
from pgwake.dispatch.feeds import Feed
from pgwake.dispatch.messages import LogRead
from pgwake.dispatch.outbox import Outbox
from pgwake.log import Read


class Replays:
    def __init__(self, read_limit: int, outbox: Outbox) -> None:
        self._read_limit = read_limit
        self._outbox = outbox
        self._sharing: dict[Read, list[Client]] = {}  # By the read, wherever it ends.

    def start(self, client: Client, cursor: Cursor, feed: Feed) -> None:
        queue, recent = feed.queue, feed.recent
        if (
            0 < recent.floor.position - cursor.position <= self._read_limit
            and not client.reads_alone
        ):
            # Close to the buffer, read every stream: the page can then serve the next client too.
            read = Read(queue, cursor, recent.floor.position)
        else:
            selection, forgiven = (
                client.subscription.selection(queue),
                client.forgiven.get(queue, 0),
            )
            read = Read(queue, cursor, recent.head.position, selection, forgiven, form=client.form)
        client.reading = True
        sharing = self._sharing.setdefault(read._replace(until=None), [])
        sharing.append(client)
        if len(sharing) == 1:
            self._outbox.tally.replay_reads += 1
            self._outbox.effects.reads.append(LogRead(read, live=False))

    def end(self, read: Read) -> list[Client]:
        """Returns the clients that waited for it."""
        return [c for c in self._sharing.pop(read._replace(until=None)) if not c.gone]
