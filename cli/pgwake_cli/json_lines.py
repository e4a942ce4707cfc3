"""Reading JSON Lines as people save them."""

import codecs
import io
import json
from collections.abc import Iterator
from typing import BinaryIO, NoReturn

from pgwake.errors import Error

# Escapes and spaces can make the text of an event within the 1 MiB limit several times as long.
_LONGEST_LINE = 8 << 20

# UTF-32's mark starts with UTF-16's, so it comes first.
_MARKED_ENCODINGS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def read_lines(source: BinaryIO) -> Iterator[tuple[int, str]]:
    """The numbered lines of a seekable file, but for blank ones. Each must be a JSON value."""
    start = source.read(4)
    source.seek(0)
    encoding = next((name for marks, name in _MARKED_ENCODINGS if start.startswith(marks)), "utf-8")
    text = io.TextIOWrapper(source, encoding, errors="surrogateescape")
    number = 0
    try:
        while line := text.readline(_LONGEST_LINE):
            number += 1
            if len(line) == _LONGEST_LINE:
                raise Error(f"line {number} is far over the limit of 1 MiB of data. Split it.")
            # Files that were joined have a byte order mark where each began.
            if value := line.lstrip("\ufeff").strip():
                check_json(value, f"line {number}", "Give one JSON value a line")
                yield number, value
    except UnicodeDecodeError:
        raise Error(f"the input is not valid {encoding.upper()}. Save it as UTF-8.") from None


def check_json(text: str, where: str, fix: str) -> None:
    """The text is published as it stands, so that no number loses digits on the way."""
    try:
        text.encode()
        json.loads(text, parse_int=str, parse_float=str, parse_constant=_not_json)
    except UnicodeEncodeError:
        raise Error(f"{where} is not valid UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at').lower()} at column {error.colno}"
        raise Error(f"{where} is not valid JSON: {cause}. {fix}.") from None
    except ValueError as error:
        raise Error(f"{where} is not valid JSON: {error}.") from None
    except RecursionError:
        raise Error(f"{where} is nested over the limit of 100 levels. Flatten it.") from None


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"JSON has no {word}. Write null or a string")
