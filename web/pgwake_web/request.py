"""Reading a request for /events."""

from functools import lru_cache
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qs

from pgwake.cursor import FINISHED, SNAPSHOT_ID, Start
from pgwake.errors import Error, quote
from pgwake.patterns import Pattern, parse_patterns, select
from pgwake.subscription import MAX_LAST, Subscription
from pgwake_web.refusal import Headers, Refusal

MAX_FILTERS = 100
_COMMON_BYTES = 1000

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_ON_LAG = {"catch_up": False, "drop": True}

_Params = dict[str, list[str]]


class Request(NamedTuple):
    streams: tuple[str, ...]  # The patterns as text, once each.
    patterns: list[Pattern]
    subscription: Subscription
    start: Start
    last: int | None
    snapshot: str | None
    drops: bool
    client: str | None
    token: str | None
    finished: bool  # It comes back with the id of the frame that said its streams had ended.

    @property
    def unplaced(self) -> list[str]:
        """The queues for which it gave no cursor."""
        queues = [selection.queue for selection in self.subscription.selections]
        return [] if self.start.invalid else [q for q in queues if q not in self.start.cursors]


class NoContent(Refusal):
    """The status that makes an EventSource stop without it being a failure."""

    def __init__(self) -> None:
        super().__init__(HTTPStatus.NO_CONTENT, "", "")
        self.body, self.headers = b"", [(b"cache-control", b"no-store")]


def missing_queue(error: Error) -> Refusal:
    return Refusal(HTTPStatus.NOT_FOUND, "missing_queue", str(error))


def parse(query: bytes, headers: Headers) -> Request:
    last_event_id = next((v for name, v in headers if name == b"last-event-id"), b"")
    is_common = len(query) + len(last_event_id) < _COMMON_BYTES and b"token" not in query
    return (_parse_common if is_common else _parse)(query, last_event_id.decode("latin-1"))


def _parse(query: bytes, last_event_id: str) -> Request:
    """Unknown parameters are ignored: EventSource polyfills and cache busters add their own."""
    params = parse_qs(
        query.decode(errors="surrogateescape"), keep_blank_values=True, errors="surrogateescape"
    )
    streams, patterns, subscription = _subscription(
        *(tuple(params.get(name, ())) for name in ("stream", "event", "tag")),
        envelope=_choice(params, "envelope", _BOOLEANS),
        delta=_choice(params, "delta", _BOOLEANS),
        presence=_choice(params, "presence", _BOOLEANS),
    )
    last, snapshot = _last(params), _one(params, "snapshot")
    start = Start.parse(params.get("since", ()), last_event_id)
    if start.from_oldest + (last is not None) + (snapshot is not None) > 1:
        raise _bad("since=start, last and snapshot each say where to begin. Pass only one.")
    if snapshot is not None and start.as_sent == SNAPSHOT_ID:
        start = Start({}, as_sent=SNAPSHOT_ID)
    return Request(
        streams,
        patterns,
        subscription,
        start,
        last,
        snapshot,
        drops=_choice(params, "on_lag", _ON_LAG),
        client=_one(params, "client"),
        token=_one(params, "token"),
        finished=subscription.can_finish and last_event_id.endswith(f"~{FINISHED}"),
    )


# A crowd mostly asks for the same thing, with or without tokens: check it once, and share that.
_parse_common = lru_cache(maxsize=256)(_parse)


@lru_cache(maxsize=256)
def _subscription(
    streams: tuple[str, ...],
    events: tuple[str, ...],
    tags: tuple[str, ...],
    envelope: bool,
    delta: bool,
    presence: bool,
) -> tuple[tuple[str, ...], list[Pattern], Subscription]:
    if not streams:
        raise _bad("name at least one stream or pattern, as in /events?stream=orders:*")
    try:
        patterns = parse_patterns(streams)
    except Error as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, "bad_pattern", str(error)) from None
    if len(events) + len(tags) > MAX_FILTERS:
        raise _bad(f"there are over the limit of {MAX_FILTERS} event and tag filters. Pass fewer.")
    if "" in events:
        raise _bad("event is empty. Pass a name, or leave it out.")
    for tag in tags:
        if ":" not in tag:
            raise _bad(f"tag cannot be {quote(tag)}. Pass KEY:VALUE, as in tag=region:eu")
    if delta and not envelope:
        raise _bad("a patch is sent in an envelope. Add envelope=true.")
    return (
        tuple(map(str, patterns)),
        patterns,
        Subscription(
            select(patterns), envelope, frozenset(events), frozenset(tags), delta, presence
        ),
    )


def _one(params: _Params, name: str) -> str | None:
    return params.get(name, [""])[-1] or None


def _choice(params: _Params, name: str, choices: dict[str, bool]) -> bool:
    given = _one(params, name)
    if given is not None and given.lower() not in choices:
        words = " or ".join(choice for choice in choices if not choice.isdigit())
        raise _bad(f"{name} cannot be {quote(given)}. Pass {words}.")
    return given is not None and choices[given.lower()]


def _last(params: _Params) -> int | None:
    given = _one(params, "last")
    if given is None:
        return None
    if not (given.isascii() and given.isdigit() and len(given) < 9 and int(given) <= MAX_LAST):
        raise _bad(f"last cannot be {quote(given)}. Pass a number up to the limit of 10,000.")
    return int(given)


def _bad(detail: str) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, "bad_parameter", detail)
