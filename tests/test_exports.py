"""The public names are few, all there, all in the manual, and cost nothing until they are used."""

import subprocess
import sys
from pathlib import Path

import pytest

import poolemu

PROMISED = """
    MESSAGE_NAMES AsyncPool BadInput CommandRun Envelope Fate Fault JobEvent JobLeft JobQueued
    JobStatusChanged Launch LivePool Mishap Pool PoolMachine ProgramExited ProgramStarted Property
    PropertyBroken Sent SlotChanged
"""


def test_the_public_names_are_the_promised_ones():
    assert poolemu.__all__ == PROMISED.split()
    assert dir(poolemu) == sorted(poolemu.__all__)


def test_each_public_name_is_there_and_in_the_manual():
    manual = (Path(__file__).parents[1] / "docs/plugins.md").read_text()
    for name in poolemu.__all__:
        assert getattr(getattr(poolemu, name), "__name__", name) == name
        assert f"`{name}`" in manual


def test_an_unknown_name_lists_those_that_there_are():
    with pytest.raises(AttributeError, match=r"no attribute 'Falut'.*Fault"):
        _ = poolemu.Falut


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import poolemu.pytest_plugin", "htcondor2 classad2 hypothesis trio poolemu.emulator"),
        ("from poolemu import Fault, Property, JobEvent", "htcondor2 classad2 hypothesis"),
    ],
)
def test_importing_loads_no_more_than_is_needed(code, unwanted):
    program = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert set(unwanted.split()).isdisjoint(loaded.stdout.split())
