"""The PostgreSQL that faults are done to."""

import tempfile
import time
from pathlib import Path

import pytest

from pgwake.db.connect import connect
from tests.chaos.database import Database
from tests.support.sql import value

pytestmark = pytest.mark.long  # It needs a C compiler.

# Planning each statement anew takes and frees blocks of many sizes.
_ALLOCATIONS = """
    DO $$ BEGIN FOR n IN 1..20000 LOOP
        EXECUTE 'SELECT FROM pg_stat_user_tables WHERE false';
    END LOOP; END $$
"""


@pytest.fixture
def database():
    with tempfile.TemporaryDirectory() as folder:  # Only pytest's own account may enter tmp_path.
        database = Database(Path(folder))
        database.prepare_clock()
        with database.running():
            yield database


@pytest.mark.parametrize("ahead", [3600.25, -90.5, 0])
def test_its_clock_is_stepped(database, ahead):
    with connect(database.dsn) as conn:
        database.set_clock(ahead)
        before = time.time()
        shown = value(conn, "SELECT date_part('epoch', clock_timestamp())")
        assert before - 0.001 <= shown - ahead <= time.time() + 0.001


def test_reading_the_clock_in_a_signal_handler_crashes_no_backend(database):
    with connect(database.dsn) as conn:
        conn.execute("SET client_connection_check_interval = '1ms'")  # An alarm every 1 ms.
        assert conn.execute(_ALLOCATIONS).statusmessage == "DO"
