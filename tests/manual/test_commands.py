"""The shell examples that need only pgwake and curl, and the README's from end to end."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import pgwake
from pgwake.database import connect
from tests.support import manual, sql
from tests.support.browser import chromium
from tests.support.servers import clean_environment, free_port
from tests.support.tokens import SECRET
from tests.support.waiting import wait_for

EXAMPLE_DSN = "postgresql://app@localhost/shop"


@contextmanager
def shell(script, dsn, port):
    """Runs it with our database and port in place of the example's. Gives its output so far."""
    script = script.replace(EXAMPLE_DSN, '"$PGWAKE_DSN"').replace(":8000", f":{port}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = clean_environment(
        PATH=path, PGWAKE_DSN=dsn, PGWAKE_PORT=port, PGWAKE_SECRET=SECRET, no_proxy="*"
    )
    with (
        tempfile.NamedTemporaryFile() as output,
        subprocess.Popen(
            ["bash", "-ec", f"{script}\necho the end; read"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=env,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Path(output.name).read_text
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            print(Path(output.name).read_text())


def test_the_readme_takes_an_event_from_a_transaction_to_a_page(empty_dsn):
    _, commands = manual.examples("README", "sh")
    (publishing,) = manual.examples("README", "python")
    (subscribing,) = manual.examples("README", "js")
    install, _, commands = commands.partition("\n")
    assert install.startswith("pip install .")
    with shell(commands, empty_dsn, port := free_port()) as output, chromium() as browser:
        wait_for(lambda: "Serving" in output(), timeout=90)
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}/healthz")
        with page.expect_response("**/events?*"):
            page.evaluate(f"() => {{ {subscribing} }}")
        with connect(empty_dsn) as conn, page.expect_console_message(is_logged) as message:
            conn.execute("CREATE TABLE orders (id int, status text)")
            manual.run_python(publishing, conn=conn, pgwake=pgwake)
        assert json.loads(message.value.text) == {"status": "paid"}


def is_logged(message):
    return message.type == "log"


def test_a_token_opens_a_stream(dsn):
    (example,) = manual.examples("access", "sh")
    patient = 'curl() { command curl --retry 60 --retry-delay 1 --retry-connrefused "$@"; }\n'
    with shell(patient + example, dsn, free_port()) as output:
        wait_for(lambda: "event: pgwake.ready" in output(), timeout=90)


@pytest.mark.parametrize(
    ("page", "answer"),
    [
        ("publishing-and-history", '"position":1'),
        ("monitoring", '"connections":[]'),
        ("dashboard", "/admin#token=ey"),
    ],
)
def test_a_call_to_a_server(page, answer, dsn, db, start_server):
    server = start_server(secret=SECRET)
    with shell(manual.examples(page, "sh")[0], dsn, server.port) as output:
        wait_for(lambda: "the end" in output(), timeout=60)
        assert answer in output().replace(" ", "")
    assert sql.logged(db, "orders") == [{"id": 42}] * (page == "publishing-and-history")
