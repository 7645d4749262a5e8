"""Each bundled incident shows its reported symptoms, and without its quirks what HTCondor 25.14 does."""

import functools
import itertools

import attrs
import pytest
from small_pools import ad, broken, events, log
from watching import moves, statuses, times

from poolemu.emulator import journal
from poolemu.loading import load_scenario
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import incidents
from poolemu.properties.scenarios.scenario import Run

BREAKS = {
    "claim-denied": {"jobs-progress"},
    "eviction-loop": {"bounded-retries"},
    "iwd-denied": set(),
    "lost-output": {"output-returned"},
    "missing-account": {"bounded-retries"},
    "one-job-ever": {"usage-conserved", "jobs-progress", "slots-conserved", "matches-sound"},
    "output-as-nobody": {"bounded-retries"},
    "output-left-on-node": {"output-returned"},
    "release-timeout": {"commands-complete"},
    "start-false": set(),
}
loaded = functools.cache(load_scenario)


@functools.cache
def played(name, **changes):
    return play(attrs.evolve(loaded(name), **changes), "memory")


def with_settings(scenario, **settings):
    return attrs.evolve(
        scenario,
        hosts=tuple(attrs.evolve(host, settings=host.settings | settings) for host in scenario.hosts),
    )


def outputs(outcome):
    return {job["id"]: job["output"] for job in outcome.to_json()["jobs"]}


@pytest.mark.parametrize("name", incidents())
def test_an_incident_breaks_what_it_should_and_nothing_without_its_quirks(name):
    assert set(broken(played(name))) == BREAKS[name]
    if loaded(name).quirks:
        assert broken(played(name, quirks=())) == []


def test_lost_output_hits_exactly_the_jobs_that_a_join_overlaps():
    outcome = played("lost-output")
    joins = [step.at for step in outcome.scenario.steps if step.run == "condor_on"]
    assert len(outputs(outcome)) == 24
    for job, output in outputs(outcome).items():
        (start,), (end,) = times(outcome, 1, job), events(outcome, job, 5)
        overlaps = any(start < join < end.at for join in joins)
        assert (output, end.data["usage"]["sent"], end.data["status"]) == (
            ("", 0, 0) if overlaps else ("UID: 500", 8, 0)
        )


def test_lost_output_needs_both_quirks_and_a_join():
    scenario = loaded("lost-output")
    alone = [played("lost-output", quirks=(quirk,)) for quirk in scenario.quirks]
    for outcome in *alone, play(attrs.evolve(scenario, steps=scenario.steps[:3]), "memory"):
        assert set(outputs(outcome).values()) == {"UID: 500"}


def test_eviction_loop_sends_the_executable_again_until_the_job_lands_at_home():
    outcome = played("eviction-loop")
    *remote, last = events(outcome, "1.1", 1)
    evictions = events(outcome, "1.1", 4)
    assert len(remote) > 10
    for start, eviction in zip(remote, evictions, strict=True):
        assert eviction.at - start.at < 1
        assert "not checkpointed" in eviction.data["reason"]
        assert eviction.data["usage"]["received"] == 3_587_233
    assert "@submit." in last.data["slot"]
    assert ad(outcome, "1.1")["ExitCode"] == 13
    assert any("status 129" in note.text for note in outcome.pool.journal.of(journal.Note))
    today = ad(played("eviction-loop", quirks=()), "1.1")
    assert (today["HoldReasonCode"], today["HoldReasonSubCode"]) == (6, 13)


def test_iwd_denied_is_held_with_its_reason():
    assert (
        ad(played("iwd-denied"))["HoldReason"]
        == "Cannot access initial working directory /root: Permission denied"
    )


def test_missing_account_loops_until_useradd():
    outcome = played("missing-account")
    exits = [
        event.status for event in outcome.pool.journal.of(journal.DaemonExited) if event.daemon == "shadow"
    ]
    assert (set(exits[:-1]), exits[-1]) == ({107}, 100)
    assert 1800 < times(outcome, 1)[0] < 1800 + 60


def test_output_left_on_node_is_on_the_node():
    outcome = played("output-left-on-node")
    found = [outcome.pool.host(name).files.peek("/tmp/hello.out").data for name in ("submit", "node1")]
    assert (found, statuses(outcome)) == ([b"", b"Hello from node1\n"], {"1.0": 4})


def test_output_as_nobody_stays_in_the_queue_where_today_it_is_held():
    outcome = played("output-as-nobody")
    assert log(outcome).startswith("000" + " 001 021 004" * 10)
    assert outcome.pool.host("submit").files.stat("/home/alice/hello.out") == (2001, 0o644)
    assert ad(played("output-as-nobody", quirks=()))["HoldReasonCode"] == 7


def test_claim_denied_times_each_match_out_until_the_list_is_opened():
    outcome = played("claim-denied")
    denial = outcome.pool.journal.of(journal.CommandReceived)[0]
    assert (denial.daemon, denial.command, denial.level) == ("startd", "REQUEST_CLAIM", "DAEMON")
    (matched, at), *later = moves(outcome)[:3]
    assert (matched, later) == ("Matched/Idle", [("Owner/Idle", at + 120), ("Unclaimed/Idle", at + 120)])
    assert log(play(with_settings(loaded("claim-denied"), HOSTALLOW_WRITE="*"), "memory")) == "000 001 005"


def test_start_false_is_explained_and_cured():
    outcome = played("start-false")
    assert "1 slots reject your job because of their own requirements" in " ".join(
        outcome.steps[1].output.split()
    )
    assert 600 < times(outcome, 1)[0] < 600 + 62


def test_one_job_ever_runs_one_job_and_then_one_slot_a_node():
    outcome = played("one-job-ever")
    assert [log(outcome, job) for job in ("1.0", "2.0", "4.0")] == ["000 001 005", "000 009", "000"]
    assert outcome.steps[2].output == "no match found"
    used = {events(outcome, f"3.{proc}", 1)[0].data["slot"].partition(".")[0] for proc in range(200)}
    assert used == {"slot1_1@node1", "slot1_1@node2"}
    divisions = outcome.pool.journal.of(journal.SlotsDivided)
    assert -1 in {
        slot["VirtualMemory"] for slot in itertools.chain(*(event.slots.values() for event in divisions))
    }


def test_release_timeout_leaves_all_held_though_one_job_can_be_released():
    outcome = played("release-timeout")
    assert all(
        step.output.endswith("Couldn't find/release all jobs in cluster 1198") for step in outcome.steps[2:5]
    )
    assert list(outcome.to_json()["looks"][0]["queue"].values()) == [5] * 1500
    assert outcome.steps[-1].exit == 0
    notes = [note.text for note in outcome.pool.journal.of(journal.Note)]
    assert notes.count("actOnJobs: couldn't send results to client: aborting") == 3


@pytest.mark.parametrize(
    ("count", "multiplier", "released"), [(1400, 1, True), (1500, 1, False), (1500, 2, True)]
)
def test_release_timeout_follows_from_cost_times_count(count, multiplier, released):
    scenario = with_settings(
        loaded("release-timeout"), TOOL_TIMEOUT_MULTIPLIER=str(multiplier), START="False"
    )
    submits = {"held.sub": (attrs.evolve(scenario.submits["held.sub"][0], count=count),)}
    steps = (*scenario.steps[:2], Run(60, "condor_release 1198"))
    outcome = play(attrs.evolve(scenario, submits=submits, steps=steps, until=100), "memory")
    assert set(statuses(outcome).values()) == {1 if released else 5}
