"""Reading JSON and JSON Lines as people save them."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from pgwake import exact_json
from pgwake.errors import Error

# Escapes and spaces can make the text of an event within the 1 MiB limit several times as long.
_LONGEST_LINE = 8 << 20
_BEFORE_A_CONSTANT = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"|[^"NI]++)*+')


def read_text(source: BinaryIO) -> str:
    """All of a seekable file, with LF for every line end."""
    with _decoded(source) as text:
        return text.read().lstrip("\ufeff")


def read_lines(source: BinaryIO) -> Iterator[tuple[int, str, Any]]:
    """The number, text and value of each line of a seekable file, but for blank ones."""
    with _decoded(source) as text:
        for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
            if len(line) == _LONGEST_LINE:
                raise Error(f"line {number} is far over the limit of 1 MiB of data. Split it.")
            # Files that were joined have a byte order mark where each began.
            if line := line.lstrip("\ufeff").strip():
                yield number, line, parse(line, "Give one JSON value a line", f"line {number}")


def parse(text: str, fix: str, where: str | None = None) -> Any:
    """The value, as `exact_json` has it. An error names `where`, or else the line."""
    try:
        text.encode()
        return exact_json.loads(text)
    except UnicodeEncodeError as error:
        raise _fault(text, error.start, where, "UTF-8", "Save it as UTF-8") from None
    except json.JSONDecodeError as error:
        cause = f"JSON: {error.msg.removesuffix(' at').lower()}"
        raise _fault(text, error.pos, where, cause, fix) from None
    except ValueError as error:  # NaN or Infinity.
        before = _BEFORE_A_CONSTANT.match(text)
        raise _fault(text, before.end() if before else 0, where, "JSON", str(error)) from None
    except RecursionError:
        raise Error(
            f"{where or 'the JSON'} is nested over the limit of 100 levels. Flatten it."
        ) from None


def _fault(text: str, offset: int, where: str | None, cause: str, fix: str) -> Error:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return Error(f"{where or f'line {line}'} is not valid {cause} at column {column}. {fix}.")


@contextmanager
def _decoded(source: BinaryIO) -> Iterator[io.TextIOWrapper]:
    encoding = json.detect_encoding(source.read(4))
    source.seek(0)
    try:
        yield io.TextIOWrapper(source, encoding, errors="surrogateescape")
    except UnicodeDecodeError:
        raise Error(f"the input is not valid {encoding.upper()}. Save it as UTF-8.") from None
