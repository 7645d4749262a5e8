"""The startd's slots and policy, where no recording shows them."""

import pytest
from small_pools import ad, events, fault, jobs, log, play
from watching import QUICK, STATIC, admin, configure, entered, moves, slots, statuses, times

from poolemu.emulator.errors import BadInput
from poolemu.properties.scenarios.scenario import Run

OWNER = {"STARTD_ATTRS": "Here", "HERE": "False", "START": "!Here", "PREEMPT": "Here"}


def node(*steps, settings=(), machine=(), **more):
    return play(*steps, settings=QUICK | dict(settings), nodes=(dict(machine),), **more)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [(8, 8192, "Partitionable")]),
        ({"SLOT_TYPE_0_PARTITIONABLE": "False"}, [(1, 1024, "Static")] * 8),
        ({"NUM_CPUS": "2", "MEMORY": "1000", "RESERVED_MEMORY": "100"}, [(2, 900, "Partitionable")]),
        ({"SLOT_TYPE_1": "1/4", "NUM_SLOTS_TYPE_1": "4"}, [(2, 2048, "Static")] * 4),
        ({"SLOT_TYPE_1": "cpus=2, ram=25%", "NUM_SLOTS_TYPE_1": "1"}, [(2, 2048, "Static")]),
        ({"SLOT_TYPE_1": "c=2 mem=1G", "NUM_SLOTS_TYPE_1": "2"}, [(2, 1024, "Static")] * 2),
        (
            {
                "SLOT_TYPE_1": "cpus=2, memory=192",
                "NUM_SLOTS_TYPE_1": "1",
                "SLOT_TYPE_2": "auto",
                "NUM_SLOTS_TYPE_2": "2",
                "SLOT_TYPE_2_PARTITIONABLE": "True",
            },
            [(2, 192, "Static"), (3, 4000, "Partitionable"), (3, 4000, "Partitionable")],
        ),
    ],
)
def test_slot_types_divide_the_machine(settings, expected):
    outcome = node(settings=settings | {"START": "False"}, machine={"cpus": 8, "memory": 8192}, until=1)
    assert [(slot["Cpus"], slot["Memory"], slot["SlotType"]) for slot in slots(outcome).values()] == expected


@pytest.mark.parametrize(
    ("text", "count", "cause"),
    [
        ("cpus=3", 3, "need 9 Cpus"),
        ("cpus=lots", 1, "not a number"),
        ("auto", 9, "need 9 Cpus, of only 8"),
        ("gpus=1", 1, "no resource"),
    ],
)
def test_an_impossible_division_is_refused(text, count, cause):
    with pytest.raises(BadInput, match=cause):
        node(settings={"SLOT_TYPE_1": text, "NUM_SLOTS_TYPE_1": str(count)}, machine={"cpus": 8}, until=1)


@pytest.mark.parametrize(
    ("machine", "settings", "asks"),
    [({"gpus": 2}, {}, "request_gpus"), ({}, {"MACHINE_RESOURCE_FPGA": "a, b"}, "request_fpga")],
)
def test_a_custom_resource_limits_the_jobs_of_a_machine(machine, settings, asks):
    outcome = node(job=jobs(4, **{asks: "1"}), settings=settings, machine={"cpus": 4, **machine}, until=50)
    assert list(statuses(outcome).values()) == [2, 2, 1, 1]


def test_a_request_is_rounded_up_unless_only_the_exact_one_fits():
    outcome = node(job=jobs(2, request_memory="490"), machine={"cpus": 2, "memory": 1010}, until=50)
    assert [slot["Memory"] for slot in slots(outcome).values()] == [8, 512, 490]


def test_without_leftovers_a_machine_takes_one_job_a_cycle():
    outcome = node(job=jobs(3), settings={"CLAIM_PARTITIONABLE_LEFTOVERS": "False"}, machine={"cpus": 3})
    assert [times(outcome, 1, f"1.{proc}") for proc in range(3)] == [[2], [7], [12]]


def test_a_slot_type_has_its_own_policy_and_attributes():
    settings = STATIC | {"NUM_SLOTS_TYPE_2": "1", "SLOT_TYPE_1_START": "False"}
    outcome = node(
        job=jobs(2),
        settings=settings | {"STARTD_ATTRS": "Rack", "RACK": "1", "SLOT2_RACK": "2"},
        machine={"cpus": 2},
        until=50,
    )
    assert [(slot["Rack"], slot["State"]) for slot in slots(outcome).values()] == [
        (1, "Unclaimed"),
        (2, "Claimed"),
    ]


def test_is_owner_keeps_a_slot_in_the_owner_state():
    outcome = node(
        configure(50, HERE="False"), settings=STATIC | OWNER | {"HERE": "True", "IS_OWNER": "Here"}
    )
    assert moves(outcome)[0] == ("Claimed/Idle", 51)
    assert log(outcome) == "000 001 005"


def test_retirement_ends_early_enough_to_leave_the_vacate_time():
    settings = STATIC | OWNER | {"MAXJOBRETIREMENTTIME": "1000", "MACHINEMAXVACATETIME": "100"}
    outcome = node(
        configure(48, HERE="True"),
        settings=settings,
        program={"seconds": 5000, "ignores_sigterm": True},
        until=2000,
    )
    assert moves(outcome)[2:5] == [
        ("Claimed/Retiring", 53),
        ("Preempting/Vacating", 903),
        ("Owner/Idle", 1003),
    ]


def test_a_job_may_ask_for_less_retirement_but_not_for_more():
    settings = STATIC | OWNER | {"MAXJOBRETIREMENTTIME": "500", "MACHINEMAXVACATETIME": "0"}
    for asked, ends in ("200", 203), ("9000", 503):
        job = jobs(max_job_retirement_time=asked)
        outcome = node(
            configure(48, HERE="True"), job=job, settings=settings, program={"seconds": 5000}, until=2000
        )
        assert times(outcome, 4) == [ends]


def test_kill_cuts_the_vacate_time_short():
    settings = STATIC | OWNER | {"KILL": "time() - EnteredCurrentActivity > 20"}
    outcome = node(
        configure(48, HERE="True"), settings=settings, program={"ignores_sigterm": True}, until=200
    )
    assert moves(outcome)[3:6] == [
        ("Preempting/Vacating", 53),
        ("Preempting/Killing", 78),
        ("Owner/Idle", 78),
    ]


def test_without_want_vacate_a_job_is_killed_at_once():
    outcome = node(
        configure(48, HERE="True"),
        settings=STATIC | OWNER | {"WANT_VACATE": "False"},
        program={"ignores_sigterm": True},
        until=200,
    )
    assert entered(outcome, "Preempting/Killing") == times(outcome, 4) == [53]


def test_want_hold_holds_a_job_whose_memory_grew():
    rule = "MemoryUsage > Memory"
    settings = {"CGROUP_MEMORY_LIMIT_POLICY": "none", "PREEMPT": rule, "WANT_HOLD": rule}
    settings |= {"WANT_HOLD_REASON": 'strcat("used ", MemoryUsage)', "WANT_HOLD_SUBCODE": "102"}
    outcome = node(settings=settings, program={"seconds": 2000, "memory": 400, "memory_ramp": 1000})
    assert log(outcome) == "000 001 021 004 012"
    assert times(outcome, 12) == [611]  # the first poll after the starter's third report
    job = ad(outcome)
    assert (job["HoldReasonCode"], job["HoldReasonSubCode"]) == (21, 102)
    assert job["HoldReason"] == "Error from slot1_1@node1.example.org: used 244"


def test_the_memory_limit_holds_a_job_when_it_is_reached():
    outcome = node(program={"seconds": 2000, "memory": 256, "memory_ramp": 1000})
    assert times(outcome, 12) == [502]
    assert (ad(outcome)["HoldReasonCode"], ad(outcome)["ResidentSetSize_RAW"]) == (34, 128 * 1024)


def test_a_job_suspended_too_long_is_preempted():
    preempt = 'Activity == "Suspended" && time() - EnteredCurrentActivity > 600'
    settings = {
        "SLOTS_CONNECTED_TO_KEYBOARD": "100",
        "WANT_SUSPEND": "True",
        "SUSPEND": "KeyboardIdle < 60",
        "CONTINUE": "KeyboardIdle > 300",
    }
    settings |= {"PREEMPT": preempt, "START": "KeyboardIdle > 900"}
    short, long = (
        node(fault(48, "owner-returns", lasts, host="node1"), settings=STATIC | settings)
        for lasts in (100, 1000)
    )
    assert (times(short, 10), times(short, 11), times(short, 5)) == ([51], [451], [502])
    assert times(long, 4) == [656]
    assert times(long, 1)[1] > 48 + 1000 + 900


def test_a_suspension_during_the_input_transfer_takes_effect():
    settings = {"WANT_SUSPEND": "True", "SUSPEND": "True", "CONTINUE": "False", "POLLING_INTERVAL": "1"}
    assert log(node(settings=settings, until=500)) == "000 001 010"


@pytest.mark.parametrize(("worklife", "claims"), [("-1", 1), ("250", 2), ("0", 6)])
def test_claim_worklife_ends_the_reuse_of_a_claim(worklife, claims):
    outcome = node(job=jobs(6), settings=STATIC | {"CLAIM_WORKLIFE": worklife})
    assert len(entered(outcome, "Unclaimed/Idle")) == claims


def test_a_graceful_drain_lets_jobs_retire_and_then_resumes():
    outcome = node(
        admin(20, "condor_drain -resume-on-completion node1.example.org"),
        job=jobs(3), settings={"MAXJOBRETIREMENTTIME": "3600"}, machine={"cpus": 2},
    )  # fmt: skip
    assert moves(outcome) == [
        ("Drained/Retiring", 20),
        ("Drained/Idle", 106),
        ("Owner/Idle", 111),
        ("Unclaimed/Idle", 111),
    ]
    assert {log(outcome, job) for job in ("1.0", "1.1", "1.2")} == {"000 001 005"}


def test_a_cancelled_drain_lets_a_retiring_job_go_on():
    drain = "condor_drain node1.example.org"
    outcome = node(
        admin(20, drain),
        admin(40, drain.replace(" ", " -cancel ")),
        settings=STATIC | {"MAXJOBRETIREMENTTIME": "3600"},
    )
    assert moves(outcome)[2:4] == [("Claimed/Retiring", 20), ("Claimed/Busy", 40)]


@pytest.mark.parametrize("speed", ["-quick", "-fast"])
def test_a_hasty_drain_ignores_retirement(speed):
    outcome = node(
        admin(20, f"condor_drain {speed} node1.example.org"),
        settings={"MAXJOBRETIREMENTTIME": "3600"},
        until=60,
    )
    assert [(int(event.at), event.data["code"]) for event in events(outcome, code=4)] == [(20, 1014)]
    assert moves(outcome)[-1] == ("Drained/Idle", 21)


def test_a_drain_admits_what_its_start_expression_does_until_it_ends():
    outcome = node(
        admin(20, "condor_drain -start 'Backfill =?= true' node1.example.org"),
        Run(30, "condor_submit filler.sub"), Run(30, "condor_submit job.sub"),
        submits={"filler.sub": jobs(**{"my.Backfill": "true"})},
        settings={"MAXJOBRETIREMENTTIME": "3600", "MACHINEMAXVACATETIME": "0"},
        machine={"cpus": 3}, until=300,
    )  # fmt: skip
    assert [log(outcome, job) for job in ("1.0", "2.0", "3.0")] == ["000 001 005", "000 001 004", "000"]


def test_a_slot_that_is_made_during_a_drain_is_draining_too():
    outcome = node(
        admin(20, "condor_drain -start True node1.example.org"), Run(30, "condor_submit job.sub"),
        settings={"MAXJOBRETIREMENTTIME": "3600", "MACHINEMAXVACATETIME": "0"}, machine={"cpus": 3}, until=50,
    )  # fmt: skip
    assert [slot.get("Draining") for slot in outcome.pool.live_slots()] == [True] * 3


def test_a_peaceful_shutdown_waits_for_the_job_and_starts_no_other():
    outcome = node(admin(20, "condor_off -peaceful"), job=jobs(2), until=500)
    assert [log(outcome, job) for job in ("1.0", "1.1")] == ["000 001 005", "000"]
    assert outcome.pool.advertised_slots() == []


def test_an_idle_claim_ends_with_its_lease_when_the_schedd_is_gone():
    kill = fault(0, "kill-daemon", host="submit", daemon="schedd", message="REQUEST_CLAIM_REPLY")
    settings = STATIC | {"MASTER_SCHEDD_BACKOFF_CONSTANT": "3000"}
    outcome = node(kill, job=jobs(job_lease_duration="300"), settings=settings, until=1000)
    assert moves(outcome)[:2] == [("Claimed/Idle", 1), ("Preempting/Killing", 301)]


@pytest.mark.parametrize(
    ("settings", "users", "uid"),
    [
        ({}, {"alice": 7}, "7"),
        ({"SOFT_UID_DOMAIN": "True"}, {}, "2001"),
        ({"UID_DOMAIN": "other.org"}, {"alice": 7}, "65534"),
        ({"STARTER_ALLOW_RUNAS_OWNER": "False"}, {"alice": 7}, "65534"),
        ({"UID_DOMAIN": "other.org", "NOBODY_SLOT_USER": "guest"}, {"guest": 8}, "8"),
    ],
)
def test_who_runs_the_job(settings, users, uid):
    outcome = node(machine={"settings": settings, "users": users}, program={"stdout": "{uid}"})
    assert outcome.to_json()["jobs"][0]["output"] == uid


def test_a_domain_that_does_not_hold_the_submit_host_needs_trust():
    for trust, uid in ("False", "65534"), ("True", "2001"):
        outcome = node(
            settings={"UID_DOMAIN": "other.org", "TRUST_UID_DOMAIN": trust}, program={"stdout": "{uid}"}
        )
        assert outcome.to_json()["jobs"][0]["output"] == uid


@pytest.mark.parametrize(
    ("trouble", "shared_port", "verdict"),
    [
        (fault(20, "kill-daemon", host="node1", daemon="startd"), "True", "Job not found"),
        (fault(20, "kill-daemon", host="node1", daemon="startd"), "False", "disconnected too long"),
        (fault(20, "node-crash", 30, host="node1"), "True", "disconnected too long"),
    ],
)
def test_a_shadow_learns_that_its_job_is_gone_only_from_a_startd_at_the_old_address(
    trouble, shared_port, verdict
):
    outcome = node(
        trouble,
        settings={"USE_SHARED_PORT": shared_port, "SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION": "False"},
    )
    assert log(outcome) == "000 001 022 024 004 001 005"
    assert verdict in events(outcome, code=24)[0].data["reason"]


def test_a_claim_past_its_worklife_goes_idle_before_it_ends():
    states = [state for state, _ in moves(node(settings=STATIC | {"CLAIM_WORKLIFE": "50"}))]
    assert states[2:5] == ["Claimed/Cleaning", "Claimed/Idle", "Preempting/Vacating"]


@pytest.mark.parametrize(
    ("knob", "value"), [("MEMORY", "1e18"), ("MACHINE_RESOURCE_2D", "1"), ("NUM_CPUS", '"two"')]
)
def test_a_value_that_no_machine_can_have_is_refused_by_name(knob, value):
    with pytest.raises(BadInput, match=knob):
        node(settings={knob: value}, until=1)


def test_a_machine_that_is_its_owners_refuses_a_claim_whatever_start_says():
    assert log(node(settings={"IS_OWNER": "True"}, until=100)) == "000"


def test_a_startd_outlives_its_master_until_it_next_looks():
    outcome = node(
        fault(20, "kill-daemon", host="node1", daemon="master"), program={"seconds": 1000}, until=200
    )
    assert times(outcome, 4) == [130]
