"""The Makefile's set-up, on a machine where it can install nothing."""

import pytest

from scripts.setup import CannotSetUp
from scripts.setup.installers import provide
from scripts.setup.programs import PROGRAMS


def test_what_cannot_be_installed_gets_the_exact_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CannotSetUp) as refusal:
        provide([PROGRAMS["cc"]])
    assert "a C compiler is missing" in str(refusal.value)
    assert "apt-get install gcc libc6-dev\n" in str(refusal.value)
