"""`make bench`. Prints medians of interleaved rounds, and exits with 1 if a target is missed."""

import argparse
import os
import platform
import resource
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TypeVar

import psutil
from rich.console import Console
from rich.table import Table

import pgwake
from benchmarks import fanout, latency, servers, spark, subscription
from pgwake.database import connect, fetch_row
from pgwake_cli.cluster import Cluster
from pgwake_cli.migrate import migrate

Result = TypeVar("Result", bound=tuple[float, ...])
Targets = dict[str, bool]  # Each as it came out, and whether that meets it.

console = Console(width=110, highlight=False)


def medians(rounds: int, runs: Mapping[str, Callable[[], Result]]) -> dict[str, Result]:
    results: dict[str, list[Result]] = {name: [] for name in runs}
    for number in range(rounds):
        for name, run in runs.items():
            print(f"round {number + 1} of {rounds}: {name}", file=sys.stderr)
            results[name].append(run())
    return {
        name: type(each[0])(*map(statistics.median, zip(*each, strict=True)))
        for name, each in results.items()
    }


def show(title: str, columns: Sequence[str], rows: Mapping[str, Sequence[float]]) -> None:
    table = Table("", box=None, title=f"\n{title}", title_justify="left")
    for column in columns:
        table.add_column(column, justify="right")
    for name, row in rows.items():
        table.add_row(name, *(f"{value:,.{2 if value < 100 else 0}f}" for value in row))
    console.print(table)


def run_latency(dsn: str, rounds: int) -> Targets:
    def ours() -> latency.Latency:
        with servers.pgwake_server(dsn) as server:
            return latency.through_pgwake(server, 200)

    results = medians(
        rounds,
        {
            "pgwake": ours,
            "bare NOTIFY": partial(latency.through_notify, dsn, 200, durable=False),
            "INSERT and NOTIFY": partial(latency.through_notify, dsn, 200, durable=True),
        },
    )
    show("Commit to client, idle system", ["p50 ms", "p99 ms"], results)
    for peer in list(results)[1:]:
        console.print(f"p50 is {results['pgwake'].p50_ms / results[peer].p50_ms:.1f} times {peer}")
    return {}


def run_subscription(dsn: str, rounds: int) -> Targets:
    sizes = {"small": 100_000, "large": 1_000_000}
    with connect(dsn) as conn:
        for queue, events in sizes.items():
            print(f"filling a queue with {events:,} events", file=sys.stderr)
            subscription.fill(conn, queue, events)
        with servers.pgwake_server(dsn) as server:
            runs = {
                f"out of {events:,}": partial(subscription.replay_quiet_stream, server, queue)
                for queue, events in sizes.items()
            }
            results = medians(rounds, runs)
            size, whole, patched = subscription.document_bytes(server, conn)
    show(f"Replaying a quiet stream's {subscription.QUIET_EVENTS} events", ["p50 ms"], results)
    versions = {"whole": [whole], "with deltas": [patched]}
    show(
        f"{subscription.DOCUMENT_VERSIONS} versions of a {size:,}-byte document",
        ["bytes"],
        versions,
    )
    small, large = results.values()
    slower, fewer = large.p50_ms / small.p50_ms, whole / patched
    return {
        f"a quiet stream takes {slower:.2f} times as long out of the larger log (at most 2)": slower
        <= 2,
        f"deltas take {fewer:.1f} times fewer bytes (at least 10)": fewer >= 10,
    }


def run_fanout(dsn: str, folder: Path, rounds: int, connections: int) -> Targets:
    needed = connections + 1000
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise pgwake.Error(f"the file limit is {hard}: raise it, or pass fewer --connections")
    resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    client = fanout.build_client(folder)
    with connect(dsn) as conn:
        postgres = psutil.Process(conn.info.backend_pid).parent()

    def run(start: Callable[[], AbstractContextManager[servers.Server]]) -> fanout.Fanout:
        with start() as server:
            return fanout.measure(server, postgres, client, connections, events=40)

    results = medians(
        rounds,
        {
            "pgwake": partial(run, partial(servers.pgwake_server, dsn)),
            "sse-starlette": partial(run, servers.starlette_server),
            "Nchan": partial(run, servers.nchan_server),
        },
    )
    columns = ["p50 ms", "p99 ms", "CPU µs a delivery", "Postgres CPU µs", "KB a connection"]
    show(f"Fan-out to {connections:,} connections, 2 events/s", [*columns, "connects/s"], results)
    ours, nchan = results["pgwake"], results["Nchan"]
    console.print(
        f"Beside Nchan: p99 {ours.p99_ms / nchan.p99_ms:.2f} times, "
        f"CPU {ours.cpu_us / nchan.cpu_us:.2f} times, "
        f"memory {ours.memory_kb / nchan.memory_kb:.2f} times"
    )
    cheaper = results["sse-starlette"].cpu_us / (ours.cpu_us + ours.postgres_cpu_us)
    return {
        f"{cheaper:.1f} times cheaper in CPU than sse-starlette, Postgres included (at least 4)": (
            cheaper >= 4
        ),
        f"{ours.memory_kb:.1f} KB a connection (at most 25)": ours.memory_kb <= 25,
    }


def run_spark(dsn: str, rounds: int) -> Targets:
    rows, few = 1_000_000, 300_000
    with servers.pgwake_server(dsn) as server, spark.session(dsn, server) as jobs:

        def writes(count: int) -> dict[str, Callable[[], spark.Load | spark.Seconds]]:
            return {
                "JDBC, bare table": partial(jobs.insert, "bare", count),
                "JDBC, the log's indexes": partial(jobs.insert, "indexed", count),
                "pgwake": partial(jobs.load, count),
            }

        reads = {
            "pgwake": partial(jobs.read, rows),
            "JDBC, the same columns": partial(jobs.select, rows, same_columns=True),
            "JDBC, no cursor and tags as text": partial(jobs.select, rows, same_columns=False),
        }
        medians(1, writes(rows))  # Until the JVM has compiled them.
        (bare,), (indexed,), load = medians(rounds, writes(rows)).values()
        jobs.vacuum()
        medians(1, reads)
        read = medians(rounds, reads)
        grown = medians(rounds, {f"{n:,} rows": partial(jobs.growth, n) for n in (few, 10 * few)})

    written = {
        "pgwake, until the job has committed": [load.committed],
        "pgwake, until all are in the log": [load.in_the_log],
        "JDBC, bare table": [bare],
        "JDBC, the log's indexes": [indexed],
    }
    show(f"Spark writes {rows:,} rows", ["seconds"], written)
    show(f"Spark reads {rows:,} rows", ["seconds"], read)
    show("Spark with ten times the rows", ["write s", "read s", "Python MB", "backend MB"], grown)
    (ours,), (jdbc,), _ = read.values()
    ratios = {
        "the job commits {:.2f} times as fast as JDBC": (bare / load.committed, 1.2),
        "the log is whole {:.2f} times as fast as JDBC": (indexed / load.in_the_log, 0.75),
        "the reader is {:.2f} times as fast as JDBC": (jdbc / ours, 1),
    }
    small, large = grown.values()
    write, scan, python, backend = (
        after / before for before, after in zip(small, large, strict=True)
    )
    limits = {
        "ten times the rows take {:.1f} times as long": (max(write, scan), 12),
        "ten times the rows take {:.2f} times the memory": (max(python, backend), 1.25),
        "meanwhile another queue's p99 is {:.0f} ms": (load.others_p99_ms, 250),
    }
    return {
        **{f"{text.format(it)} (at least {low})": it >= low for text, (it, low) in ratios.items()},
        **{f"{text.format(it)} (at most {top})": it <= top for text, (it, top) in limits.items()},
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=["latency", "fanout", "subscription", "spark"])
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 21), metavar="N")
    parser.add_argument("--connections", type=int, default=10_000)
    options = parser.parse_args()

    with (
        tempfile.TemporaryDirectory() as name,
        Cluster(Path(name), servers.free_port()).running() as dsn,
    ):
        migrate(dsn)
        with connect(dsn) as conn:
            (version,) = fetch_row(conn, "SHOW server_version")
        console.print(
            f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, "
            f"PostgreSQL {version.split()[0]} at its default durability"
        )
        targets: Targets = {}
        for part, run in {
            "latency": partial(run_latency, dsn, options.rounds),
            "fanout": partial(run_fanout, dsn, Path(name), options.rounds, options.connections),
            "subscription": partial(run_subscription, dsn, options.rounds),
            "spark": partial(run_spark, dsn, options.rounds),
        }.items():
            if options.only in (None, part):
                targets |= run()
    console.print()
    for target, met in targets.items():
        console.print(f"{'met' if met else 'MISSED'}: {target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pgwake.Error as error:
        sys.exit(f"benchmarks: {error}")
