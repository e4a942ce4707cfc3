"""Arrow arrays of text: joining them, and seeing their bytes."""

from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# 64-bit offsets: a batch's JSON can be many times the size of the batch.
TEXT = pa.large_string()


def concat(*parts: pa.Array | str) -> pa.Array:
    """The parts end to end, row by row; null where any of them is."""
    # Arrow's cost is by the part, so neighbouring literals go as one.
    texts: list[pa.Array | pa.Scalar] = []
    for are_literals, group in groupby(parts, lambda part: isinstance(part, str)):
        run = list(group)
        texts += [pa.scalar("".join(run), TEXT)] if are_literals else run
    if len(texts) == 1:
        return texts[0]
    return pc.binary_join_element_wise(*texts, pa.scalar("", TEXT))


def offsets_and_bytes(values: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Of a large string or large binary array: value i is `bytes[offsets[i]:offsets[i + 1]]`."""
    _, offset_buffer, content = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(values) + 1, values.offset * 8)
    return offsets - offsets[0], np.frombuffer(content, np.uint8)[offsets[0] : offsets[-1]]
