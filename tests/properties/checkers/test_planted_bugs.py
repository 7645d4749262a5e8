"""Each property of the daemons' own promises holds of a small pool, and breaks once a bug is planted."""

import pytest
from planted_bugs import BUGS, plant
from small_pools import broken


@pytest.mark.parametrize(("name", "module", "text", "bug", "run"), BUGS, ids=[row[0] for row in BUGS])
def test_a_planted_bug_breaks_its_property(monkeypatch, name, module, text, bug, run):
    assert run().violations == []
    plant(monkeypatch, module, text, bug)
    assert name in broken(run())
