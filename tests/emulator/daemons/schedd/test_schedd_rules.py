"""Transforms, submit requirements, factories, delays and the local universes, beyond the recordings."""

import pytest
from small_pools import ad, broken, events, fault, jobs, log, play

from poolemu.emulator import journal
from poolemu.emulator.classads import ads
from poolemu.emulator.config.settings import Config
from poolemu.emulator.daemons.schedd import daemon, factories
from poolemu.emulator.daemons.schedd.admission import Admission
from poolemu.emulator.jobs import transforms
from poolemu.properties.scenarios.scenario import Run

SHORT = {"seconds": 10}


def transformed(text, **job):
    macros = transforms.Macros(Config({"SITE": "uw"}, {}, "schedd"), {"Memory": 100, "Tag": "a", **job}, 0)
    transforms.parse(text).apply(macros, set(job))
    return ads.pretty(macros.ad.get("X", "unset"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('SET X "$(MY.Tag)-$(SITE)-$(none:d)"', '"a-uw-d"'),
        ("DEFAULT Memory 1\nDEFAULT X = Memory", "Memory"),
        (
            "EVALMACRO b Memory > 500\nif $(b)\nelif defined MY.Tag\nSET X 2\nelse\nSET X 3\nendif",
            "2",
        ),
        ("n = $(MY.Memory) * 2\nn = $(n) + 1\nSET X $INT(n)", "201"),
        ("RENAME Tag Old\nEVALSET X {Old, Tag}", '{ "a",undefined }'),
        ("COPY /^own(.)$/ Was\\1\nCOPY /^Tag/ Was1\nDELETE /OWN/\nEVALSET X Was1 + (Own1 ?: 1)", "8"),
        ("SET X 1\nSET X ((\nTRANSFORM 1\nSET X 3", "1"),
    ],
)
def test_a_transform_does_what_its_rules_say(text, expected):
    assert transformed(text, Own1=7) == expected


@pytest.mark.parametrize(
    "text", ["SETT X 1", "SET X=1", "if Memory > 500\nendif", "a = $(b)\nb = $(a)x\nSET X $(a)", "if true"]
)
def test_a_transform_that_cannot_be_read_to_its_end_fails(text):
    with pytest.raises(transforms.TransformError):
        transformed(text)


def test_a_factory_survives_a_hold_and_the_death_of_its_schedd():
    steps = (
        Run(5, "condor_hold 1"),
        fault(10, "kill-daemon", host="submit", daemon="schedd"),
        Run(60, "condor_release 1"),
    )
    outcome = play(*steps, job=jobs(4, max_idle="1"), program=SHORT)
    assert [event.code for event in outcome.pool.journal.of(journal.ClusterEvent)] == [35, 37, 38, 36]
    assert ([ad(outcome, f"1.{proc}")["JobStatus"] for proc in range(4)], broken(outcome)) == ([4] * 4, [])


def test_a_factory_whose_next_job_is_refused_is_reported():
    settings = {"SUBMIT_REQUIREMENT_NAMES": "Few", "SUBMIT_REQUIREMENT_FEW": "JOB.ProcId < 1"}
    outcome = play(job=jobs(3, max_materialize="1"), program=SHORT, settings=settings)
    assert broken(outcome) == ["factories-finish"]
    assert "SUBMIT_REQUIREMENT_FEW refuses" in outcome.violations[0].message


def test_removing_a_scheduler_job_signals_it_and_removes_the_jobs_that_depend_on_it():
    manager = jobs(
        universe="scheduler", remove_kill_sig="SIGUSR1", **{"my.OtherJobRemoveRequirements": '"Dag =?= 1"'}
    )
    steps = Run(1, "condor_submit node.sub"), Run(30, "condor_rm 1")
    outcome = play(*steps, job=manager, submits={"node.sub": jobs(**{"my.Dag": "1"})})
    assert outcome.pool.journal.of(journal.ProgramExited)[0].status == -10
    assert (log(outcome), ad(outcome, "2.0")["JobStatus"], broken(outcome)) == ("000 001 004 009", 3, [])


@pytest.mark.parametrize(("keep_s", "claims"), [("0", 2), ("60", 1)])
def test_keep_claim_idle_saves_a_claim_for_the_next_job_and_then_releases_it(keep_s, claims):
    steps = Run(50, "condor_submit next.sub"), Run(900, "condor_status -af State")
    job = jobs(keep_claim_idle=keep_s)
    outcome = play(*steps, job=job, submits={"next.sub": job}, program={"seconds": 5})
    starts = outcome.pool.journal.of(journal.ProgramStarted)
    assert (len(starts), broken(outcome)) == (2, [])
    assert "Claimed" not in outcome.pool.journal.of(journal.CommandRun)[-1].output
    assert len(outcome.pool.journal.of(journal.Matched)) == claims


def test_a_scheduler_job_runs_again_after_a_restart_and_cools_down_after_a_failure():
    job = jobs(universe="scheduler", on_exit_remove="NumJobStarts > 2")
    outcome = play(
        fault(20, "kill-daemon", host="submit", daemon="schedd"), job=job, program={"exit_code": 1}
    )
    assert (log(outcome), broken(outcome)) == ("000 001 001 004 001 005", [])
    assert events(outcome)[4].at - events(outcome)[3].at > 300


def test_a_local_job_that_the_submit_host_cannot_take_says_why():
    outcome = play(job=jobs(universe="local", request_memory="8G"), properties=("jobs-can-start",))
    assert "Memory = 1024" in outcome.violations[0].message


def test_a_job_that_is_held_while_it_waits_for_its_shadow_never_starts():
    settings = {"JOB_START_DELAY": "60"}
    outcome = play(Run(40, "condor_hold 1.1"), job=jobs(2), settings=settings, nodes=({"cpus": 2},))
    assert (log(outcome, "1.1"), broken(outcome)) == ("000 012", [])


def test_a_job_is_held_once_its_largest_request_is_too_small():
    job = jobs(request_memory="128", retry_request_memory_increase="128", retry_request_memory_max="384")
    outcome = play(job=job, program={"memory": 500}, settings={"CGROUP_MEMORY_LIMIT_POLICY": "hard"})
    assert [start.data["resources"]["Memory"] for start in events(outcome, code=1)] == [128, 256, 384]
    assert ad(outcome)["HoldReasonCode"] == 34


@pytest.mark.parametrize(
    ("target", "name", "stub", "commands"),
    [
        (Admission, "_check", lambda *_: [], {"priority": "5"}),
        (factories.Factories, "_room", lambda _, cluster, factory: factory.left, {"max_materialize": "1"}),
        (daemon, "cool_down_left_s", lambda *_: 0, {"my.JobCoolDownExpiration": "2000000000"}),
    ],
)
def test_a_schedd_that_breaks_its_rules_is_caught(monkeypatch, target, name, stub, commands):
    monkeypatch.setattr(target, name, stub)
    settings = {"SUBMIT_REQUIREMENT_NAMES": "Low", "SUBMIT_REQUIREMENT_LOW": "JobPrio < 1"}
    assert "schedd-rules-kept" in broken(play(job=jobs(2, **commands), settings=settings, until=30))
