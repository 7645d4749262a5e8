"""Runs in which HTCondor does right, though a careless property would say otherwise."""

import attrs
import pytest
from small_pools import fault, jobs, log, play, scenario
from watching import QUICK, STATIC, admin

from poolemu.emulator import journal
from poolemu.properties.running import player
from poolemu.properties.scenarios.scenario import Run

RETIRING = {"MAXJOBRETIREMENTTIME": "120", "MACHINEMAXVACATETIME": "30"}
AT_DESK = {"SLOTS_CONNECTED_TO_KEYBOARD": "100", "IS_OWNER": "KeyboardIdle < 20"}
OVERDUE = "JobStatus == 2 && CurrentTime - EnteredCurrentStatus > 45"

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
}  # fmt: skip


@pytest.mark.parametrize(("name", "run"), RUNS.values(), ids=RUNS)
def test_no_property_breaks(name, run):
    outcome = run()
    assert outcome.violations == []
    assert outcome.coverage.properties[name]


def test_a_schedd_that_is_refused_a_stale_claim_leaves_the_other_schedds_job_alone():
    stale = fault(0, "latency", 200, message="UPDATE_STARTD_AD", seconds=200)
    pool = scenario(stale, Run(30, "condor_submit job.sub", "other"), settings=STATIC, until=400,
                    program={"seconds": 300})  # fmt: skip
    other = attrs.evolve(pool.hosts[1], name="other")
    outcome = player.play(attrs.evolve(pool, hosts=(*pool.hosts, other)), "memory")
    assert any("Refusal of REQUEST_CLAIM" in note.text for note in outcome.pool.journal.of(journal.Note))
    assert (log(outcome), outcome.violations) == ("000 001 005", [])
