"""examples/spark: from an app, through Spark, to a browser."""

import runpy

from playwright.sync_api import expect

from tests.support import sql
from tests.support.browser import chromium
from tests.support.wheel import CHECKOUT

EXAMPLE = CHECKOUT / "examples" / "spark"


def test_a_page_shows_the_totals_so_far_and_then_each_change(
    spark, dsn, db, start_server, tmp_path
):
    sql.create_queues(db, "orders", "totals")
    server = start_server(public=["totals:*"], cors_origins=["*"])

    def order(*regions):
        sql.publish(db, "orders:1", *({"region": region, "amount": 2.5} for region in regions))
        query.processAllAvailable()

    query = runpy.run_path(EXAMPLE / "totals.py")["start"](spark, dsn, str(tmp_path))
    try:
        order("eu", "eu", "not a name*", "eu\n")
        order("us", "eu")
        with chromium() as browser:
            page = browser.new_page()
            page.goto(f"{(EXAMPLE / 'totals.html').as_uri()}?server={server.url('')}")
            expect(page.locator("li")).to_have_count(2)
            order("us")
            expect(page.get_by_text("us: 2 for 5")).to_be_visible()
            assert sorted(page.locator("li").all_inner_texts()) == ["eu: 3 for 7.5", "us: 2 for 5"]
    finally:
        query.stop()
    assert len(sql.logged(db, "totals")) == 4
