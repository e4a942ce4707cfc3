"""The servers under test. Each has one worker, and serves one stream at the same path."""

import http.client
import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from string import Template
from typing import NamedTuple

import psutil

import pgwake
from pgwake.database import connect

STREAM = "bench"
PATH = f"/events?stream={STREAM}"
HERE = Path(__file__).parent


class Server(NamedTuple):
    port: int
    process: psutil.Process
    publish: Callable[[str], object]


@contextmanager
def pgwake_server(dsn: str) -> Iterator[Server]:
    port = free_port()
    command = [sys.executable, "-m", "pgwake_cli", "serve", f"--port={port}", f"--dsn={dsn}"]
    with _running([*command, "--public=*"], port) as process, connect(dsn) as conn:
        yield Server(port, process, lambda text: pgwake.publish_text(conn, STREAM, text))


@contextmanager
def starlette_server() -> Iterator[Server]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.starlette_peer:app", f"--port={port}"]
    command += ["--loop=uvloop", "--http=httptools", "--backlog=4096", "--log-level=error"]
    command += ["--no-access-log", "--no-proxy-headers", "--timeout-keep-alive=600"]
    with _running(command, port) as process, _http_publisher(port) as publish:
        yield Server(port, process, publish)


@contextmanager
def nchan_server() -> Iterator[Server]:
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    module = next(Path("/usr").glob("lib*/nginx/modules/ngx_nchan_module.so"), None)
    if nginx is None or module is None:
        raise pgwake.Error("Nchan was not found: apt-get install nginx-light libnginx-mod-nchan")
    port, files = free_port(), resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    config = Template((HERE / "nchan.conf").read_text())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nginx.conf").write_text(
            config.substitute(module=module, files=files, port=port)
        )
        command = [nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        with _running(command, port) as process, _http_publisher(port) as publish:
            yield Server(port, process, publish)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return int(sock.getsockname()[1])


@contextmanager
def _running(command: list[str], port: int) -> Iterator[psutil.Process]:
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, cwd=HERE.parent, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 60
            while not _answers(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise pgwake.Error(f"{command[0]} did not start: {log.read().decode()}")
                time.sleep(0.05)
            yield psutil.Process(process.pid)
        finally:
            process.kill()
            process.wait()


def _answers(port: int) -> bool:
    """Whether a subscription works. It also pays the first request's one-off costs."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as conn:
        try:
            conn.request("GET", PATH, headers={"Accept": "text/event-stream"})
            with conn.getresponse() as response:
                return response.status == 200
        except OSError:
            return False


@contextmanager
def _http_publisher(port: int) -> Iterator[Callable[[str], object]]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as conn:

        def publish(text: str) -> None:
            conn.request("POST", "/publish", text)
            conn.getresponse().read()

        yield publish
