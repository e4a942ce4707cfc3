"""pgwake over HTTP. Only the names listed here are public."""

from pgwake_web.app import create_app
from pgwake_web.hooks import Connection

__all__ = ["Connection", "create_app"]
