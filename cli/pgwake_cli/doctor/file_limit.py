"""How many files a server that is started from this shell may open. Each connection is one."""

import resource
from collections.abc import Iterator

from pgwake_cli.doctor.finding import Finding, ok, warn

_ENOUGH = 4096


def check_file_limit() -> Iterator[Finding]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < _ENOUGH:
        yield warn(
            f"this shell allows {hard:,} open files, so a worker holds fewer connections than that",
            'Raise the hard limit where servers run: "ulimit -n 65536" as root, LimitNOFILE=65536 '
            'for systemd, or "--ulimit nofile=65536" for Docker.',
        )
        return
    allowed = "any number of" if hard < 0 else f"{hard:,}"
    # "pgwake serve" raises its soft limit. An app that mounts pgwake must do so itself.
    mounted = f" (a mounted app {soft:,}, unless it raises that)" if 0 <= soft < _ENOUGH else ""
    yield ok(f"a server started from this shell may open {allowed} files{mounted}")
