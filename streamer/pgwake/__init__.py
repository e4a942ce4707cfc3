"""Events from Postgres to the browser. Only the names listed here are public."""

from pgwake.control import disconnect, report_status, send_message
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
    "disconnect",
    "publish",
    "publish_text",
    "report_status",
    "send_message",
    "subscribe",
    "token",
]
