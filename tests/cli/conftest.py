import pytest

from tests.support.commands import run_pgwake


@pytest.fixture
def run(tmp_path):
    """Runs the command. Its private database, if it needs one, is in a temporary folder."""

    def run(*arguments, status=0, **options):
        done = run_pgwake(*arguments, **{"PGWAKE_DATA_DIR": tmp_path, "COLUMNS": 200, **options})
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
