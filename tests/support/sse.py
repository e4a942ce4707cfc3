"""A Server-Sent Events client that shares no code with the server."""

import gzip
import http.client
import json
import socket
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode


@dataclass
class Frame:
    id: str | None
    event: str | None
    data: str
    retry: int | None = None

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def is_control(self):
        return (self.event or "").startswith("pgwake.")


def parse(block):
    """One frame, by the HTML standard's rules."""
    frame, data = Frame(None, None, ""), []
    for line in block.decode().replace("\r\n", "\n").replace("\r", "\n").split("\n"):
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if name == "data":
            data.append(value)
        elif name in ("id", "event"):
            setattr(frame, name, value)
        else:
            assert name == "retry", f"unexpected line {line!r}"
            frame.retry = int(value)
    frame.data = "\n".join(data)
    return frame


def parse_all(data):
    *blocks, rest = data.split(b"\n\n")
    assert not rest
    return [parse(block) for block in blocks]


class Stream:
    """One request for /events."""

    def __init__(self, port, path, params, last_event_id=None, receive_buffer=None, segment=None):
        self.sock = socket.socket()
        self.sock.settimeout(20)
        if receive_buffer:
            self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        if segment:
            with suppress(OSError):  # Not every system lets it be set before connecting.
                self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, segment)
        self.sock.connect(("127.0.0.1", port))
        self.local_port = self.sock.getsockname()[1]
        request = http.client.HTTPConnection("127.0.0.1", port)
        request.sock = self.sock
        query = params if isinstance(params, str) else urlencode(params, doseq=True)
        headers = {} if last_event_id is None else {"Last-Event-ID": last_event_id}
        request.request("GET", f"{path}?{query}", headers={**headers, "Accept-Encoding": "gzip"})
        self.response = request.getresponse()
        self.status = self.response.status
        self.last_id = last_event_id
        self._partial = bytearray()
        self._frames = deque()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.response.close()
        self.sock.close()

    def error(self):
        body = self.response.read()
        return json.loads(
            gzip.decompress(body) if self.response.getheader("content-encoding") else body
        )

    def receive(self, size=1 << 18):
        """Take some bytes off the socket. Returns false at the end of the response."""
        try:
            data = self.response.read1(size)
        except (ConnectionError, http.client.IncompleteRead):
            return False
        seam = self._partial[-1:] + data
        self._partial += data
        if b"\n\n" in seam:  # A large frame comes in many pieces, and is searched only once.
            *blocks, self._partial = self._partial.split(b"\n\n")
            self._frames.extend(map(parse, blocks))
        return bool(data)

    def next(self):
        """The next frame, or None at the end of the response."""
        while not self._frames:
            if not self.receive():
                return None
        frame = self._frames.popleft()
        self.last_id = frame.id or self.last_id
        return frame

    def until(self, event):
        """The frames up to and including the next with this name."""
        frames = [self.next()]
        while frames[-1].event != event:
            frames.append(self.next())
        return frames

    def ready(self):
        """The data of the events before pgwake.ready, the first control event but heartbeats."""
        *before, _ = self.until("pgwake.ready")
        replayed = [frame for frame in before if frame.event != "pgwake.heartbeat"]
        assert not [frame for frame in replayed if frame.is_control]
        return [frame.json for frame in replayed]

    def events(self, count):
        """The next events, passing over heartbeats, statuses and pgwake.ready."""
        frames, deadline = [], time.monotonic() + 60
        while len(frames) < count:
            assert time.monotonic() < deadline, f"only {len(frames)} of {count} events came"
            frame = self.next()
            assert frame is not None, f"the stream ended after {len(frames)} events"
            if frame.event not in ("pgwake.heartbeat", "pgwake.status", "pgwake.ready"):
                assert not frame.is_control, frame
                frames.append(frame)
        return frames

    def data(self, count):
        return [frame.json for frame in self.events(count)]
