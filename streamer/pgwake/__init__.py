"""Events from Postgres to the browser. Only the names listed here are public."""

from pgwake.errors import Error, Resync, Unavailable
from pgwake.event import Event
from pgwake.publisher import Publisher, Receipt
from pgwake.publishing import apublish, apublish_text, current_cursor, publish, publish_text
from pgwake.subscribing import subscribe
from pgwake.tokens import token

__all__ = [
    "Error",
    "Event",
    "Publisher",
    "Receipt",
    "Resync",
    "Unavailable",
    "apublish",
    "apublish_text",
    "current_cursor",
    "publish",
    "publish_text",
    "subscribe",
    "token",
]
