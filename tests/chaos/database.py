"""A PostgreSQL whose disk can be made to seem full, and whose clock can be stepped.

Both work through libraries that only its own processes load, so the machine is not affected.
"""

import math
import os
import subprocess
import time
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import pgwake
from pgwake_cli.private_postgres import PrivatePostgres
from tests.support.clusters import new_cluster
from tests.support.waiting import wait_for

_TRUE_TIME = """
CREATE OR REPLACE FUNCTION public.true_time() RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    ahead text;
    shown timestamptz;
BEGIN
    LOOP
        ahead := pg_read_file('{0}');
        shown := clock_timestamp();
        EXIT WHEN ahead = pg_read_file('{0}');
    END LOOP;
    RETURN shown - make_interval(secs => ahead::float8);
END $$
"""


class Database(PrivatePostgres):
    """Call the `prepare_` methods before it starts."""

    def __init__(self, folder):
        # A step of the clock must not end a base backup, nor a checkpoint remove a replica's WAL.
        new_cluster(folder, wal_sender_timeout=0, wal_keep_size="64MB")
        super().__init__(folder)
        for each in (folder, folder / "postgres"):  # PostgreSQL may run under another account.
            each.chmod(0o711)
        self._libraries, self._variables = [], {}
        self._flag, self._clock = folder / "disk is full", folder / "clock"
        self._steps = []  # When the clock was set, and how far ahead.

    def prepare_disk(self):
        self._preload("full_disk", FULL_DISK_FLAG=self._flag)

    def prepare_clock(self):
        self._preload("stepped_clock", CLOCK_FILE=self._clock)
        self.set_clock(0)

    def install_true_time(self, conn):
        if self._steps:
            conn.execute(_TRUE_TIME.format(self._clock))

    def set_clock(self, ahead):
        (new := self._clock.with_suffix(".new")).write_text(f"{ahead:+.3f}\n")
        new.chmod(0o644)
        self._steps.append((time.time(), round(ahead, 3)))
        new.replace(self._clock)

    def true_times(self, shown):
        """Each moment at which its clock showed this. A step takes a moment, hence the second."""
        steps = pairwise([(0, 0), *self._steps, (math.inf, 0)])
        return [
            shown - ahead for (start, ahead), (end, _) in steps if start <= shown - ahead <= end + 1
        ]

    @contextmanager
    def full_disk(self):
        """Yields a function that says whether PostgreSQL has met it."""

        def was_met():
            log.seek(start)
            return b"No space left on device" in log.read()

        def is_up():  # With no room for WAL it crashes, and with none for recovery it exits.
            with suppress(pgwake.Error):
                self.start()
                return True

        with (self.folder / "postgres" / "postgres.log").open("rb") as log:
            start = log.seek(0, os.SEEK_END)
            self._flag.touch()
            try:
                yield was_met
            finally:
                self._flag.unlink()
                wait_for(is_up, 120)

    def _preload(self, name, **variables):
        source, library = Path(__file__).with_name(f"{name}.c"), self.folder / f"{name}.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        library.chmod(0o755)
        self._libraries.append(str(library))
        self._variables |= variables

    def _spawn(self, program, *arguments):
        variables = {**self._variables, "LD_PRELOAD": ":".join(self._libraries)}
        settings = [f"{name}={value}" for name, value in variables.items()]
        return super()._spawn(Path("/usr/bin/env"), *settings, str(program), *arguments)
