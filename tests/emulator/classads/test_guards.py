"""A policy is settled without the clock only where its first term decides it."""

import pytest

from poolemu.emulator.classads import ads
from poolemu.emulator.classads.evaluation import evaluate, is_ruled_out
from poolemu.emulator.classads.foresight import quiet_steps

JOB = {"JobStatus": 2, "QDate": 1000, "Old": ads.expr("time() - QDate > 50"), "Note": "a && b"}


@pytest.mark.parametrize(
    "text",
    [
        "JobStatus == 5 && time() - QDate > 50",
        "((JobStatus =?= 5) && (Old || true) && Old)",
        'Note == "x || y" && Old',
    ],
)
def test_a_false_first_term_needs_no_polling(text):
    assert is_ruled_out(ads.expr(text), JOB)
    assert quiet_steps([ads.expr(text)], JOB, {}, 1000, 10) is None
    assert evaluate(ads.expr(text), JOB, now=2000) is False


@pytest.mark.parametrize(
    "text",
    [
        "JobStatus == 2 && Old",
        "Old && JobStatus == 2",
        "JobStatus == 5 && Old || Old",
        "(JobStatus == 5 && Old) || (Old)",
        "JobStatus == 5 && Old ? false : Old",
        "!(JobStatus == 5 && Old) && Old",
        "JobStatus == 5 && Old /* ( */ || Old",
    ],
)
def test_any_other_policy_still_turns_with_the_clock(text):
    assert [evaluate(ads.expr(text), JOB, now=now) for now in (1000, 2000)] == [False, True]
    assert quiet_steps([ads.expr(text)], JOB, {}, 1000, 10) in (1, 6)
