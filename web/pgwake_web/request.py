"""Reading a request for /events, and deciding whether it is allowed."""

from collections.abc import Sequence
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import parse_qs

from pgwake.cursor import Start
from pgwake.dispatch.messages import Subscription
from pgwake.errors import Error, quote
from pgwake.patterns import Pattern, parse_patterns, select
from pgwake_web.refusal import Headers, Refusal

# Ignoring one of these would send something other than what was asked for. Any other unknown
# parameter is ignored, since EventSource polyfills and cache busters add their own.
_UNSUPPORTED = {"last", "snapshot", "event", "tag", "delta", "presence", "on_lag"}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Gate:
    def __init__(self, public: Sequence[str]) -> None:
        self._all_public = "*" in public
        self._public = [Pattern.parse(pattern) for pattern in public]
        # A crowd mostly asks for the same thing: check it once, and share the result.
        self._subscription = lru_cache(maxsize=256)(self._check)

    def admit(self, query: bytes, headers: Headers) -> tuple[Subscription, Start]:
        params = parse_qs(
            query.decode(errors="surrogateescape"), keep_blank_values=True, errors="surrogateescape"
        )
        if unsupported := _UNSUPPORTED & params.keys():
            detail = f'this server does not support the parameter "{min(unsupported)}". Remove it.'
            raise Refusal(HTTPStatus.BAD_REQUEST, "bad_parameter", detail)
        streams, envelope = params.get("stream", ()), params.get("envelope", ["false"])[-1]
        last_event_id = next((value for name, value in headers if name == b"last-event-id"), b"")
        start = Start.parse(params.get("since", ()), last_event_id.decode("latin-1"))
        return self._subscription(tuple(streams), envelope), start

    def _check(self, streams: tuple[str, ...], envelope: str) -> Subscription:
        if not streams:
            detail = "name at least one stream or pattern, as in /events?stream=orders:*"
            raise Refusal(HTTPStatus.BAD_REQUEST, "bad_parameter", detail)
        if envelope.lower() not in _BOOLEANS:
            detail = f"envelope cannot be {quote(envelope)}. Pass true or false."
            raise Refusal(HTTPStatus.BAD_REQUEST, "bad_parameter", detail)
        try:
            patterns = parse_patterns(streams)
        except Error as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, "bad_pattern", str(error)) from None
        for pattern in patterns:
            if not (self._all_public or any(public.covers(pattern) for public in self._public)):
                detail = (
                    f"{quote(str(pattern))} is not public. Ask for less, or cover it with a "
                    "pattern in the server's --public (in create_app: public=[...])."
                )
                raise Refusal(HTTPStatus.UNAUTHORIZED, "unauthorized", detail)
        return Subscription(select(patterns), _BOOLEANS[envelope.lower()])
