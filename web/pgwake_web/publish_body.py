"""What the body of a POST /publish asks for."""

import io
import re
from typing import Any

from pgwake import exact_json, saved_json
from pgwake.drafts import Draft, Options, given, storable
from pgwake.errors import Error, quote
from pgwake.patterns import Pattern

_HEADERS = ("event", "tags", *Options.__annotations__)
_FIELDS = ("stream", "data", "text", *_HEADERS)
_EXAMPLE = '{"stream": "orders:42", "data": {"status": "paid"}}'
# An object, and then a line that starts or follows a whole one: no indented document looks so.
_LIKE_LINES = re.compile(r"\s*+\{(?:[^\n]*\}[ \t]*\n\s*\S|.*?\n\ufeff?\{)", re.DOTALL)


def parse_body(body: bytes, content_type: str, user: str | None) -> tuple[list[Draft], bool]:
    """The events, and whether they came as one object rather than an array or JSON Lines."""
    if "ndjson" in content_type or "jsonl" in content_type:
        return _lines(body, user), False
    text = saved_json.read_text(io.BytesIO(body))
    if not text.strip():
        raise Error(f"the body is empty. Send an event such as {_EXAMPLE}, or an array of them.")
    try:
        value = saved_json.parse(text, "Send an object, an array of them, or one on each line")
    except Error:
        if not _LIKE_LINES.match(text):
            raise
        return _lines(body, user), False
    if isinstance(value, list):
        return [_named(f"element {n}", each, user) for n, each in enumerate(value, 1)], False
    return [_draft("", value, user)], True


def _lines(body: bytes, user: str | None) -> list[Draft]:
    lines = saved_json.read_lines(io.BytesIO(body))
    return [_named(f"line {number}", value, user) for number, _, value in lines]


def _named(where: str, fields: Any, user: str | None) -> Draft:
    try:
        return _draft(where, fields, user)
    except Error as error:
        raise Error(f"{where}: {error}") from None


def _draft(where: str, fields: Any, user: str | None) -> Draft:
    if not isinstance(fields, dict):
        raise Error(f"an event is an object, such as {_EXAMPLE}.")
    if unknown := fields.keys() - _FIELDS:
        raise Error(f"unknown field {quote(min(unknown))}. The fields are {', '.join(_FIELDS)}.")
    headers = given({name: fields.get(name) for name in _HEADERS})
    if not isinstance(info := headers.get("info", {}), dict):
        raise Error('"info" is not an object. Pass one such as {"app": "billing"}.')
    headers["info"] = {**info, "user": user}
    message = _message(fields)
    if fields.get("text") is not None:
        headers["text"] = True
    return Draft(
        _stream(fields.get("stream")),
        _json("data", message),
        _json("event", headers),
        headers.get("idempotency_key"),
        where,
    )


def _stream(stream: object) -> str:
    if not isinstance(stream, str):
        raise Error(f'"stream" is missing or not a string. Send an event such as {_EXAMPLE}.')
    if not stream or "*" in stream:
        raise Error(f'{quote(stream)} is not a valid stream name. Use 1 to 255 bytes, with no "*".')
    return Pattern.parse(stream).text


def _message(fields: dict[str, Any]) -> Any:
    text = fields.get("text")
    if text is None and "data" in fields:
        return fields["data"]
    if not isinstance(text, str) or fields.get("data") is not None:
        raise Error('an event needs either "data", any JSON, or "text", a string. Give just one.')
    return text


def _json(what: str, value: Any) -> str:
    try:
        return storable(what, exact_json.dumps(value))
    except RecursionError:
        raise Error(f"the {what} is nested over the limit of 100 levels. Flatten it.") from None
