"""Cases that the properties of the execute hosts once found in the daemons."""

from planted_bugs import DRAIN, STUBBORN
from small_pools import jobs, play
from watching import admin


def test_a_job_whose_own_retirement_ends_during_a_drain_is_evicted_on_time():
    both = (*jobs(), *jobs(max_job_retirement_time="30"))
    settings = {"MAXJOBRETIREMENTTIME": "200", "MACHINEMAXVACATETIME": "5"}
    outcome = play(
        admin(25, DRAIN), job=both, nodes=[{"cpus": 2}], program=STUBBORN, settings=settings, until=150
    )
    assert outcome.violations == []
    assert outcome.coverage.properties["grace-given"]
