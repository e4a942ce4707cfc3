import subprocess

import pytest

from tests.support.servers import PGWAKE, clean_environment


@pytest.fixture
def run(tmp_path):
    """Runs the command. Its private database, if it needs one, is in a temporary folder."""

    def run(*arguments, stdin=b"", status=0, **env):
        done = subprocess.run(
            [*PGWAKE, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            env=clean_environment(**{"PGWAKE_DATA_DIR": tmp_path, "COLUMNS": 200, **env}),
            timeout=120,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def fails(run):
    """Runs a command that must fail with a single line, and returns the line."""

    def fails(*arguments, **options):
        (line,) = run(*arguments, status=1, **options).stderr.splitlines()
        return line

    return fails
