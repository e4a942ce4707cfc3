"""What the doctor was asked to look at."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    dsn: str | None = field(default=None, repr=False)
    listen_dsn: str | None = field(default=None, repr=False)
    url: str | None = None
    stream: str = "pgwake-doctor"
    token: str | None = field(default=None, repr=False)
    timeout: float = 5
    old_seconds: float = 300
    old_xids: int = 1_000_000
