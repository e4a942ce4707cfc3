"""What a check has to say."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from psycopg.sql import Identifier, Literal


class Level(StrEnum):
    OK = "ok"
    SKIP = "skip"  # The check does not apply, or this role cannot make it.
    WARN = "warn"  # Events arrive, but later or less safely than they should.
    FAIL = "FAIL"


class Finding(NamedTuple):
    level: Level
    text: str
    advice: str = ""
    sql: str = ""  # Carries out the advice, as it stands.


def ok(text: str) -> Finding:
    return Finding(Level.OK, text)


def skip(text: str, advice: str = "", sql: str = "") -> Finding:
    return Finding(Level.SKIP, text, advice, sql)


def warn(text: str, advice: str, sql: str = "") -> Finding:
    return Finding(Level.WARN, text, advice, sql)


def fail(text: str, advice: str, sql: str = "") -> Finding:
    return Finding(Level.FAIL, text, advice, sql)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], at_most: int = 4) -> str:
    items = sorted(names)
    rest = len(items) - at_most
    return ", ".join(items[:at_most]) + (f" and {rest:,} more" if rest > 0 else "")


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"


def identifier(name: str) -> str:
    return Identifier(name).as_string()


def literal(text: str) -> str:
    return Literal(text).as_string().strip()
