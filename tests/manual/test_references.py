"""What the manual points to exists, and it names all that a user can pass or be told."""

import re

import pytest

from tests.support.manual import CHECKOUT, PAGES


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_and_named_tests_exist(page):
    text = PAGES[page].read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    for file, name in re.findall(r"`(\w+/test_\w+\.py)` `(\w+)`", text):
        assert re.search(rf"def test_\w*{name}", (CHECKOUT / "tests" / file).read_text()), name


def test_every_close_reason_and_flag_of_serve_is_explained():
    surface = (CHECKOUT / "tests/surface/surface.txt").read_text()
    for page, pattern in (("http", r"^close (\w+)"), ("commands", r"pgwake serve (--[\w-]+)")):
        names = re.findall(pattern, surface, re.M)
        assert names
        assert [name for name in names if f"`{name}" not in PAGES[page].read_text()] == []
