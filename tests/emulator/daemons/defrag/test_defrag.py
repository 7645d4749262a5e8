"""The defrag daemon, the ends of drains, and daemons that stop themselves, where no recording shows them."""

import pytest
from small_pools import broken, fault, jobs, log, play
from watching import admin, configure, entered, slots, times

from poolemu.emulator import journal
from poolemu.emulator.daemons.core import events
from poolemu.emulator.daemons.defrag.plan import Plan, Rate
from poolemu.emulator.daemons.startd.draining import Draining
from poolemu.properties.scenarios.scenario import Run
from poolemu.reports.causes import machines
from poolemu.reports.record import Record

DEFRAG = {"DAEMON_LIST": "MASTER, DEFRAG", "DEFRAG_INTERVAL": "60", "DEFRAG_DRAINING_MACHINES_PER_HOUR": "60"}
PATIENT = {"MAXJOBRETIREMENTTIME": "5000"}


def busy(*steps, nodes=3, until=300, **settings):
    """Each node has two cores, and one job that needs more than half its memory."""
    machines = [{"cpus": 2, "settings": {"STARTD_ATTRS": "N", "N": str(n)}} for n in range(1, nodes + 1)]
    job, program = jobs(nodes, request_memory="600"), {"seconds": 1000}
    return play(*steps, settings=settings, nodes=machines, job=job, program=program, until=until)


def drained(outcome):
    return [(event.host, round(event.at)) for event in outcome.pool.journal.of(events.DrainBegan)]


def lives(outcome, daemon, host="node1"):
    kinds = journal.DaemonStarted | journal.DaemonExited
    found = (e for e in outcome.pool.journal.events if isinstance(e, kinds) and e.at > 0)
    return [round(e.at) for e in found if (e.host, e.daemon) == (host, daemon)]


def explained(outcome):
    return " ".join(found.cause for found in machines.findings(Record(outcome), "submit#1.0"))


@pytest.mark.parametrize(
    ("per_hour", "interval_s", "in_a_day"), [(12, 600, 288), (1, 600, 24), (7.5, 600, 180), (5, 7200, 0)]
)
def test_the_rate_comes_out_right_over_a_day(per_hour, interval_s, in_a_day):
    rate = Rate.of(per_hour, interval_s)
    assert sum(rate.allowed(at - interval_s, at) for at in range(0, 86400, interval_s)) == in_a_day


def test_one_defrag_drains_by_rank_up_to_its_limit_and_knows_its_drains_after_a_restart():
    kill = fault(130, "kill-daemon", host="cm", daemon="defrag")
    status = Run(290, "condor_status -defrag -af MachinesDraining")
    outcome = busy(kill, status, **DEFRAG, **PATIENT, DEFRAG_RANK="N", DEFRAG_MAX_CONCURRENT_DRAINING="2",
                   DEFRAG_UPDATE_INTERVAL="60")  # fmt: skip
    assert drained(outcome) == [("node3", 55), ("node2", 115)]
    assert outcome.pool.journal.of(journal.CommandRun)[-1].output == "2"
    assert not broken(outcome)


def test_defrag_cancels_a_drain_that_has_freed_enough():
    outcome = busy(nodes=1, until=120, **DEFRAG, **PATIENT, DEFRAG_CANCEL_REQUIREMENTS="Cpus >= 1")
    assert entered(outcome, "Unclaimed/Idle") == [115]
    assert log(outcome) == "000 001"


def test_a_reconfig_starts_defrag_and_why_names_it():
    outcome = busy(configure(100, "cm", **DEFRAG), nodes=1, until=110)
    assert times(outcome, 4) == [100]
    assert "The defrag daemon drained node1, which evicted the job" in explained(outcome)
    assert slots(outcome)["slot1"]["TotalMachineDrainingBadput"] in range(80, 100)


def test_slots_forecast_the_cost_of_a_drain():
    ad = slots(busy(nodes=1, until=296, **PATIENT))["slot1"]
    assert ad["ExpectedMachineGracefulDrainingBadput"] == 5000
    assert ad["ExpectedMachineQuickDrainingBadput"] == 600 + 5000 - (
        ad["ExpectedMachineGracefulDrainingCompletion"] - ad["ExpectedMachineQuickDrainingCompletion"] + 600
    )


def test_the_properties_catch_a_defrag_with_no_limits_and_a_drain_with_no_end(monkeypatch):
    monkeypatch.setattr(Plan, "limit_reached", lambda *_: "")
    monkeypatch.setattr(Draining, "advance", lambda _: None)
    outcome = busy(
        nodes=2,
        **DEFRAG,
        DEFRAG_MAX_CONCURRENT_DRAINING="1",
        DEFRAG_CANCEL_REQUIREMENTS="",
        UPDATE_INTERVAL="10",
        until=400,
    )
    assert broken(outcome) == ["defrag-keeps-limits", "drain-ends"]


@pytest.mark.parametrize(
    ("command", "startd", "master_stays"),
    [
        ("condor_drain -exit-on-completion node1", 1, True),
        ("condor_drain -restart-on-completion node1", 2, True),
        ("condor_drain -reconfig-on-completion node1", 0, True),
        ("condor_off -drain", 1, True),
        ("condor_off -drain -master", 1, False),
        ("condor_restart -drain", 2, True),
    ],
)
def test_what_follows_a_drain_waits_for_the_job(command, startd, master_stays):
    outcome = play(admin(30, command), settings=PATIENT, until=200)
    assert log(outcome) == "000 001 005"
    assert len(lives(outcome, "startd")) == startd
    assert bool(outcome.pool.host("node1").find("master")) == master_stays
    assert not any(slot.get("Draining") for slot in slots(outcome).values())


def test_a_drain_is_refused_if_its_check_is_false():
    outcome = play(admin(30, "condor_drain -check 'State == \"Unclaimed\"' node1"), until=40)
    assert "is false on slot1_1@node1" in outcome.pool.journal.of(journal.CommandRun)[-1].output
    assert not drained(outcome)


def test_a_run_waits_for_a_drained_machine_to_resume():
    outcome = play(admin(0, "condor_drain -resume-on-completion node1"))
    assert times(outcome, 1)[0] > 295


def test_daemon_shutdown_stops_the_startd_for_good_and_the_master_follows():
    policy = {"STARTD.DAEMON_SHUTDOWN": "JobStarts > 0", "MASTER.DAEMON_SHUTDOWN": "STARTD_StartTime =?= 0"}
    outcome = play(nodes=[{"settings": policy}], until=300)
    assert log(outcome) == "000 004"  # the update after the claim comes just before the program would start
    assert (len(lives(outcome, "startd")), lives(outcome, "master")) == (1, [295])
    assert "DAEMON_SHUTDOWN shut down the startd on node1" in explained(outcome)
    assert not broken(outcome)


@pytest.mark.parametrize(("seconds", "restarts"), [(1200, []), (1201, [30, 30]), (-3600, [30, 30])])
def test_a_clock_that_jumps_past_max_time_skip_restarts_the_daemons(seconds, restarts):
    outcome = play(fault(30, "clock-skew", host="node1", seconds=seconds), until=40)
    assert lives(outcome, "startd") == restarts


def test_an_undefined_is_owner_kills_the_startd_and_is_explained():
    outcome = play(settings={"IS_OWNER": "OwnerIsHere"}, until=30)
    assert broken(outcome) == ["policy-is-decided"]
    assert "nothing defined OwnerIsHere" in explained(outcome)
