"""`make fuzz`: atheris on every target. Arguments go to libFuzzer, as in -max_total_time=600."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pgwake", "pgwake_web", "urllib"]):
    from tests.fuzz.targets import SEEDS, TARGETS


def try_one(data):
    if data:
        TARGETS[data[0] % len(TARGETS)](data[1:])


with tempfile.TemporaryDirectory() as corpus:
    for number in range(len(TARGETS)):
        for index, seed in enumerate(SEEDS):
            Path(corpus, f"{number}-{index}").write_bytes(bytes([number]) + seed)
    atheris.Setup(
        [sys.argv[0], "-max_total_time=120", "-timeout=5", *sys.argv[1:], corpus], try_one
    )
    atheris.Fuzz()
