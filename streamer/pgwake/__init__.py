"""Events from Postgres to the browser.

Only the names listed here are public, and those that the modules `alembic`, `django` and `testing`
list.
"""

from pgwake.control import disconnect, report_status, send_message
from pgwake.errors import Error, Resync, Unavailable
from pgwake.event import Event
from pgwake.publisher import Publisher, Receipt
from pgwake.publishing import (
    acurrent_cursor,
    apublish,
    apublish_text,
    current_cursor,
    publish,
    publish_text,
)
from pgwake.subscribing import subscribe
from pgwake.tokens import token

__all__ = [
    "Error",
    "Event",
    "Publisher",
    "Receipt",
    "Resync",
    "Unavailable",
    "acurrent_cursor",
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
