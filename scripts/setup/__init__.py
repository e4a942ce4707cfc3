"""What the Makefile's targets do first. See docs/setup.md.

This runs before any environment exists, so it keeps to the standard library of Python 3.9.
"""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = CHECKOUT / ".tools"
VENV = CHECKOUT / ".venv"


class CannotSetUp(Exception):
    """Its message ends with what the user should run."""


def say(message: str) -> None:
    print(f"setup: {message}", flush=True)
