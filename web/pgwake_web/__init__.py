"""pgwake over HTTP. Only `create_app` is public."""

from pgwake_web.app import create_app

__all__ = ["create_app"]
