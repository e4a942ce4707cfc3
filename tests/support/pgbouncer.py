"""The real PgBouncer in transaction mode, on a loopback port and in a temporary folder."""

import os
import pwd
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tests.support.servers import find_daemon, free_port
from tests.support.waiting import wait_for

_PLAIN = """
[databases]
* = host={host} port={port}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen_port}
unix_socket_dir =
auth_type = trust
auth_file = userlist.txt
pool_mode = transaction
"""


class PgBouncer:
    """`with PgBouncer(dsn) as pooler`: `pooler.dsn` is the same user and database, through it.

    `settings` are further lines of the [pgbouncer] section, as in `default_pool_size=1`.
    """

    def __init__(self, dsn, **settings):
        self._target, self._settings = conninfo_to_dict(dsn), settings
        self.port = free_port()
        self.dsn = make_conninfo(dsn, host="127.0.0.1", port=self.port)

    def configuration(self, host, port):
        """The text of pgbouncer.ini, for a database at `host` and `port`."""
        further = "".join(f"{name} = {value}\n" for name, value in self._settings.items())
        return _PLAIN.format(host=host, port=port, listen_port=self.port) + further

    @property
    def log(self):
        return (self.folder / "output.log").read_text()

    def __enter__(self):
        with ExitStack() as stack:
            folder = tempfile.TemporaryDirectory(prefix="pgwake-pgbouncer-")
            self.folder = Path(stack.enter_context(folder))
            host, as_account = self._target["host"], {}
            if os.geteuid() == 0:
                host, as_account = self._leave_root(host, stack)
            text = self.configuration(host, self._target["port"])
            self._write("pgbouncer.ini", text)
            self._write("userlist.txt", '"{user}" "{password}"\n'.format_map(self._login))
            self.process = subprocess.Popen(
                [find_daemon("pgbouncer"), "pgbouncer.ini"],
                stdin=subprocess.DEVNULL,
                stdout=stack.enter_context((self.folder / "output.log").open("a")),
                stderr=subprocess.STDOUT,
                cwd=self.folder,
                **as_account,
            )
            stack.callback(self.process.wait)
            stack.callback(self.process.kill)  # On SIGTERM, newer ones wait for their clients.
            wait_for(self._listens)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def _login(self):
        return {"password": "", **self._target}

    def _write(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o644)

    def _leave_root(self, host, stack):
        """PgBouncer refuses to run as root. Returns its way to `host`, and options for Popen."""
        account, descriptors = pwd.getpwnam("nobody"), []
        if host.startswith("/"):
            # Only the cluster's account may enter the socket's folder, and only root those above
            # it. So it gets the folder as an open descriptor, as PostgreSQL itself does.
            account = pwd.getpwuid(Path(host).stat().st_uid)
            descriptors = [os.open(host, os.O_RDONLY)]
            stack.callback(os.close, descriptors[0])
            host = f"/proc/self/fd/{descriptors[0]}"
        os.chown(self.folder, account.pw_uid, account.pw_gid)
        ids = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        return host, {**ids, "pass_fds": descriptors}

    def _listens(self):
        assert self.process.poll() is None, self.log
        return "process up" in self.log
