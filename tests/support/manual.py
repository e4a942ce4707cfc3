"""The examples in the README and docs/, as they stand there."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.servers import clean_environment
from tests.support.tokens import SECRET
from tests.support.waiting import wait_for
from tests.support.zygote import CHECKOUT

PAGES = {path.stem: path for path in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]}
_EXAMPLE_DSN = "postgresql://app@localhost/shop"
_END = "the example has ended"


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.S | re.M)


def pages_with(language):
    return sorted(page for page in PAGES if examples(page, language))


def adapt(example, replacements):
    """With this machine's addresses and paths in place of the example's."""
    for old, new in replacements.items():
        assert old in example, f"the example no longer has {old!r}"
        example = example.replace(old, str(new))
    return example


def run_python(example, **given):
    """With the names that it leaves to the reader. Returns all that it then has."""
    exec(compile(example, "<an example>", "exec"), given)
    return given


class Shell:
    def __init__(self, process, log):
        self._process, self._log = process, log

    def until(self, text=_END):
        """Returns all that it has printed. By default, that is after its last command."""

        def output():
            has_failed, printed = self._process.poll() is not None, self._log.read_text()
            assert not has_failed, printed
            return text in printed and printed

        return wait_for(output, timeout=90)


@contextmanager
def run_shell(example, dsn, cwd=None, **variables):
    """On our database. A command that fails is an error, and all are killed at the end."""
    script = example.replace(_EXAMPLE_DSN, '"$PGWAKE_DSN"')
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    usual = {"PATH": path, "PGWAKE_DSN": dsn, "PGWAKE_SECRET": SECRET, "no_proxy": "*"}
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(
            ["bash", "-ec", f"{script}\necho {_END}; read"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=cwd,
            env=clean_environment(**{**usual, **variables}),
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Shell(process, Path(log.name))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            print(Path(log.name).read_text())
