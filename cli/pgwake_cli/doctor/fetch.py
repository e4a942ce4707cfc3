"""One GET, with a limit on its whole time and size. It follows no redirect."""

import http.client
import json
import time
import zlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from pgwake_cli.doctor.deadline import cut_after

_MAX_BYTES = 1 << 20
DECODED = ("", "identity", "gzip", "deflate")


@dataclass
class Answer:
    status: int | None = None  # None: not even the head came in time.
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    seconds: float = 0
    timed_out: bool = False

    @property
    def encoding(self) -> str:
        return self.headers.get("content-encoding", "").lower()

    @property
    def json(self) -> dict[str, Any]:
        return json_object(self.body)


def json_object(text: bytes) -> dict[str, Any]:
    """Empty for anything else."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


class Unreachable(Exception):
    """Its cause is the reason."""


def fetch(
    url: str,
    timeout: float,
    headers: dict[str, str] | None = None,
    enough: Callable[[bytes], object] = lambda _: False,
) -> Answer:
    """Read until the body ends, or is `enough`, or the time is up."""
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    target = f"{parts.path}?{parts.query}".removesuffix("?")
    answer = Answer()
    with closing(kind(parts.netloc, timeout=timeout)) as conn:
        try:
            conn.connect()
        except OSError as error:
            raise Unreachable from error
        began = time.monotonic()
        conn.sock.settimeout(timeout + 1)
        with cut_after(timeout, conn.sock.fileno()) as expired:
            try:
                conn.request(
                    "GET", target, headers={"User-Agent": "pgwake-doctor", **(headers or {})}
                )
                with conn.getresponse() as response:
                    _read(response, answer, enough)
            except (OSError, http.client.HTTPException, zlib.error) as error:
                if answer.status is None and not expired.is_set():
                    raise Unreachable from error
            answer.seconds, answer.timed_out = time.monotonic() - began, expired.is_set()
    return answer


def _read(
    response: http.client.HTTPResponse, answer: Answer, enough: Callable[[bytes], object]
) -> None:
    answer.status = response.status
    answer.headers = {name.lower(): value for name, value in response.getheaders()}
    if answer.encoding not in DECODED:
        return
    compressed = answer.encoding in ("gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Either kind of header.
    while len(answer.body) < _MAX_BYTES and not enough(answer.body):
        if not (data := response.read1(1 << 16)):
            return
        answer.body += inflater.decompress(data, _MAX_BYTES) if compressed else data
