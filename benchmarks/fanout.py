"""One stream, many connections, two events a second."""

import json
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import pgwake
from benchmarks.servers import HERE, PATH, Server

INTERVAL = 0.5
EVENT_BYTES = 100


class Fanout(NamedTuple):
    p50_ms: float
    p99_ms: float
    cpu_us: float  # The server's, for each delivery.
    postgres_cpu_us: float
    memory_kb: float  # For each connection.
    connects_per_s: float


def build_client(folder: Path) -> Path:
    subprocess.run(["cc", "-O2", "-o", folder / "sse_load", HERE / "sse_load.c"], check=True)
    return folder / "sse_load"


def measure(
    server: Server, postgres: psutil.Process, client: Path, connections: int, events: int
) -> Fanout:
    idle_memory = server.process.memory_info().rss
    arguments = (client, server.port, PATH, connections, events, 120 + 2 * events)
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.PIPE, text=True) as load:
        assert load.stdout is not None
        try:
            if load.stdout.readline() != "ready\n":
                raise pgwake.Error("the load client could not open all its connections")
            time.sleep(1)  # Let the work of connecting end before CPU is counted.
            cpu_before, postgres_before = _cpu([server.process]), _cpu(_family(postgres))
            began, memory = time.monotonic(), 0
            for number in range(events):
                time.sleep(max(0, began + number * INTERVAL - time.monotonic()))
                memory = max(memory, server.process.memory_info().rss)
                server.publish(f"@@{time.time_ns() // 1000}".ljust(EVENT_BYTES, "x"))
            result = json.loads(load.stdout.readline())
            cpu, postgres_cpu = _cpu([server.process]), _cpu(_family(postgres))
        finally:
            load.kill()
    if result["delivered"] != result["expected"]:
        raise pgwake.Error(f"{result['delivered']} of {result['expected']} events arrived")
    return Fanout(
        result["p50_ms"],
        result["p99_ms"],
        (cpu - cpu_before) / result["delivered"] * 1e6,
        (postgres_cpu - postgres_before) / result["delivered"] * 1e6,
        (memory - idle_memory) / connections / 1000,
        connections / result["connect_s"],
    )


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children()]


def _cpu(processes: Iterable[psutil.Process]) -> float:
    """User and system seconds, with those of children that have ended."""
    seconds = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds
