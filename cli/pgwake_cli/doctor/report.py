"""Printing findings as they come."""

from collections import Counter
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from pgwake_cli.doctor.finding import Finding, Level, counted

_STYLES = {Level.OK: "green", Level.SKIP: "dim", Level.WARN: "yellow", Level.FAIL: "bold red"}
_MARGIN = " " * 18


def report(findings: Iterable[tuple[str, Finding]]) -> bool:
    """Returns whether any was a failure."""
    # Lines are not broken, so that SQL can be copied and a piped report can be searched.
    console = Console(soft_wrap=True)
    levels: Counter[Level] = Counter()

    def show(*parts: tuple[str, str]) -> None:
        pieces = [(_printable(text, console.encoding), style) for text, style in parts]
        console.print(Text.assemble(*pieces))

    for check, (level, text, advice, sql) in findings:
        levels[level] += 1
        show((f"{level:6}", _STYLES[level]), (f"{check:12}", "bold"), (text, ""))
        if advice:
            show((f"{_MARGIN}What to do: ", "bold"), (advice, ""))
        if sql:
            show((_MARGIN + sql, "cyan"))
    console.print()
    show((_summary(levels), "bold"))
    return levels[Level.FAIL] > 0


def _summary(levels: Counter[Level]) -> str:
    nouns = {Level.FAIL: "failure", Level.WARN: "warning"}
    found = [counted(levels[level], noun) for level, noun in nouns.items() if levels[level]]
    skipped = f" {counted(levels[Level.SKIP], 'check')} skipped." if levels[Level.SKIP] else ""
    return f"{', '.join(found) or 'No problem found'}.{skipped}"


def _printable(text: str, encoding: str) -> str:
    """Names come from other people: none may start a line, or give the terminal a command."""
    escaped = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return escaped.encode(encoding, "backslashreplace").decode(encoding)
