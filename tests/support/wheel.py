"""Building and installing the checkout, as a user's tools would."""

import shutil
import subprocess

from tests.support.zygote import CHECKOUT


def uv(*arguments):
    program = shutil.which("uv")
    assert program, "uv was not found: run `make test`, or `. .tools/activate` first."
    subprocess.run([program, "--quiet", *arguments], cwd=CHECKOUT, check=True)


def locked_versions(folder):
    """A file of constraints, so that a new release of a dependency cannot fail a test."""
    locked = folder / "locked.txt"
    uv("export", "--frozen", "--no-emit-project", "--no-hashes", "--output-file", locked)
    return locked
