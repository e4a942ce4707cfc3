"""What the examples' run.py files share: a database, processes, and stopping them all.

None of this belongs in an app of your own.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from psycopg import sql
from psycopg.conninfo import make_conninfo

from pgwake import Error
from pgwake.database import connect, conninfo, explained
from pgwake_cli.target import database

HOST = "127.0.0.1"


class Example:
    """Runs Python modules in the example's folder, with PGWAKE_DSN and `env` set."""

    def __init__(self, folder: Path, dsn: str, port: int, stack: ExitStack) -> None:
        self.port = port
        self.env = {"PGWAKE_DSN": dsn}
        self._folder = folder
        self._stack = stack
        self._servers: dict[str, subprocess.Popen[bytes]] = {}

    def run(self, module: str, *arguments: str) -> None:
        if self._spawn(module, arguments).wait() != 0:
            raise Error(f"{module} failed. Its output is above.")

    def start(self, module: str, *arguments: str) -> None:
        self._servers[module] = self._spawn(module, arguments)

    def serve(self, *other_ports: int) -> None:
        """Print the page's URL once every port answers, and go on until Ctrl-C."""
        while not all(map(_answers, (self.port, *other_ports))):
            self._pause()
        print(f"\nOpen http://{HOST}:{self.port}/ in two windows. Ctrl-C stops it.\n", flush=True)
        while True:
            self._pause()

    def _pause(self) -> None:
        time.sleep(0.1)
        for module, process in self._servers.items():
            if process.poll() is not None:
                raise Error(f"{module} has stopped. Its output is above.")

    def _spawn(self, module: str, arguments: tuple[str, ...]) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-m", module, *arguments],
            cwd=self._folder,
            env=os.environ | self.env,
            stdin=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C reaches only this process, which stops the others.
        )
        self._stack.callback(_stop, process)
        return process


@contextmanager
def launch(folder: Path) -> Iterator[Example]:
    parser = argparse.ArgumentParser(description=f"Run the {folder.name} example.")
    parser.add_argument(
        "--dsn",
        default=os.environ.get("PGWAKE_DSN"),
        help="a database to create its tables in (default: PGWAKE_DSN, else a private PostgreSQL)",
    )
    parser.add_argument("--port", type=int, default=8000, help="the page's; 0 picks a free one")
    options = parser.parse_args()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            port = free_port(options.port)
            dsn = stack.enter_context(database(options.dsn))
            if options.dsn:
                connect(dsn).close()  # For a short message, in place of a framework's traceback.
            else:
                dsn = _own_database(dsn, f"example_{folder.name}")
            yield Example(folder, conninfo(dsn), port, stack)
    except KeyboardInterrupt:
        pass
    except Error as error:
        sys.exit(f"{folder.name} example: {error}")


def free_port(wanted: int = 0) -> int:
    try:
        with socket.create_server((HOST, wanted)) as listener:
            return int(listener.getsockname()[1])
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0].rstrip(".")
        raise Error(f"cannot listen on port {wanted}: {reason}. Pass another --port.") from None


def _own_database(private_dsn: str, name: str) -> str:
    """One without the schema, so that it is the example's migration that applies it."""
    with explained(), connect(private_dsn) as conn:
        if not conn.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
            conn.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
    # The private role is named pgwake, so by default its tables would go into that schema.
    return make_conninfo(private_dsn, dbname=name, options="-c search_path=public")


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(15)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        process.kill()
        process.wait()
