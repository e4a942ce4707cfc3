"""Events as rows of pgwake.spark_stage, in COPY's binary format.

In that format each element of an array carries its own length. So nothing needs escaping, and
PostgreSQL parses each message by itself: no message can run into its neighbour.
"""

import struct
from collections.abc import Iterator
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgwake_spark.texts import offsets_and_bytes

COPY = (
    "COPY pgwake.spark_stage (attempt, chunk, queue, streams, messages, headers) "
    "FROM STDIN (FORMAT binary)"
)
HEADER = b"PGCOPY\n\xff\r\n\0" + struct.pack("!ii", 0, 0)
TRAILER = struct.pack("!h", -1)

# The sequencer moves a chunk in one step, and other queues wait for that step.
MAX_EVENTS = 1000
MAX_BYTES = 2_000_000

_BYTES = pa.large_binary()
_TEXT_OID = 25
_JSONB_OID = 3802
_JSONB_VERSION = b"\x01"


def rows(
    attempt: UUID, first: int, queue: str, streams: pa.Array, messages: pa.Array, headers: pa.Array
) -> Iterator[bytes]:
    """The events, in order, as chunks numbered from `first`."""
    columns = (
        _Elements(streams, _TEXT_OID),
        _Elements(messages, _JSONB_OID, _JSONB_VERSION),
        _Elements(headers, _JSONB_OID, _JSONB_VERSION),
    )
    bytes_before = np.sum([column.offsets for column in columns], axis=0)
    start, number = 0, first
    while start < len(streams):
        fits = int(np.searchsorted(bytes_before, bytes_before[start] + MAX_BYTES, "right")) - 1
        end = min(max(fits, start + 1), start + MAX_EVENTS)
        fields = [attempt.bytes, struct.pack("!i", number), queue.encode()]
        fields += [column.array(start, end) for column in columns]
        parts = [struct.pack("!h", len(fields))]
        for field in fields:
            parts += [struct.pack("!i", len(field)), field]
        yield b"".join(parts)
        start, number = end, number + 1


class _Elements:
    """A column's values as array elements, end to end: a length (-1 for NULL), then the bytes."""

    def __init__(self, texts: pa.Array, oid: int, prefix: bytes = b"") -> None:
        values = texts.cast(_BYTES)
        nothing = pa.scalar(b"", _BYTES)
        sizes = pc.add(pc.binary_length(values), len(prefix)).fill_null(-1)
        big_endian = pa.py_buffer(sizes.to_numpy().astype(">i4"))
        lengths = pa.Array.from_buffers(pa.binary(4), len(values), [None, big_endian])
        prefixes = pc.if_else(values.is_valid(), pa.scalar(prefix, _BYTES), nothing)
        self.offsets, self._content = offsets_and_bytes(
            pc.binary_join_element_wise(
                lengths.cast(_BYTES), prefixes, values.fill_null(nothing), nothing
            )
        )
        self._oid = oid
        self._has_nulls = values.null_count > 0

    def array(self, start: int, end: int) -> bytes:
        dimensions, lower_bound = 1, 1
        head = struct.pack("!5i", dimensions, self._has_nulls, self._oid, end - start, lower_bound)
        return head + self._content[self.offsets[start] : self.offsets[end]].data
