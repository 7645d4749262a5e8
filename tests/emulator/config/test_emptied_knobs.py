"""`KNOB =` unsets a knob. What a daemon does then depends on how it reads the knob."""

import pytest
from small_pools import ad, log, play

from poolemu.emulator.config.settings import Config


@pytest.mark.parametrize(
    ("knob", "expected"),
    [
        ("NEGOTIATOR_INTERVAL", "60"),
        ("CLAIM_PARTITIONABLE_LEFTOVERS", "true"),
        ("ALLOW_WRITE", ""),
        ("CLAIM_WORKLIFE", ""),
        ("PREEMPTION_REQUIREMENTS", ""),
        ("START", "True"),
        ("IS_OWNER", "(START =?= False)"),
    ],
)
def test_a_knob_that_is_set_to_nothing(knob, expected):
    assert Config({knob: ""}, {}, "startd").text(knob) == expected


def test_a_job_runs_with_no_default_lease_and_no_rounding_of_its_request():
    emptied = ("JOB_DEFAULT_LEASE_DURATION", "MODIFY_REQUEST_EXPR_REQUESTMEMORY")
    outcome = play(settings=dict.fromkeys((*emptied, "START", "SLOT_WEIGHT", "CLAIM_WORKLIFE"), ""))
    assert log(outcome) == "000 001 005"
    assert "JobLeaseDuration" not in ad(outcome)
