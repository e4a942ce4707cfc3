"""Finding the machine's PostgreSQL server programs."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pgwake.errors import Error

OLDEST_SUPPORTED = 14

# Packages keep the server's programs off the PATH, in these folders.
_USUAL_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/local/pgsql/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def find_binaries(major: int | None = None) -> Path:
    """The folder with `initdb` and `postgres`: of this major version, or else any supported."""
    for folder in _candidates():
        found = _major_version(folder)
        if found == major or (major is None and found >= OLDEST_SUPPORTED):
            return folder
    wanted = f"{major}, which created the private database," if major else "14 or later"
    raise Error(
        f"PostgreSQL {wanted} was not found. Install it (apt-get install postgresql, "
        "brew install postgresql, or conda install -c conda-forge postgresql), "
        "set PGWAKE_POSTGRES_BIN to the folder with its initdb, or pass --dsn."
    )


def _candidates() -> Iterator[Path]:
    if chosen := os.environ.get("PGWAKE_POSTGRES_BIN"):
        yield Path(chosen).absolute()
        return
    yield from ((Path(folder) / "postgres").resolve().parent for folder in os.get_exec_path())
    for pattern in _USUAL_FOLDERS:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _major_version(folder: Path) -> int:
    """0 if the folder has no working server."""
    if not all(os.access(folder / name, os.X_OK) for name in ("initdb", "postgres")):
        return 0
    answer = subprocess.run([folder / "postgres", "--version"], capture_output=True, check=False)
    version = re.search(rb"\) (\d+)", answer.stdout)
    return int(version[1]) if version else 0
