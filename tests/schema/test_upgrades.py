"""A database that was in use at any earlier version ends up as a new one would, with its events.

Each queue has tables, indexes and a trigger of its own. So a migration that changes create_queue
has to change every existing queue too, and give existing roles whatever new ones would get.
"""

import re
import subprocess

import pytest

from pgwake.database import SCHEMA_VERSION, connect
from pgwake_cli.migrate import migrate
from pgwake_cli.postgres_binaries import find_binaries
from pgwake_migrations import revisions, upgrade_statement
from tests.support import sql
from tests.support.commands import run_pgwake

# A change to what create_queue makes, as a migration would do it: for new queues, and for the rest.
FOR_NEW_QUEUES = """DO $do$ BEGIN EXECUTE replace(
    pg_get_functiondef('pgwake.create_queue'::regproc), $${0}$$, $${0} {1}$$); END $do$"""
FOR_EXISTING_QUEUES = """DO $do$ DECLARE each text; BEGIN
    FOR each IN SELECT queue FROM pgwake.meta LOOP EXECUTE format($${0}$$, each); END LOOP;
END $do$"""
LAST_INDEX = "CREATE INDEX by_stream_%1$s ON pgwake.a_%1$s (stream, position);"
CHANGES = [
    "ALTER TABLE pgwake.a_%1$s ADD note text;",
    """CREATE OR REPLACE TRIGGER wake AFTER INSERT ON pgwake.q_%1$s
    EXECUTE FUNCTION pgwake._wake(%1$L);""",
]


@pytest.fixture
def role(superuser_dsn):
    with connect(superuser_dsn) as admin:
        if not sql.value(admin, "SELECT to_regrole('upgraded')"):
            admin.execute("CREATE ROLE upgraded")
    return "upgraded"


def use(conn, role):
    """Only through the public surface, which every version has. Returns a cursor."""
    sql.create_queues(conn, "orders")
    sql.call(conn, "grant_access", role, "serve")
    sql.call(conn, "set_retention", "orders:*", max_events=10)
    sql.publish(conn, "orders:1", "seen")
    cursor = sql.head(conn, "orders:*")
    conn.execute("""SELECT pgwake.publish('orders:1', '"logged"', idempotency_key => 'k')""")
    sql.sequence(conn, "orders")
    sql.publish(conn, "orders:1", "waiting")
    return cursor


def structure(dsn):
    command = [find_binaries() / "pg_dump", "--schema-only", "--schema=pgwake", dsn]
    return re.sub(r"\\(un)?restrict \w+", "", subprocess.check_output(command, text=True))


def upgrade_and_install(new_database, role, version, upgrade):
    """The structures of a database that was used and then upgraded, and of the reverse."""
    old, new = new_database(""), new_database("")
    with connect(old) as conn:
        conn.execute(upgrade_statement(version))
        cursor = use(conn, role)
        upgrade(old)
        conn.execute("""SELECT pgwake.publish('orders:1', '"again"', idempotency_key => 'k')""")
        sql.publish(conn, "orders:1", "new")
        sql.sequence(conn, "orders")
        history = sql.column(conn, "SELECT data FROM pgwake.history('orders:*', %s)", cursor)
        assert history == ["logged", "waiting", "new"]
    upgrade(new)
    with connect(new) as conn:
        use(conn, role)
    return structure(old), structure(new)


@pytest.mark.parametrize("version", revisions())
def test_an_upgrade_reaches_existing_queues_and_keeps_what_they_hold(new_database, role, version):
    upgraded, installed = upgrade_and_install(new_database, role, version, migrate)
    assert upgraded == installed


@pytest.mark.parametrize("change", CHANGES)
def test_that_check_catches_a_migration_that_forgets_existing_queues(new_database, role, change):
    def agrees(*steps):
        def upgrade(dsn):
            migrate(dsn)
            with connect(dsn) as conn:
                conn.execute(";".join(steps))

        upgraded, installed = upgrade_and_install(new_database, role, revisions()[-1], upgrade)
        return upgraded == installed

    for_new = FOR_NEW_QUEUES.format(LAST_INDEX, change)
    assert not agrees(for_new)
    assert agrees(for_new, FOR_EXISTING_QUEUES.format(change))


def test_a_schema_that_is_too_old_is_refused_and_a_newer_one_is_not(dsn, db, start_server):
    assert revisions()[-1] == SCHEMA_VERSION
    db.execute("UPDATE pgwake.schema_version SET version_num = '0000'")
    refused = run_pgwake("serve", "--port=0", f"--dsn={dsn}")
    assert refused.returncode == 1
    assert re.search('version "0000".*"pgwake migrate"', refused.stderr)
    mounted = start_server("mounted")
    assert mounted.open("a").next().json["reason"] == "unavailable"
    assert 'Upgrade it with "pgwake migrate"' in mounted.log

    db.execute("UPDATE pgwake.schema_version SET version_num = '9999'")
    mounted.live("a")
