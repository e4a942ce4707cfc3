"""Events from Postgres to the browser. Only the names listed here are public."""

from pgwake.errors import Error, Resync
from pgwake.event import Event
from pgwake.publishing import apublish, apublish_text, current_cursor, publish, publish_text
from pgwake.subscribing import subscribe
from pgwake.tokens import token

__all__ = [
    "Error",
    "Event",
    "Resync",
    "apublish",
    "apublish_text",
    "current_cursor",
    "publish",
    "publish_text",
    "subscribe",
    "token",
]
