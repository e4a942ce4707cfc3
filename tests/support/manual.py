"""The examples in the README and docs/, as they stand there."""

import re

from tests.support.zygote import CHECKOUT

PAGES = {path.stem: path for path in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]}


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.S | re.M)


def pages_with(language):
    return sorted(page for page in PAGES if examples(page, language))


def run_python(example, **given):
    """With the names that it leaves to the reader. Returns all that it then has."""
    exec(compile(example, "<an example>", "exec"), given)
    return given
