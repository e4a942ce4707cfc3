"""Subscribers that do what an EventSource does: reconnect anywhere, with the last id they saw."""

import asyncio
import json
import random
import socket
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

from tests.chaos.history import GROUPS, QUEUES, STREAMS, USERS, Record, Resync
from tests.support import sse
from tests.support.tokens import token

_PATTERNS = [*STREAMS, *(f"{queue}:{start}*" for queue in QUEUES for start in ("", "a:", "b:"))]
_COMMON = [f"{QUEUES[0]}:*"]  # Clients that have the same patterns share frames.
# With no heartbeat for this long, a client takes its server for dead.
_PATIENCE_SECONDS = 6


class Client:
    def __init__(self, number, world, since, seed):
        self._world = world
        self._chance = chance = random.Random(f"{seed} client {number}")
        user, groups = str(number % USERS), chance.sample(GROUPS, chance.randint(0, 2))
        patterns = chance.sample(_PATTERNS, chance.randint(1, 3)) if number % 4 else _COMMON
        self.record = Record(f"client {number}", patterns, frozenset([f"user:{user}", *groups]))
        self._enveloped = chance.random() < 0.5
        granted = token(sub=user, groups=groups, subscribe=patterns, expires_in=86400)
        query = {"stream": patterns, "since": since, "envelope": self._enveloped, "token": granted}
        self._path = f"/events?{urlencode(query, doseq=True)}"
        self._last_id = ""
        self.connects = 0
        self.stalled_until = self.away_until = 0

    def has_reached(self, heads):
        positions = _positions(self._last_id)
        return bool(positions) and all(positions[queue] >= heads[queue] for queue in positions)

    async def run(self):
        while True:
            await asyncio.sleep(max(self._chance.uniform(0, 0.5), self.away_until - time.time()))
            with suppress(OSError), socket.socket() as sock:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 << 10)
                sock.setblocking(False)
                await self._listen(sock)

    async def _listen(self, sock):
        loop = asyncio.get_running_loop()
        port = self._chance.choice(self._world.servers).port
        resume = f"Last-Event-ID: {self._last_id}\r\n" if self._last_id else ""
        request = f"GET {self._path} HTTP/1.1\r\nHost: chaos\r\n{resume}\r\n"
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await loop.sock_connect(sock, ("127.0.0.1", port))
            await loop.sock_sendall(sock, request.encode())
        unread, head = b"", None
        while time.time() >= self.away_until:
            if time.time() < self.stalled_until:
                await asyncio.sleep(self.stalled_until - time.time())
            async with asyncio.timeout(_PATIENCE_SECONDS):
                if not (more := await loop.sock_recv(sock, 1 << 16)):
                    return
            unread += more
            if head is None and b"\r\n\r\n" in unread:
                head, _, unread = unread.partition(b"\r\n\r\n")
                assert head.startswith(b"HTTP/1.1 200"), (head, unread)  # A browser would give up.
                self.connects += 1
            *blocks, unread = unread.split(b"\n\n")
            for block in blocks:
                self._take(sse.parse(block))

    def _take(self, frame):
        record, self._last_id = self.record, frame.id or self._last_id
        if not frame.is_control:
            record.ids.append((frame.json["data"] if self._enveloped else frame.json)["id"])
        elif frame.event == "pgwake.resync":
            queue, reason = (json.loads(frame.data)[name] for name in ("queue", "reason"))
            position = _positions(frame.id)[queue]
            record.resyncs.append(Resync(len(record.ids), queue, reason, position, time.time()))


@contextmanager
def running(clients):
    """On an event loop in a thread. Whatever made one of them fail is raised at the end."""
    loop = asyncio.new_event_loop()
    tasks = [loop.create_task(client.run()) for client in clients]
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait(tasks)])
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(lambda: [task.cancel() for task in tasks])
        thread.join()
        loop.close()
        for task in tasks:
            with suppress(asyncio.CancelledError):
                task.result()


def _positions(cursor):
    parts = (part.split(".") for part in cursor.split("~") if part)
    return {queue: int(position) for queue, _, position, _ in parts}
