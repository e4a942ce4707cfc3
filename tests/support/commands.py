"""`pgwake` commands that run to their end."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.support.servers import clean_environment, start_module


def run_pgwake(*arguments, stdin=b"", cold=False, **env):
    """Like `subprocess.run`, with its output as text. `stdin` comes through a pipe."""
    command = ["pgwake_cli", *map(str, arguments)]
    theirs, ours = os.pipe()
    with (
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
        ThreadPoolExecutor(1) as pool,
    ):
        pool.submit(_feed, ours, stdin)
        with os.fdopen(theirs, "rb") as pipe:
            process = start_module(command, clean_environment(**env), pipe, stdout, stderr, cold)
        try:
            status = process.wait(120)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, status, _text(stdout), _text(stderr))


def _feed(pipe, data):
    with suppress(BrokenPipeError), os.fdopen(pipe, "wb") as file:
        file.write(data)


def _text(file):
    file.seek(0)
    return file.read().decode()
