"""What a subscriber is spared: other streams' events in a replay, and unchanged data."""

import json
import random
import statistics
import time
from typing import NamedTuple

import pgwake
from benchmarks.servers import PATH, STREAM, Server
from benchmarks.subscriber import subscribed
from pgwake.database import Connection

QUIET_EVENTS = 100
DOCUMENT_VERSIONS = 200


class Replay(NamedTuple):
    p50_ms: float


def fill(conn: Connection, queue: str, events: int) -> None:
    """A log of 1,000 busy streams, with one quiet stream's events spread evenly through it."""
    conn.execute("SELECT pgwake.create_queue(%s)", [queue])
    conn.execute(
        f"INSERT INTO pgwake.q_{queue} (stream, message)"
        f" SELECT '{queue}:' || CASE WHEN n %% %s = 0 THEN 'quiet' ELSE (n %% 1000)::text END,"
        " jsonb_build_object('n', n) FROM generate_series(1, %s) AS n",
        [events // QUIET_EVENTS, events],
    )
    conn.execute("SELECT pgwake.sequence(%s)", [queue])
    conn.execute(f"VACUUM ANALYZE pgwake.q_{queue}, pgwake.a_{queue}")


def replay_quiet_stream(server: Server, queue: str) -> Replay:
    """From connecting to pgwake.ready. Each replay reads the log: no buffer holds these events."""
    times = []
    for _ in range(51):
        began = time.perf_counter()
        with subscribed(server.port, f"/events?stream={queue}:quiet&since=start") as client:
            replayed = client.until(b"pgwake.ready").count(b'data: {"n"')
        times.append((time.perf_counter() - began) * 1000)
        if replayed != QUIET_EVENTS:
            raise pgwake.Error(f"{replayed} of {QUIET_EVENTS} events were replayed")
    return Replay(statistics.median(times))


def document_bytes(server: Server, conn: Connection) -> tuple[int, int, int]:
    """The document's size, and the bytes that its versions take whole and with deltas."""
    rng = random.Random(0)
    rows = [
        {"id": n, "name": f"Item number {n} of the board", "price": 10.5, "stock": 100}
        for n in range(125)
    ]
    with (
        subscribed(server.port, f"{PATH}&envelope=true") as whole,
        subscribed(server.port, f"{PATH}&envelope=true&delta=true") as patched,
    ):
        totals = dict.fromkeys((whole, patched), 0)
        for client in totals:
            client.until(b"pgwake.ready")
        for version in range(DOCUMENT_VERSIONS):
            rng.choice(rows).update(price=rng.randrange(10_000) / 100, stock=rng.randrange(1000))
            pgwake.publish(conn, STREAM, {"version": version, "rows": rows})
            for client in totals:
                totals[client] += len(client.until(b'data: {"stream"'))
    return len(json.dumps(rows)), totals[whole], totals[patched]
