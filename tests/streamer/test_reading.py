"""Pages of the log."""

from pgwake import queries
from pgwake.cursor import Cursor
from pgwake.log import Read
from pgwake.patterns import parse_patterns, select
from tests.support import sql


def pages(db, after, *patterns, limit=500):
    selection = select(parse_patterns(patterns))[0] if patterns else None
    while True:
        page = queries.read_page(db, Read("default", after, None, selection), limit)
        yield page
        if (after := page.reached) == page.head:
            return


def test_a_page_is_bounded_by_bytes_however_well_the_events_compress(db):
    start = Cursor.parse(sql.head(db, "a"))
    sql.publish(db, "a", *["x" * 400_000] * 7)
    sql.sequence(db)
    assert [len(page.entries) for page in pages(db, start)] == [3, 3, 1]


def test_a_quiet_stream_is_found_without_scanning_the_queue(db):
    start = Cursor.parse(sql.head(db, "a"))
    for number in range(3):
        sql.publish(db, "noise", *range(2000))
        sql.publish(db, "quiet", number)
    sql.sequence(db)
    db.execute("ANALYZE pgwake.a_default")
    with db.transaction():
        fetched = """SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index
                     WHERE indrelid = 'pgwake.a_default'::regclass"""
        before = sql.value(db, fetched)
        (page,) = pages(db, start, "quiet")
        assert 0 < sql.value(db, fetched) - before < 50
    assert [entry.data for entry in page.entries] == ["0", "1", "2"]


def test_a_prefix_is_scanned_in_bounded_steps(db):
    start = Cursor.parse(sql.head(db, "a"))
    sql.publish(db, "noise", *range(100))
    sql.publish(db, "quiet", "found")
    sql.sequence(db)
    read = [(page.reached.position, len(page.entries)) for page in pages(db, start, "q*", limit=2)]
    assert read == [(40, 0), (80, 0), (101, 1)]
