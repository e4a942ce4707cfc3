"""A server's settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pgwake.audience import AudienceFilter
from pgwake.database import conninfo
from pgwake.errors import Error
from pgwake.patterns import Pattern
from pgwake.snapshots import SnapshotCallback, check_registered

_DAY = 86400
_RANGES = {
    "heartbeat": (0.1, _DAY),
    "poll_interval": (0.01, _DAY),
    "read_limit": (1, 10_000),
    "pool_size": (2, 100),
    "max_connections": (1, 100_000_000),
    "stall_timeout": (0.1, _DAY),
}


@dataclass(frozen=True)
class Settings:
    dsn: str = field(repr=False)
    public: Sequence[str] = ()
    heartbeat: float = 15
    poll_interval: float = 1
    read_limit: int = 500
    pool_size: int = 4
    listen_dsn: str | None = field(default=None, repr=False)
    max_connections: int | None = None  # None: as many as the file limit allows.
    stall_timeout: float = 30
    audience_filters: Mapping[str, AudienceFilter] = field(default_factory=dict)
    # By name: a SQL function's name, or a callback.
    snapshots: Mapping[str, str | SnapshotCallback] = field(default_factory=dict)

    def __post_init__(self) -> None:
        conninfo(self.dsn)
        conninfo(self.listen_dsn or "")
        if isinstance(self.public, str):
            raise Error(f"public is a string. Pass a list of patterns: [{self.public!r}].")
        for pattern in self.public:
            Pattern.parse(pattern)
        check_registered(self.snapshots)
        for name, (lowest, highest) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not lowest <= value <= highest:
                words = name.replace("_", " ")
                raise Error(f"{words} cannot be {value}. Choose from {lowest} to {highest}.")
