"""The negotiator, the collector, the master and authorization, where no recording shows them."""

from collections import Counter

import attrs
import pytest
from small_pools import USERS, events, fault, jobs, log, play, scenario
from watching import QUICK, STATIC, admin, statuses

from poolemu.emulator import journal
from poolemu.emulator.spec import HostSpec
from poolemu.properties.running import player
from poolemu.properties.scenarios.scenario import Run

BOB = Run(0, "condor_submit job.sub", user="bob")
LONG = {"seconds": 10_000}


def running(outcome):
    return Counter(job["ad"]["Owner"] for job in outcome.to_json()["jobs"] if job["ad"]["JobStatus"] == 2)


def static(count):
    return {"cpus": count, "memory": count * 1024, "settings": STATIC | {"NUM_SLOTS_TYPE_1": str(count)}}


def test_shares_are_inverse_to_priority_factors():
    factor = admin(0, "condor_userprio -setfactor bob@example.org 3000", "cm")
    settings = {"SCHEDD_INTERVAL": "5"}  # so that the first cycle knows of the second submitter too
    outcome = play(factor, BOB, job=jobs(20), nodes=(static(12),), program=LONG, settings=settings, until=100)
    assert running(outcome) == {"alice": 9, "bob": 3}


def test_a_priority_halves_its_distance_to_the_usage_each_half_life():
    ask = Run(1020, "condor_userprio -allusers -af Priority")
    outcome = play(
        ask,
        job=jobs(8),
        nodes=(static(8),),
        settings=QUICK | {"PRIORITY_HALFLIFE": "1000"},
        program=LONG,
        until=1021,
    )
    assert float(outcome.steps[1].output) == pytest.approx(1000 * (0.5 + 8) / 2, rel=0.02)


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [("False", {"alice": 4}), ("RemoteUserPrio > SubmitterUserPrio * 1.2", {"bob": 4})],
)
def test_a_better_priority_preempts_only_if_the_pool_allows_it(allowed, expected):
    settings = QUICK | {"PREEMPTION_REQUIREMENTS": allowed, "PRIORITY_HALFLIFE": "1000"}
    outcome = play(
        attrs.evolve(BOB, at=600), job=jobs(4), nodes=(static(4),), settings=settings, program=LONG, until=620
    )
    assert running(outcome) == expected


@pytest.mark.parametrize(
    ("settings", "commands", "node"),
    [
        ({}, {}, "node2"),
        ({}, {"rank": "Memory"}, "node2"),
        ({"NEGOTIATOR_PRE_JOB_RANK": "0"}, {"rank": "Memory"}, "node3"),
        ({"NEGOTIATOR_PRE_JOB_RANK": "0", "NEGOTIATOR_POST_JOB_RANK": "Memory == 2048"}, {}, "node1"),
    ],
)
def test_the_pre_job_rank_comes_before_the_jobs_and_the_post_job_rank_after(settings, commands, node):
    outcome = play(
        job=jobs(**commands), settings=settings, nodes=[{"memory": size} for size in (2048, 1024, 4096)]
    )
    assert f"@{node}." in events(outcome, code=1)[0].data["slot"]


def test_a_concurrency_limit_holds_on_partitionable_slots_and_across_schedds():
    one = scenario(
        job=jobs(4, concurrency_limits="db:2"),
        settings=QUICK | {"DB_LIMIT": "6"},
        nodes=({"cpus": 8},),
        program=LONG,
        until=200,
    )
    second = HostSpec("submit2", ("submit",), users=USERS, settings=one.hosts[0].settings)
    both = attrs.evolve(
        one, hosts=(*one.hosts, second), steps=(*one.steps, Run(0, "condor_submit job.sub", "submit2"))
    )
    assert running(player.play(both, "memory")) == {"alice": 3}


def test_a_silent_machines_ads_expire():
    crash = fault(10, "node-crash", float("inf"), host="node1")
    left = [
        len(play(crash, job=jobs(hold="True"), until=until).pool.advertised_slots()) for until in (890, 1800)
    ]
    assert left == [1, 0]


def test_the_master_restarts_a_daemon_ever_later_until_it_has_stayed_up():
    kills = (fault(at, "kill-daemon", host="node1", daemon="startd") for at in (100, 200, 300, 400, 1000))
    outcome = play(*kills, job=jobs(hold="True"), until=1100)
    starts = [
        event.at for event in outcome.pool.journal.of(journal.DaemonStarted) if event.daemon == "startd"
    ]
    assert starts[1:] == [110, 211, 313, 417, 1010]


@pytest.mark.parametrize(
    ("lists", "allowed"),
    [
        ({"ALLOW_DAEMON": "*.example.org"}, True),
        ({"ALLOW_DAEMON": "condor@example.org/submit.example.org"}, True),
        ({"ALLOW_DAEMON": "alice@example.org/submit.example.org"}, False),
        ({"ALLOW_DAEMON": "127.1.0.0/24"}, True),
        ({"ALLOW_DAEMON": "*/127.1.*"}, True),
        ({"ALLOW_DAEMON": "127.2.0.0/16"}, False),
        ({"ALLOW_DAEMON": "*", "DENY_DAEMON": "submit.example.org"}, False),
        ({"ALLOW_DAEMON_STARTD": "cm.example.org"}, False),
        ({"ALLOW_DAEMON": "", "ALLOW_WRITE": "*"}, False),
        ({"ALLOW_DAEMON": "", "ALLOW_WRITE": "*", "LEGACY_ALLOW_SEMANTICS": "True"}, True),
    ],
)
def test_a_claim_needs_the_daemon_level_unless_a_match_password_stands_in(lists, allowed):
    for passwords in False, True:
        settings = {"SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION": str(passwords)}
        outcome = play(settings=settings, nodes=({"settings": lists},), until=200)
        assert log(outcome) == ("000 001 005" if allowed or passwords else "000")


def test_a_machine_that_may_not_advertise_is_not_in_the_pool():
    outcome = play(settings={"DENY_ADVERTISE_STARTD": "node1.example.org"}, nodes=({}, {}), until=5)
    assert [slot["Machine"] for slot in outcome.pool.advertised_slots()] == ["node2.example.org"]


def test_only_an_administrator_turns_a_node_off_and_only_an_owner_removes_a_job():
    outcome = play(Run(5, "condor_off", "node1", "alice"), Run(6, "condor_rm 1.0", user="bob"))
    assert ([step.exit for step in outcome.steps], statuses(outcome)) == ([0, 1, 1], {"1.0": 4})


def test_a_late_query_leaves_the_negotiator_no_stale_view_of_a_slot():
    late = fault(30, "latency", nth=1, message="QUERY_STARTD_PVT_ADS", seconds=70)
    outcome = play(late, Run(200, "condor_submit job.sub"), settings=STATIC | QUICK, program={"seconds": 96})
    assert log(outcome, "2.0") == "000 001 005"


def test_the_daemons_of_one_master_need_no_entry_in_its_lists():
    outcome = play(settings={"ALLOW_DAEMON": "node1.example.org, submit.example.org"})
    assert (log(outcome), outcome.violations) == ("000 001 005", [])
