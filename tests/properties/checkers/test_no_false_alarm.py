"""Runs in which HTCondor does right, though a careless property would say otherwise."""

from pathlib import Path

import attrs
import pytest
from small_pools import fault, jobs, log, play, scenario
from watching import QUICK, STATIC, admin, configure

from poolemu.emulator import journal
from poolemu.emulator.spec import Program
from poolemu.loading import load_scenario
from poolemu.properties.running import player
from poolemu.properties.scenarios.scenario import Run

RETIRING = {"MAXJOBRETIREMENTTIME": "120", "MACHINEMAXVACATETIME": "30"}
AT_DESK = {"SLOTS_CONNECTED_TO_KEYBOARD": "100", "IS_OWNER": "KeyboardIdle < 20"}
OVERDUE = "JobStatus == 2 && CurrentTime - EnteredCurrentStatus > 45"
SUSPENDING = {"STARTD_ATTRS": "Asked", "WANT_SUSPEND": "True", "SUSPEND": "Asked"}
BURSTS = {"NEGOTIATOR_INTERVAL": "20", "NEGOTIATOR_CYCLE_DELAY": "2", "JOB_START_DELAY": "30",
          "JOB_START_COUNT": "2"}  # fmt: skip
GROUPS = {"GROUP_NAMES": "a, b", "GROUP_QUOTA_A": "3", "GROUP_QUOTA_B": "1", "RANK": 'Owner == "bob"',
          "GROUP_QUOTA_ROUND_ROBIN_RATE": "1", "SCHEDD_INTERVAL": "30"}  # fmt: skip
# Each is named for the property that it tries, and then for what happens.
TRACES = sorted((Path(__file__).parents[2] / "data" / "no-false-alarm").glob("*.toml"))

# The property that is tried, and the run.
RUNS = {
    "held again before its program has ended": ("log-in-order", lambda: play(
        Run(30, "condor_hold 1"), Run(31, "condor_release 1"), Run(32, "condor_hold 1"),
        program={"ignores_sigterm": True})),
    "a scheduler job ends while the spool is full": ("one-terminal-event", lambda: play(
        fault(5, "disk-full", 150, host="submit", path="/var"), job=jobs(universe="scheduler"))),
    "a drain evicts the job that it admitted": ("grace-given", lambda: play(
        admin(20, "condor_drain -start True node1"), Run(60, "condor_submit job.sub"),
        nodes=[{"cpus": 2}], settings=QUICK | RETIRING, until=200)),
    "a restarted slot stays with its owner": ("ads-current", lambda: play(
        fault(0, "owner-returns", 5, host="node1"), admin(0, "condor_restart -fast"), settings=AT_DESK,
        until=130)),
    "a policy holds a job during a cut": ("lease-honoured", lambda: play(
        fault(20, "partition", 150, host="node1"), job=jobs(periodic_hold=OVERDUE))),
    "a job outgrows its memory while it vacates": ("grace-given", lambda: play(
        admin(20, "condor_drain node1"), until=200,
        program={"ignores_sigterm": True, "memory": 1000, "memory_ramp": 100})),
    "a new schedd finds the starter of the run before": ("exit-status-true", lambda: play(
        *(fault(0, "kill-daemon", host="submit", daemon=daemon, message="FILETRANS_DOWNLOAD")
          for daemon in ("shadow", "schedd")))),
    "two pauses overlap": ("ads-current", lambda: play(
        fault(0, "pause", 5, host="node2"), fault(0, "pause", 3000, host="node2"), nodes=[{}, {}],
        until=2000)),
    "a reconfig puts off the collector's sweep": ("ads-current", lambda: play(
        fault(0, "kill-daemon", host="node1", daemon="startd"), admin(110, "condor_reconfig", "cm"),
        settings={"CLASSAD_LIFETIME": "70", "UPDATE_INTERVAL": "30", "MASTER_BACKOFF_CONSTANT": "260"}
        | QUICK, until=200)),
    "reconfigs put off the startd's poll": ("stopped-in-time", lambda: play(
        admin(20, "condor_vacate"), *(admin(at, "condor_reconfig") for at in range(30, 150, 20)),
        settings=RETIRING | {"POLLING_INTERVAL": "30"}, program={"seconds": 400}, until=250)),
    "reconfigs put off the schedd's sweep": ("job-policy-obeyed", lambda: play(
        *(admin(at, "condor_reconfig", "submit") for at in range(10, 300, 40)), until=400,
        job=jobs(requirements="false", periodic_hold="time() - QDate > 30"))),
    "a slot is suspended again while its job is stopped": ("log-in-order", lambda: play(
        configure(21, ASKED="True"), Run(26, "condor_hold 1"), admin(26, "condor_restart"), until=40,
        settings=RETIRING | SUSPENDING)),
    "a starter that has lost its shadow holds up a drain": ("drain-ends", lambda: play(
        admin(18, "condor_drain node1"), fault(18, "message-loss", message="JOB_EXIT_REPLY"),
        settings=RETIRING | {"MAXJOBRETIREMENTTIME": "300", "UPDATE_INTERVAL": "30"}, until=2700)),
    "a program cannot be restarted after a checkpoint": ("holds-explained", lambda: play(
        fault(30, "exec-failure", 15, host="node1"), job=jobs(checkpoint_exit_code="85"),
        program={"checkpoint_every": 25}, until=60)),
    "a reconfig begins a new burst of starts": ("queue-duties-done", lambda: play(
        Run(0, "condor_submit job.sub", user="bob"), admin(1, "condor_reconfig", "submit"), job=jobs(2),
        settings=BURSTS, nodes=[{"cpus": 4}], until=60)),
    "a shadow that the startd does not answer waits out the lease": ("grace-given", lambda: play(
        admin(21, "condor_restart"), job=jobs(job_lease_duration="60", periodic_remove=OVERDUE),
        program={"seconds": 400, "ignores_sigterm": True}, until=200)),
    "a drain is cancelled after the schedd has dropped a claim": ("claims-released", lambda: play(
        Run(0, "condor_submit long.sub"), admin(20, "condor_drain node1"),
        admin(35, "condor_drain -cancel node1"), nodes=[{"cpus": 2}], until=200,
        programs={"job.sh": Program(seconds=12), "long.sh": Program(seconds=70)},
        submits={"long.sub": jobs(executable="long.sh")}, settings=RETIRING)),
    "a user suspends a job just as the machine does": ("machine-policy-obeyed", lambda: play(
        configure(25, ASKED="True"), Run(30, "condor_suspend 1.0"), settings=SUSPENDING, until=80)),
    "a job is vacated while its input is fetched": ("log-in-order", lambda: play(
        Run(15.5, "condor_vacate_job -fast 1.0"), until=100)),
    "a program takes no time": ("log-in-order", lambda: play(program={"seconds": 0}, until=30)),
    "a fast vacate finds the machine evicting": ("stopped-in-time", lambda: play(
        admin(20, "condor_vacate"), Run(25, "condor_vacate_job -fast 1.0"), program={"ignores_sigterm": True},
        until=130)),
    "a group preempts by rank before its allowance has risen": ("accounts-kept", lambda: play(
        Run(30, "condor_submit b.sub", user="bob"), job=jobs(accounting_group="a"),
        submits={"b.sub": jobs(accounting_group="b")}, nodes=[{"cpus": 4}], settings=GROUPS, until=100)),
}  # fmt: skip


@pytest.mark.parametrize(("name", "run"), RUNS.values(), ids=RUNS)
def test_no_property_breaks(name, run):
    outcome = run()
    assert outcome.violations == []
    assert outcome.coverage.properties[name]


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_no_property_breaks_in_a_run_that_the_search_found(path):
    outcome = player.play(load_scenario(path), "memory")
    assert outcome.violations == []
    assert outcome.coverage.properties[path.name.partition(".")[0]]


@pytest.mark.parametrize("release_after", [0.004, 1])
def test_a_hold_at_any_message_of_a_jobs_end_breaks_nothing(release_after):
    short, logs = {"program": {"seconds": 5}, "until": 60}, set()
    ended_at = play(**short).pool.journal.of(journal.ProgramExited)[0].at
    for at in (ended_at + step / 1024 for step in range(4, 22, 2)):
        outcome = play(Run(at, "condor_hold 1"), Run(at + release_after, "condor_release 1"), **short)
        assert outcome.violations == []
        logs.add(log(outcome))
    assert release_after < 1 or "000 001 005 012 013 005" in logs


def test_a_fast_vacate_at_any_message_of_a_jobs_start_breaks_nothing():
    started_at = play(until=20).pool.journal.of(journal.ProgramStarted)[0].at
    vacates = (Run(started_at - step / 1024, "condor_vacate_job -fast 1.0") for step in range(2, 7))
    outcomes = [play(vacate, until=80) for vacate in vacates]
    assert [outcome.violations for outcome in outcomes] == [[]] * 5
    assert "000 004 001 001" in map(log, outcomes)


@pytest.mark.parametrize("name", ["pause", "clock-skew"])
def test_a_fault_takes_effect_when_its_host_boots_into_it(name):
    steps = fault(5, "node-crash", 10, host="node1"), fault(10, name, 3000, host="node1")
    assert [play(*steps, until=until).coverage.faults[name] for until in (14, 16)] == [0, 1]


def test_a_user_with_two_schedds_may_overshoot_a_quota_at_each():
    quota = {"GROUP_NAMES": "a", "GROUP_QUOTA_A": "5", "NUM_SLOTS_TYPE_1": "4", "SLOT_WEIGHT": "2"}
    quota |= {"SCHEDD_INTERVAL": "10"}
    later = (Run(30, "condor_submit one.sub", host, "bob") for host in ("submit", "other"))
    pool = scenario(*later, job=jobs(2, accounting_group="a"),
                    submits={"one.sub": jobs(accounting_group="a")},
                    settings=STATIC | quota, nodes=[{"cpus": 4}], until=90)  # fmt: skip
    other = attrs.evolve(pool.hosts[1], name="other")
    outcome = player.play(attrs.evolve(pool, hosts=(*pool.hosts, other)), "memory")
    assert (len(outcome.pool.journal.of(journal.Matched)), outcome.violations) == (4, [])


def test_a_schedd_that_is_refused_a_stale_claim_leaves_the_other_schedds_job_alone():
    stale = fault(0, "latency", 200, message="UPDATE_STARTD_AD", seconds=200)
    pool = scenario(stale, Run(30, "condor_submit job.sub", "other"), settings=STATIC, until=400,
                    program={"seconds": 300})  # fmt: skip
    other = attrs.evolve(pool.hosts[1], name="other")
    outcome = player.play(attrs.evolve(pool, hosts=(*pool.hosts, other)), "memory")
    assert any("Refusal of REQUEST_CLAIM" in note.text for note in outcome.pool.journal.of(journal.Note))
    assert (log(outcome), outcome.violations) == ("000 001 005", [])
