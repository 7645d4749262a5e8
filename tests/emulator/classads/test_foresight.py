"""Leaving out polls must never change when a policy fires."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_pools import fault, jobs, play

from poolemu.emulator.classads import ads
from poolemu.emulator.classads.evaluation import evaluate
from poolemu.emulator.classads.foresight import quiet_steps
from poolemu.emulator.daemons.startd.slot import Slot
from poolemu.emulator.jobs import policy as job_policy

AD = {"Since": 1000, "Age": ads.expr("time() - Since"), "Old": ads.expr("Age > 30")}
NUMBERS = st.recursive(
    st.sampled_from(["time()", "CurrentTime", "Age", "MY.Age", "Since", "Missing", "7", "20", "1040", "0.5"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "{} - {}",
                "{} + {}",
                "({}) * {}",
                "{} / ({})",
                "{} / {}",
                "({}) % {}",
                "-{}",
                "int({})",
                "pow({}, 2)",
                "ifThenElse(Old, {}, {})",
                "ifThenElse(Since > 0, {}, {})",
                "(Old ? {} : {})",
                "max({{{}, {}}})",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=4,
)
POLICIES = st.recursive(
    st.builds("{} {} {}".format, NUMBERS, st.sampled_from(["<", ">", ">=", "<=", "==", "=!="]), NUMBERS),
    lambda inner: st.builds(
        str.format, st.sampled_from(["{} && {}", "{} || {}", "!({})", "({}) == ({})"]), inner, inner
    ),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(POLICIES)
def test_nothing_changes_before_the_foreseen_step(text):
    policy = ads.expr(text)
    steps = quiet_steps([policy], AD, {}, 990, 1) or 80
    assert len({evaluate(policy, AD, now=990 + step) for step in range(min(steps, 80))}) == 1


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("Since > 0", None),
        ("time() - Since > 3600", 361),
        ("Since == 1000 && (Old || Age >= 20)", 2),
        ("ifThenElse(Since =!= undefined, (CurrentTime - Since), 0) / 60 > 9", 60),
        ("time() % 100 == 50", 1),
    ],
)
def test_the_usual_policies_are_foreseen(text, steps):
    assert quiet_steps([ads.expr(text)], AD, {}, 1000, 10) == steps


def test_a_run_is_the_same_when_every_poll_is_made(monkeypatch):
    knobs = {
        "WANT_SUSPEND": "TotalJobRunTime < 700",
        "SLOTS_CONNECTED_TO_KEYBOARD": "100",
        "SUSPEND": "KeyboardIdle < 60 || (ClockMin > 750 && ClockMin < 753)",
        "CONTINUE": "KeyboardIdle > 200 && time() - EnteredCurrentActivity > 130",
        "PREEMPT": "time() - JobStart > 1700",
        "KILL": "time() - EnteredCurrentActivity > 47",
        "MAXJOBRETIREMENTTIME": "2300",
        "SYSTEM_PERIODIC_HOLD": "JobStatus == 2 && RemoteWallClockTime > 3000 * (1 + (NumHolds ?: 0))",
        "SYSTEM_PERIODIC_RELEASE": "time() - EnteredCurrentStatus > 500",
        "SYSTEM_PERIODIC_REMOVE": "time() - QDate > 9000",
    }

    def run():
        return play(
            fault(300, "owner-returns", 100, host="node1"),
            fault(1000, "clock-skew", 900, host="node1", seconds=400),
            fault(2000, "clock-skew", 3000, host="submit", seconds=700),
            job=jobs(3), settings=knobs, nodes=({"cpus": 2},),
            program={"seconds": 9999, "ignores_sigterm": True}, until=10_000,
        )  # fmt: skip

    foreseen = run()
    assert {"004", "009", "010", "011", "012", "013"} <= {
        code for job in foreseen.to_json()["jobs"] for code in job["events"]
    }
    monkeypatch.setattr(job_policy, "quiet_steps", lambda *_: 1)
    monkeypatch.setattr(Slot, "_quiet_polls", lambda _: 1)
    polled, expected = run().to_json(), foreseen.to_json()
    for result in polled, expected:  # a shadow that polls also sends each update, and each is checked
        del result["coverage"]["properties"]["authorization-enforced"]
    assert polled == expected
