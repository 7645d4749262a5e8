"""The emulator against recordings of real HTCondor 25.14."""

import functools

import conformance
import pytest

from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import load_scenario


@functools.cache
def played(case):
    return play(load_scenario(case / "scenario.toml"))


def cases(unless=None):
    chosen = [case for case in conformance.CASES if unless not in conformance.recording(case)["unstable"]]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


@cases()
def test_the_outcome_is_the_recorded_one(case):
    real = conformance.recording(case)
    assert conformance.outcome(played(case).to_json(), real) == conformance.outcome(real, real)


@cases(unless="jobs.times")
def test_events_come_when_they_did(case):
    ours, real = played(case).to_json(), conformance.recording(case)
    assert conformance.lateness_s(ours, real) <= (14 if real["caveat"] else 6)
    if "snapshots.queue" not in real["unstable"]:
        assert conformance.queues(ours) == conformance.queues(real)


@cases(unless="slots.states")
def test_slots_go_through_the_recorded_states(case):
    assert conformance.static_slots(played(case).to_json()) == conformance.static_slots(
        conformance.recording(case)
    )


@cases()
def test_the_memory_transport_gives_the_same_journal(case):
    in_memory = play(played(case).scenario, "memory")
    assert in_memory.pool.journal.events == played(case).pool.journal.events
    assert in_memory.digest == played(case).digest


@cases()
def test_what_real_htcondor_did_breaks_no_property(case):
    assert played(case).violations == []
