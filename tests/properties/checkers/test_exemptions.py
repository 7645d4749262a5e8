"""A fault that is long over, or that struck another host, does not excuse a daemon's bug."""

import attrs
import pytest
from planted_bugs import BUGS, plant
from small_pools import broken, fault, replay

TIED = ("accounts-kept", "slot-ads-true", "defrag-obeys-config")
LATER_S = 1200


@pytest.mark.parametrize("name", TIED)
def test_a_pause_that_is_long_over_excuses_nothing(monkeypatch, name):
    module, text, bug, run = next(row[1:] for row in BUGS if row[0] == name)
    plant(monkeypatch, module, text, bug)
    outcome = run()
    until, hosts = outcome.scenario.until, outcome.scenario.hosts
    steps = [attrs.evolve(step, at=step.at + LATER_S) for step in outcome.scenario.steps]
    pauses = [fault(1, "pause", 2, host=host.name) for host in hosts]
    later = replay(outcome, steps=(*pauses, *steps), until=until and until + LATER_S)
    assert later.coverage.faults["pause"] == len(hosts)
    assert name in broken(later)
