"""CPU use, load, cron jobs, benchmarks and the startd's statistics."""

import pytest
from explaining import poolemu, site
from small_pools import ad, events, fault, jobs, log, play

from poolemu import cli
from poolemu.emulator import journal
from poolemu.emulator.config import cron
from poolemu.emulator.config.settings import Config
from poolemu.emulator.daemons.startd.slot import Slot
from poolemu.emulator.jobs import userlog
from poolemu.emulator.spec import Program, Variant
from poolemu.properties.scenarios.scenario import Configure

STATIC = {"SLOT_TYPE_1": "cpus=1", "NUM_SLOTS_TYPE_1": "2", "SLOT_TYPE_1_PARTITIONABLE": "False"}
HEALTH = {
    "STARTD_CRON_JOBLIST": "health",
    "STARTD_CRON_HEALTH_EXECUTABLE": "/usr/libexec/health.sh",
    "STARTD_CRON_HEALTH_PERIOD": "1m",
    "START": "Fit =?= True",
}
FIT, UNFIT = "Fit = True\n", "Fit = False\n"


def slots(outcome):
    return {slot["Name"].removesuffix(".example.org"): slot for slot in outcome.pool.live_slots()}


def at(outcome, code, job="1.0"):
    return events(outcome, job, code)[0].at


def with_cron(*steps, settings=None, stdout=FIT, variants=(), seconds=0, **more):
    health = Program(seconds=seconds, stdout=stdout, variants=variants)
    programs = {"job.sh": Program(seconds=1000), "health.sh": health}
    return play(*steps, settings=HEALTH | (settings or {}), programs=programs, **more)


@pytest.mark.parametrize(
    ("cpu", "request_cpus", "seconds"), [(None, 1, 3900), (None, 4, 1200), (0.5, 1, 7500)]
)
def test_a_cpu_limit_fires_at_the_first_report_past_it(cpu, request_cpus, seconds):
    outcome = play(
        job=jobs(request_cpus=str(request_cpus)), program={"seconds": 18000, "cpu": cpu},
        nodes=({"cpus": 4},),
        settings={"SYSTEM_PERIODIC_REMOVE": "RemoteUserCpu + RemoteSysCpu > 3700"},
    )  # fmt: skip
    assert at(outcome, 9) - at(outcome, 1) == pytest.approx(seconds + 8, abs=2)


def test_suspension_stops_the_cpu_clock_and_an_eviction_resets_all_but_the_total():
    policy = {
        "SLOTS_CONNECTED_TO_KEYBOARD": "100",
        "WANT_SUSPEND": "KeyboardIdle < 600", "SUSPEND": "KeyboardIdle < 5", "CONTINUE": "KeyboardIdle > 5",
        "PREEMPT": "TARGET.RemoteUserCpu > 800 && JobStarts == 1",
    }  # fmt: skip
    outcome = play(fault(100, "owner-returns", 200, host="node1"), settings=policy, program={"seconds": 2000})
    assert log(outcome) == "000 001 010 011 004 001 005"
    lost_s = at(outcome, 4) - at(outcome, 1) - (at(outcome, 11) - at(outcome, 10))
    final = outcome.ads["submit#1.0"]
    assert (final["RemoteUserCpu"], final["CpusUsage"]) == (2000, 1)
    assert final["CumulativeRemoteUserCpu"] == pytest.approx(2000 + lost_s, abs=1.1)  # whole seconds
    text = userlog.format_event(events(outcome, code=5)[0])
    assert "Usr 0 00:33:20, Sys 0 00:00:00  -  Run Remote Usage" in text


@pytest.mark.parametrize(("cpu", "status"), [(None, 4), (1.7, 4), (3, 5)])
def test_a_job_is_held_for_using_more_cores_than_its_slot_has(cpu, status):
    policy = dict.fromkeys(("PREEMPT", "WANT_HOLD"), "CpusUsage > Cpus + 0.8")
    outcome = play(settings=policy, program={"cpu": cpu}, nodes=({"cpus": 4},))
    assert ad(outcome)["JobStatus"] == status


@pytest.mark.parametrize(("until", "load"), [(46, 0.5), (90, 1), (146, 0.5), (180, 0)])
def test_the_load_is_the_last_minutes_average(until, load):
    outcome = play(job=jobs(2), settings=STATIC, nodes=({"cpus": 2},), until=until)
    slot = slots(outcome)["slot2@node1"]
    assert slot["LoadAvg"] == slot["CondorLoadAvg"] == pytest.approx(load, abs=0.05)
    assert slot["TotalLoadAvg"] == slot["TotalCondorLoadAvg"] == pytest.approx(2 * load, abs=0.1)


def test_a_policy_on_load_and_statistics_acts_as_if_every_poll_were_made(monkeypatch):
    policy = {
        "WANT_SUSPEND": "SlotID == 2",
        "SUSPEND": "TotalLoadAvg > 1.7",
        "CONTINUE": "TotalLoadAvg < 1.2",
        "PREEMPT": "RecentJobStarts == 0",
    }

    def run():
        return play(
            job=jobs(2), settings=STATIC | policy, nodes=({"cpus": 2},), program={"seconds": 2000}, until=1400
        )

    foreseen = run()
    assert {"004", "010", "011"} <= {code for job in foreseen.to_json()["jobs"] for code in job["events"]}
    monkeypatch.setattr(Slot, "_quiet_polls", lambda _: 1)
    assert run().to_json() == foreseen.to_json()


def test_job_statistics_are_published_if_listed_and_the_recent_ones_lapse():
    settings = {"STATISTICS_TO_PUBLISH_LIST": "JobDuration"}
    program = {"seconds": 10, "variants": (Variant(proc=1, seconds=30),)}
    soon, late = (
        slots(play(job=jobs(2), settings=settings, program=program, until=until))["slot1@node1"]
        for until in (1100, 1300)
    )
    assert [soon[f"RecentJobDuration{part}"] for part in ("Count", "Avg", "Min", "Max")] == [2, 20, 10, 30]
    assert (soon["RecentJobStarts"], late["RecentJobStarts"], late["JobStarts"]) == (2, 0, 2)
    assert (late["RecentJobDurationCount"], late["JobDurationCount"]) == (0, 2)
    assert "JobBusyTimeCount" not in soon


@pytest.mark.parametrize(
    ("node", "runs"),
    [
        ({}, True),
        ({"attributes": {"Mips": 900}}, False),
        ({"settings": {"RUNBENCHMARKS": "False"}}, False),
        ({"settings": {"BENCHMARKS_JOBLIST": "kflops"}}, False),
    ],
)
def test_benchmarks_give_mips(node, runs):
    assert ("001" in log(play(settings={"START": "Mips > 11800"}, nodes=(node,), until=20))) == runs


def test_a_node_turns_unhealthy_and_its_dynamic_slot_evicts_the_job():
    outcome = with_cron(
        settings={"PREEMPT": "!Fit"},
        variants=(Variant(host="node1", attempt=4, stdout=UNFIT),),
        until=900,
    )
    assert log(outcome) == "000 001 004"
    assert at(outcome, 4) == pytest.approx(180, abs=6)
    assert [one.values for one in outcome.pool.journal.of(journal.CronPublished)] == [
        {"Fit": "true"},
        {"Fit": "false"},
    ]


@pytest.mark.parametrize(("autopublish", "by"), [("", 360), ("If_Changed", 120)])
def test_the_collector_hears_of_a_change_at_once_only_with_autopublish(autopublish, by):
    outcome = with_cron(
        settings={"STARTD_CRON_AUTOPUBLISH": autopublish},
        stdout=UNFIT,
        variants=(Variant(attempt=2, stdout=FIT),),
        until=400,
    )
    assert by - 65 <= at(outcome, 1) <= by + 5


@pytest.mark.parametrize(
    ("knobs", "fit"),
    [
        ({"MODE": "OneShot"}, True),
        ({"MODE": "OneShot", "RECONFIG_RERUN": "True"}, False),
        ({"MODE": "WaitForExit", "PERIOD": "0"}, False),
        ({"MODE": "OnDemand"}, None),
        ({"PERIOD": ""}, None),
        ({"PERIOD": "1d"}, None),
        ({"CONDITION": "TotalCpus > 8"}, None),
        ({"SLOTS": "2"}, None),
    ],
)
def test_a_cron_job_runs_as_its_knobs_say(knobs, fit):
    outcome = with_cron(
        Configure(10, "", "node1"),
        settings={f"STARTD_CRON_HEALTH_{name}": value for name, value in knobs.items()},
        variants=(Variant(attempt=2, stdout=UNFIT),),
        until=30,
    )
    assert slots(outcome)["slot1@node1"].get("Fit") is fit


def test_ads_go_to_the_slots_that_they_name():
    text = (
        "fit = True\r\nnot an attribute\nCpus = 99\n- all\nSlotID = 2\nFit = False\n- second\n"
        'SlotMergeConstraint = TARGET.SlotID == 1\nWhere = "{host}"\n'
    )
    found = slots(with_cron(settings=STATIC, nodes=({"cpus": 2},), stdout=text, until=1))
    shown = [(slot["fit"], slot.get("Where"), slot["Cpus"], slot["SlotID"]) for slot in found.values()]
    assert shown == [(True, "node1", 1, 1), (False, None, 1, 2)]
    assert list(cron.outputs("A = 1\n- update:true\n", "My_")) == [("", {"My_A": 1}, True)]


def test_the_program_for_any_job_is_no_cron_jobs():
    programs = {"*": Program(seconds=0, stdout=FIT), "job.sh": Program()}
    assert log(play(settings=HEALTH, programs=programs, until=100)) == "000"
    assert [job.program for job in cron.undeclared(Config(HEALTH, {}, "startd"), programs)] == ["health.sh"]


@pytest.mark.parametrize(("checks", "healthy"), [("Cpus > 0, Fit", True), ("Cpus > 0, !Fit", False)])
def test_health_expressions_give_healthy(checks, healthy):
    outcome = with_cron(settings={"STARTD_HEALTH_EXPRS": checks, "START": "Healthy"}, until=20)
    assert ("001" in log(outcome)) == healthy


@pytest.mark.parametrize("start", ["RecentJobStarts < 1", "TotalLoadAvg < 0.1"])
def test_the_drain_waits_for_a_machine_to_cool_down(start):
    settings = {
        "START": start,
        "CLAIM_WORKLIFE": "0",
        "NEGOTIATOR_INTERVAL": "5",
        "NEGOTIATOR_CYCLE_DELAY": "1",
    }
    outcome = play(job=jobs(2), settings=settings | {"NEGOTIATOR_MIN_INTERVAL": "1"})
    assert log(outcome, "1.1") == "000 001 005"
    assert at(outcome, 1, "1.1") > at(outcome, 5) + 50


def test_the_drain_waits_for_a_node_to_turn_healthy():
    outcome = with_cron(
        stdout=UNFIT, variants=(Variant(attempt=2, seconds=1), Variant(attempt=60, stdout=FIT))
    )
    assert log(outcome) == "000 001 005"
    assert at(outcome, 1) > 59 * 60


def test_a_policy_can_limit_the_time_spent_suspended():
    policy = {
        "SLOTS_CONNECTED_TO_KEYBOARD": "100",
        "WANT_SUSPEND": "True", "SUSPEND": "KeyboardIdle < 5", "CONTINUE": "KeyboardIdle > 5",
        "PREEMPT": "TotalJobSuspendTime > 300",
    }  # fmt: skip
    visits = [fault(second, "owner-returns", 200, host="node1") for second in (100, 500)]
    outcome = play(*visits, settings=policy, program={"seconds": 2000}, until=900)
    assert at(outcome, 4) == pytest.approx(600, abs=12)


@pytest.mark.parametrize(
    ("option", "says"),
    [((), "4 removed"), (("--job-cpu", "0.1"), "4 completed"), (("--job-cpu", "2"), "4 held"),
     (("--job-cpu", "nan"), "a number of cores")],
)  # fmt: skip
def test_a_sites_cpu_policy_meets_jobs_made_from_options(option, says, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.conf").write_text(
        "SYSTEM_PERIODIC_REMOVE = RemoteUserCpu + RemoteSysCpu > 3600\nuse POLICY : HOLD_IF_CPUS_EXCEEDED\n"
    )
    (tmp_path / "job.sub").write_text("executable = a.sh\nqueue 4\n")
    cli.run([*"run --config site.conf --submit job.sub --nodes 1x4 --job-time 5h".split(), *option])
    assert says in "".join(capsys.readouterr())


@pytest.mark.parametrize("policy", ["START = Fit", "START = JobStarts == 0\nPREEMPT = !Fit"])
def test_the_account_names_the_cron_job_that_gave_the_value(policy, tmp_path):
    path = site(tmp_path, f"use FEATURE : StartdCronPeriodic(health, 20s, /bin/health)\n{policy}", queue=2)
    check = 'seconds = 0\nstdout = "Fit = True"\nvariants = [{ attempt = 3, stdout = "Fit = False" }]'
    path.write_text(f"{path.read_text()}\n[programs.health]\n{check}\n")
    said = " ".join(poolemu("run", path).out.split())
    assert "Fit came from the cron job health (health), whose output changed at 35 s" in said
