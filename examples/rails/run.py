"""Migrates this Rails app's database, and runs the app beside a pgwake server until Ctrl-C."""

import argparse
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from pgwake import Error
from pgwake.database import connect, conninfo
from pgwake_cli.target import database

APP = Path(__file__).resolve().parent
TURBO = APP.parents[1] / "node_modules" / "@hotwired" / "turbo"
HOST = "127.0.0.1"
PATIENCE = 60  # seconds, for a server to start

Process = subprocess.Popen[bytes]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=3000, help="the app's; 0 takes any free one")
    # Not DATABASE_URL, which may well be the database of a real Rails app.
    parser.add_argument("--dsn", default=os.environ.get("PGWAKE_DSN"), help="else a private one")
    arguments = parser.parse_args()
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            run(arguments.dsn, arguments.port)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


def run(given_dsn: str | None, port: int) -> None:
    if not TURBO.exists():
        raise Error('Turbo is not installed. Run "make example-rails", which installs it.')
    port = free_port(port)
    with database(given_dsn) as found, ExitStack() as stack:
        dsn = found if given_dsn else own_database(found)
        connect(dsn).close()  # Says what is wrong in one line, where Rails would give a backtrace.
        live_port = free_port(0)
        env = environment(dsn, f"http://{HOST}:{live_port}")
        puma = stack.enter_context(started(["puma", "--silent", f"-btcp://{HOST}:{port}"], env))
        with started(["ruby", "bin/rails", "db:migrate"], env) as migration:
            if migration.wait() != 0:
                raise Error("the migration failed, for the reason above.")

        origins = [f"--cors-origin=http://{name}:{port}" for name in (HOST, "localhost")]
        serve = ["serve", f"--host={HOST}", f"--port={live_port}", "--log-level=warning", *origins]
        live = stack.enter_context(started([sys.executable, "-m", "pgwake_cli", *serve], env))
        servers = {"pgwake": live, "Puma": puma}
        deadline = time.monotonic() + PATIENCE
        while not (listens(live_port) and listens(port)):
            watch(servers)
            if time.monotonic() > deadline:
                raise Error(f"the servers did not start in {PATIENCE} s. See their output above.")
        print(f"Open http://{HOST}:{port}/ in two windows. Ctrl-C stops it.", flush=True)
        while True:
            watch(servers)


def own_database(cluster_dsn: str) -> str:
    """A database for this app alone, in the private cluster that other commands share."""
    with connect(cluster_dsn) as conn, suppress(psycopg.errors.DuplicateDatabase):
        conn.execute("CREATE DATABASE rails_example")
    return make_conninfo(cluster_dsn, dbname="rails_example")


def environment(dsn: str, live_url: str) -> dict[str, str]:
    parts = conninfo_to_dict(conninfo(dsn))
    names = {"dbname": "database", "user": "username"}
    ours = ("PGWAKE_", "DATABASE_URL")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(ours)},
        "RAILS_ENV": "development",
        "RACK_ENV": "development",
        "BOARD_DATABASE": json.dumps({names.get(name, name): parts[name] for name in parts}),
        "PGWAKE_DSN": dsn,
        "PGWAKE_URL": live_url,
        "PGWAKE_SECRET": secrets.token_hex(32),
    }


@contextmanager
def started(command: list[str], env: dict[str, str]) -> Iterator[Process]:
    try:
        # In a session of its own, so that Ctrl-C reaches only this script, which stops it in order.
        process = subprocess.Popen(
            command, cwd=APP, env=env, stdin=subprocess.DEVNULL, start_new_session=True
        )
    except FileNotFoundError:
        raise Error(f'{command[0]} is missing. "make example-rails" installs it.') from None
    try:
        yield process
    finally:
        process.terminate()
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
        finally:
            process.kill()
            process.wait()


def watch(servers: dict[str, Process]) -> None:
    for name, process in servers.items():
        if process.poll() is not None:
            raise Error(f"{name} stopped with status {process.returncode}. See its output above.")
    time.sleep(0.05)


def free_port(wanted: int) -> int:
    try:
        with socket.create_server((HOST, wanted)) as listener:
            return int(listener.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise Error(f"cannot listen on port {wanted}: {error}. Pass another as --port.") from None


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


if __name__ == "__main__":
    sys.exit(main())
