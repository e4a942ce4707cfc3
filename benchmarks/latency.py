"""From just before a commit to the client, on an idle system."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.servers import PATH, Server
from benchmarks.subscriber import subscribed
from pgwake.database import connect

WARM_UP = 20
# Long enough for the server to go back to rest, so that each event has to wake it.
QUIET_SECONDS = 0.025


class Latency(NamedTuple):
    p50_ms: float
    p99_ms: float


def through_pgwake(server: Server, events: int) -> Latency:
    with subscribed(server.port, PATH) as client:

        def round_trip() -> None:
            server.publish("ping")
            client.until(b"data: ping")

        client.until(b"pgwake.ready")
        return _timed(round_trip, events)


def through_notify(dsn: str, events: int, durable: bool) -> Latency:
    """LISTEN and NOTIFY alone. If `durable`, the transaction also inserts a row."""
    with connect(dsn) as sender, connect(dsn) as receiver:
        sender.execute("CREATE TABLE IF NOT EXISTS plain (message text)")
        receiver.execute("LISTEN bare")
        statement = "INSERT INTO plain VALUES ('ping');" * durable + "NOTIFY bare, 'ping'"

        def round_trip() -> None:
            sender.execute(statement)
            (_,) = receiver.notifies(timeout=30, stop_after=1)

        return _timed(round_trip, events)


def _timed(round_trip: Callable[[], None], events: int) -> Latency:
    times = []
    for _ in range(WARM_UP + events):
        time.sleep(QUIET_SECONDS)
        began = time.perf_counter()
        round_trip()
        times.append((time.perf_counter() - began) * 1000)
    percentiles = statistics.quantiles(times[WARM_UP:], n=100, method="inclusive")
    return Latency(percentiles[49], percentiles[98])
