"""The programs that Python packages cannot bring: how to find each, and who ships it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from scripts.setup import CHECKOUT, TOOLS, VENV, CannotSetUp

_SEARCH = """
import contextlib, pgwake, pgwake_cli.{module}
with contextlib.suppress(pgwake.Error):
    print(pgwake_cli.{module}.{function}())
"""


@dataclass(frozen=True)
class Program:
    title: str
    # Looks in a conda prefix, or on the machine if given None. Returns the environment
    # variables that lead to the program, or None if it is not there.
    find: Callable[[Path | None], dict[str, str] | None]
    # For each package manager. With apt-get, "a|b" is the first of the two that it offers.
    packages: dict[str, str]
    # Root runs the program under another account, which must be able to read its files.
    shared: bool = False


def _output(*command: str | Path, **variables: str) -> str | None:
    """What a command prints, or None if it fails or does not exist."""
    try:
        done = subprocess.run(
            command, env={**os.environ, **variables}, capture_output=True, text=True, check=False
        )
    except OSError:
        return None
    return done.stdout.strip() if done.returncode == 0 else None


def _ask_pgwake(module: str, function: str, **variables: str) -> str | None:
    """Use pgwake's own search, so that set-up finds only what pgwake will accept."""
    code = _SEARCH.format(module=module, function=function)
    answer = _output(VENV / "bin" / "python", "-c", code, **variables)
    if answer is None:
        check = f".venv/bin/python -c 'import pgwake_cli.{module}'"
        raise CannotSetUp(f"pgwake itself does not run. To see why, run:\n\n    {check}\n")
    return answer or None


def _pip(prefix: Path | None) -> dict[str, str] | None:
    if _output(sys.executable, "-m", "pip", "--version"):
        return {"PYTHON_WITH_PIP": sys.executable}
    if _output(sys.executable, "-m", "venv", "--clear", TOOLS / "pip") is not None:
        return {"PYTHON_WITH_PIP": str(TOOLS / "pip" / "bin" / "python")}
    return None


def _postgres(prefix: Path | None) -> dict[str, str] | None:
    where = {"PGWAKE_POSTGRES_BIN": str(prefix / "bin")} if prefix else {}
    folder = _ask_pgwake("postgres_binaries", "find_binaries", **where)
    if folder is None:
        return None
    # The machine's folder is not exported: the private PostgreSQL may need another major version.
    chosen = prefix or os.environ.get("PGWAKE_POSTGRES_BIN")
    return {"PGWAKE_POSTGRES_BIN": folder} if chosen else {}


def _other_postgres(title: str, package: str, variable: str) -> Program:
    """A PostgreSQL version that tests want besides the machine's own."""

    def find(prefix: Path | None) -> dict[str, str] | None:
        works = prefix and _output(prefix / "bin" / "postgres", "--version")
        return {variable: f"{prefix}/bin"} if works else None

    return Program(title, find, {"conda": package}, shared=True)


def _java(prefix: Path | None) -> dict[str, str] | None:
    where = {"JAVA_HOME": str(prefix / "lib" / "jvm")} if prefix else {}
    home = _ask_pgwake("demo.java", "find_java_home", **where)
    return {"JAVA_HOME": home} if home else None


def _chromium(prefix: Path | None) -> dict[str, str] | None:
    for name in (
        os.environ.get("PGWAKE_CHROMIUM", "chromium-headless-shell"),  # The quickest to start.
        "chromium",
        "chromium-browser",
        "google-chrome",
        "/Applications/Chromium.app/Contents/MacOS/Chromium",
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    ):
        if (path := shutil.which(name)) and _output(path, "--version"):
            return {"PGWAKE_CHROMIUM": path}
    return None


def _firefox(prefix: Path | None) -> dict[str, str] | None:
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    return {"FIREFOX": path} if path and _output(path, "--version") else None


def _node(prefix: Path | None) -> dict[str, str] | None:
    folder = prefix / "bin" if prefix else Path(shutil.which("npm") or "/").parent
    version = _output(folder / "node", "--print", "parseInt(process.versions.node)")
    return {"NODE_BIN": str(folder)} if version and int(version) >= 20 else None


def _rails(prefix: Path | None) -> dict[str, str] | None:
    wanted = "puts %w[pg railties activerecord actionpack puma].each { |name| gem name }"
    return {} if _output("ruby", "-e", wanted) else None


def _cc(prefix: Path | None) -> dict[str, str] | None:
    return {} if _output("cc", "--version") else None


def _daemon(name: str) -> dict[str, str] | None:
    """Debian puts daemons in /usr/sbin, which is on root's PATH only."""
    return {} if shutil.which(name) or shutil.which(f"/usr/sbin/{name}") else None


def _nchan(prefix: Path | None) -> dict[str, str] | None:
    module = Path("/usr/lib/nginx/modules/ngx_nchan_module.so")
    return _daemon("nginx") if module.exists() else None


def _compose(prefix: Path | None) -> dict[str, str] | None:
    if prefix:
        # Relative, since the shell splits $COMPOSE at spaces.
        commands = [str(prefix.relative_to(CHECKOUT) / "bin" / "docker-compose")]
    else:
        commands = ["docker compose", "docker-compose"]
    for command in commands:
        if _output(*command.split(), "version"):
            return {"COMPOSE": command}
    return None


PIP = Program("pip", _pip, {"apt-get": "python3-venv", "dnf": "python3-pip"})

PROGRAMS = {
    "postgres": Program(
        "PostgreSQL 14 or later",
        _postgres,
        {
            "apt-get": "postgresql",
            "dnf": "postgresql-server",
            "brew": "postgresql@17",
            "conda": "postgresql>=14",
        },
        shared=True,
    ),
    "old-postgres": _other_postgres("PostgreSQL 13", "postgresql=13", "OLD_POSTGRES_BIN"),
    "postgres-14": _other_postgres("PostgreSQL 14", "postgresql=14", "OTHER_POSTGRES_BIN"),
    "postgres-newest": _other_postgres("The newest PostgreSQL", "postgresql", "OTHER_POSTGRES_BIN"),
    "java": Program(
        "Java 17 or later",
        _java,
        {
            "apt-get": "openjdk-17-jre-headless|openjdk-21-jre-headless|default-jre-headless",
            "dnf": "java-21-openjdk-headless",
            "brew": "openjdk@21",
            "conda": "openjdk>=17,<22",
        },
    ),
    "chromium": Program(
        "Chromium",
        _chromium,
        {
            "apt-get": "chromium-headless-shell|chromium|chromium-browser",
            "dnf": "chromium",
            "brew": "google-chrome",
        },
    ),
    "firefox": Program("Firefox", _firefox, {"apt-get": "firefox-esr|firefox", "dnf": "firefox"}),
    "nginx": Program(
        "nginx",
        lambda _: _daemon("nginx"),
        {"apt-get": "nginx-light|nginx", "dnf": "nginx", "brew": "nginx"},
    ),
    "pgbouncer": Program(
        "PgBouncer",
        lambda _: _daemon("pgbouncer"),
        {"apt-get": "pgbouncer", "dnf": "pgbouncer", "brew": "pgbouncer"},
    ),
    "node": Program(
        "Node.js 20 or later, with npm",
        _node,
        {"apt-get": "nodejs npm", "dnf": "nodejs npm", "brew": "node", "conda": "nodejs>=20"},
    ),
    "rails": Program(
        "Ruby with Rails, pg and Puma",
        _rails,
        {"apt-get": "ruby ruby-pg ruby-railties ruby-activerecord ruby-actionpack puma"},
    ),
    "cc": Program("a C compiler", _cc, {"apt-get": "gcc libc6-dev", "dnf": "gcc"}),
    "nchan": Program("nginx with Nchan", _nchan, {"apt-get": "nginx-light libnginx-mod-nchan"}),
    "pushpin": Program("Pushpin", lambda _: _daemon("pushpin"), {"apt-get": "pushpin"}),
    "pgq": Program(
        "PgQ and its ticker", lambda _: _daemon("pgqd"), {"apt-get": "postgresql-15-pgq3 pgqd"}
    ),
    "jdbc": Program(
        "PostgreSQL's JDBC driver",
        lambda _: {} if Path("/usr/share/java/postgresql.jar").exists() else None,
        {"apt-get": "libpostgresql-jdbc-java"},
    ),
    "compose": Program(
        "Docker Compose",
        _compose,
        {"apt-get": "docker-compose", "brew": "docker-compose", "conda": "docker-compose"},
    ),
}
