"""A declared program's memory may grow in steps."""

from small_pools import events, jobs, play

GROWING = {"seconds": 2000, "memory": 400, "memory_ramp": 900, "memory_steps": 4}


def test_each_step_is_logged_at_the_next_report():
    logged = events(play(program=GROWING, job=jobs(request_memory="512")), code=6)
    assert [event.data["memory_mib"] for event in logged] == [100, 200, 300, 400]
    assert [round(event.at - logged[0].at) for event in logged] == [0, 300, 600, 900]


def test_a_job_is_held_at_the_first_step_that_passes_its_limit():
    outcome = play(program=GROWING, job=jobs(request_memory="256"))
    [began], [held] = events(outcome, code=1), events(outcome, code=12)
    assert round(held.at - began.at) == 600
