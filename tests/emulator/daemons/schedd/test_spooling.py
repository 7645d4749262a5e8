"""`condor_submit -spool` and condor_transfer_data."""

import attrs
from small_pools import ad, broken, fault, jobs, log, scenario

from poolemu.properties.running import player
from poolemu.properties.scenarios.scenario import Look, Run
from poolemu.reports import Report

SPOOL = Run(0, "condor_submit -spool job.sub")
FETCH = Run(400, "condor_transfer_data 1")
FOLDER = "/var/lib/condor/spool/cluster1.proc0.subproc0"


def play(*steps, until=None, **commands):
    base = scenario(
        program={"creates": ("result",)}, submits={"-spool job.sub": jobs(**commands)}, until=until
    )
    return player.play(attrs.evolve(base, steps=steps), "memory")


def stored(outcome, path):
    found = outcome.pool.host("submit").files.peek(path)
    return found and found.data


def test_output_waits_in_the_spool_across_a_restart_until_it_is_fetched():
    steps = SPOOL, fault(250, "kill-daemon", host="submit", daemon="schedd")
    waiting = play(*steps, Look(399), output="/tmp/out", until=399)
    assert (log(waiting), ad(waiting)["JobStatus"], broken(waiting)) == ("000 001 005", 4, [])
    assert (stored(waiting, f"{FOLDER}/_condor_stdout"), stored(waiting, "/tmp/out")) == (b"done", None)
    fetched = play(*steps, FETCH, output="/tmp/out", until=500)
    assert stored(fetched, "/tmp/out") == b"done"
    assert stored(fetched, "/home/alice/result") is not None
    assert fetched.pool.queue(fetched.pool.host("submit")) == {}
    assert not fetched.pool.host("submit").files.exists(FOLDER)


def test_a_job_stays_if_the_schedd_does_not_hear_that_its_output_arrived():
    outcome = play(fault(0, "socket-close", message="TRANSFER_DATA_OK"), SPOOL, FETCH, until=500)
    assert list(outcome.pool.queue(outcome.pool.host("submit"))) == ["1.0"]


def test_a_job_whose_input_never_comes_stays_held_whatever_its_policy_and_why_says_so():
    outcome = play(fault(0, "socket-close", message="SPOOL_JOB_FILES"), SPOOL, periodic_release="true")
    assert (outcome.steps[1].exit, ad(outcome)["HoldReasonCode"], broken(outcome)) == (1, 16, [])
    assert "has not sent its input files" in " ".join(Report(outcome).summary().split())


def test_a_full_spool_removes_the_job():
    outcome = play(fault(0, "disk-full", host="submit", path=FOLDER), SPOOL, until=5)
    assert (outcome.steps[1].exit, ad(outcome)["RemoveReason"]) == (1, "Staging of job files failed")
