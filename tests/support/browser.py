"""The system's Chromium, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]


@contextmanager
def chromium(*arguments):
    """Playwright keeps an event loop running in this thread, so do not hold it for the session."""
    with sync_playwright() as playwright:
        yield launch(playwright.chromium, *arguments)


def launch(browser_type, *arguments, wrapped=True, **options):
    program = shutil.which(os.environ.get("PGWAKE_CHROMIUM", "chromium"))
    assert program, "Chromium was not found: run `make test`, or set PGWAKE_CHROMIUM."
    return browser_type.launch(
        executable_path=Path(__file__).with_name("chromium.sh") if wrapped else program,
        args=[*_QUIET, *arguments],
        env={**os.environ, "PGWAKE_CHROMIUM": program},
        **options,
    )
