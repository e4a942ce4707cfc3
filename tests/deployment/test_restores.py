"""A log that has been rewound gives old positions to new events. No client may be fooled."""

import signal
import subprocess

from pgwake.database import connect
from pgwake_cli.migrate import migrate
from pgwake_cli.postgres_binaries import find_binaries
from tests.support import sql
from tests.support.commands import run_pgwake
from tests.support.replica import own_cluster, replica_of
from tests.support.tokens import SECRET, token
from tests.support.waiting import wait_for

USE_UP_IDS = "DO $$ BEGIN FOR i IN 1..5000 LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$"


def resync_reason(server, cursor):
    frame = server.open("a", last_event_id=cursor).next()
    assert frame.event == "pgwake.resync", frame
    return frame.json["reason"]


def check_rewound(server, db, kept, lost):
    """The log ends at `kept`, and `lost` is a cursor from two events later."""
    assert resync_reason(server, lost) == "ahead"
    for new in range(1, 4):  # Up to its position, and past it.
        sql.publish(db, "a", new)
        sql.sequence(db)
        assert resync_reason(server, lost) == ("ahead" if new < 2 else "epoch")
    assert server.open("a", last_event_id=kept).ready() == [1, 2, 3]


def either(*clusters):
    """A DSN that follows the primary, as libpq does with several hosts."""
    hosts = ",".join(cluster.dsn.partition("host=")[2].partition("&")[0] for cluster in clusters)
    return f"postgresql:///postgres?host={hosts}&user=pgwake&target_session_attrs=primary"


def promote(replica):
    with connect(replica.dsn) as conn:
        assert sql.value(conn, "SELECT pg_promote()")


def test_a_replica_is_refused_by_name():
    with own_cluster() as primary:
        migrate(primary.dsn)
        with replica_of(primary) as replica:
            for command in (["serve", "--port=0"], ["publish", "a", 1], ["tail", "a"]):
                refused = run_pgwake(*command, f"--dsn={replica.dsn}")
                assert refused.returncode == 1
                assert "replica. Point the DSN at the primary" in refused.stderr, command


def test_after_promoting_a_lagging_replica(start_server):
    with own_cluster() as primary:
        migrate(primary.dsn)
        with replica_of(primary) as replica:
            server = start_server(dsn=either(primary, replica))
            stream = server.live("a")
            with connect(primary.dsn) as db, connect(replica.dsn) as standby:
                sql.publish(db, "a", "kept")
                (kept,) = stream.events(1)
                wait_for(lambda: sql.value(standby, "SELECT pgwake.current_cursor('a')") == kept.id)
                standby.execute("ALTER SYSTEM SET primary_conninfo = ''")
                standby.execute("SELECT pg_reload_conf()")
                wait_for(lambda: not sql.column(standby, "SELECT pid FROM pg_stat_wal_receiver"))
                sql.publish(db, "a", "lost", "lost too")
                _, lost = stream.events(2)
            primary.stop(signal.SIGQUIT)
            promote(replica)

            *between, resync = stream.until("pgwake.resync")
            assert all(frame.is_control for frame in between)
            assert (resync.json["reason"], resync.id) == ("ahead", kept.id)
            with connect(replica.dsn) as db:
                check_rewound(server, db, kept.id, lost.id)
            assert stream.data(3) == [1, 2, 3]


def test_a_clean_switchover_needs_no_resync(start_server):
    with own_cluster() as primary:
        migrate(primary.dsn)
        with replica_of(primary) as replica:
            server = start_server(dsn=either(primary, replica))
            stream = server.live("a")
            with connect(primary.dsn) as db:
                sql.publish(db, "a", "before")
                (before,) = stream.events(1)
                sql.publish(db, "a", "at the last moment")
            primary.stop()
            promote(replica)
            with connect(replica.dsn) as db:
                sql.publish(db, "a", "after")
            assert stream.data(2) == ["at the last moment", "after"]
            resumed = server.open("a", last_event_id=before.id)
            assert resumed.ready() == ["at the last moment", "after"]


def restore(dump, dsn):
    psql = [find_binaries() / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", dsn]
    subprocess.run(psql, input=dump, stdout=subprocess.DEVNULL, check=True)


def test_after_restoring_a_dump_into_another_cluster(start_server):
    """Transaction ids start again there, far below those in the dump."""
    with own_cluster() as old, own_cluster() as new:
        migrate(old.dsn)
        with connect(old.dsn) as db:
            db.execute(USE_UP_IDS)
            sql.publish(db, "b", *range(1500))  # Enough to raise the sequencer's floor.
            kept = sql.head(db, "a")
            dump = subprocess.check_output([find_binaries() / "pg_dump", old.dsn])
            sql.publish(db, "a", "lost", "lost too")
            lost = sql.head(db, "a")
        restore(dump, new.dsn)
        server = start_server(dsn=new.dsn, secret=SECRET)
        with connect(new.dsn) as db:
            check_rewound(server, db, kept, lost)
            stream = server.live("a", token=token(sub="7"))
            db.execute("SELECT pgwake.disconnect('7')")
            assert stream.next().json["reason"] == "disconnected"
