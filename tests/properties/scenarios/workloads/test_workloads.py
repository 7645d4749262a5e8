"""Histories and made-up workloads: what is read, what is refused, and how the jobs then run."""

import gzip
import json
from pathlib import Path
from statistics import mean, median

import attrs
import pytest

from poolemu import BadInput, cli
from poolemu.cli.workloads import WorkloadOptions, plan_of
from poolemu.emulator.classads import ads as classads
from poolemu.emulator.spec import HostSpec
from poolemu.lint import Linter
from poolemu.loading import load_scenario
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import load_trace, save_trace
from poolemu.properties.scenarios.scenario import Inject, Scenario, Trace
from poolemu.properties.scenarios.workload import Job
from poolemu.properties.scenarios.workloads import records
from poolemu.properties.scenarios.workloads.plan import with_workload

RECORDED = Path(__file__).parents[3] / "data" / "recorded-workload"
MONDAY = 1_767_571_200
POOL = Scenario(
    hosts=(HostSpec("submit", ("manager", "submit")), HostSpec("node", ("execute",), cpus=4, memory=8192))
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loaded(*history, notes=None, pool=POOL, **options):
    plan = plan_of(WorkloadOptions(history=tuple(map(str, history)), **options))
    return with_workload(pool, plan, Linter(), str if notes is None else notes.append)


def jobs_of(scenario):
    return [job for arrival in scenario.workload.arrivals for job in arrival.jobs]


def record(cluster=1, **changes):
    whole = {
        "ClusterId": cluster, "ProcId": 0, "Owner": "bob", "QDate": MONDAY + 100 * cluster, "JobStatus": 4,
        "RequestCpus": 1, "RequestMemory": 512, "MemoryUsage": 100, "RemoteWallClockTime": 61.0,
        "ExitCode": 0,
    } | changes  # fmt: skip
    return {name: value for name, value in whole.items() if value is not None}


def as_jsonl(ads):
    return "".join(json.dumps(ad) + "\n" for ad in ads)


def as_long(ads, end="\n"):
    return "".join("".join(f"{name} = {json.dumps(ad[name])}\n" for name in ad) + end for ad in ads)


def as_table(ads, separator="  "):
    return "".join(separator.join(map(str, row)) + "\n" for row in (ads[0], *(ad.values() for ad in ads)))


def history(*ads, name="h"):
    Path(name).write_text(as_jsonl(ads))
    return name


FORMS = {
    "own": lambda ads: as_long(ads, "*** Offset = 0 ClusterId = 1\n"),
    "long": as_long,
    "json": lambda ads: json.dumps(ads, indent=2),
    "one-line-json": json.dumps,
    "table": as_table,
    "tabs": lambda ads: as_table(ads, "\t"),
    "commas": lambda ads: as_table(ads, ", "),
    "windows": lambda ads: "\ufeff" + as_long(ads).replace("\n", "\r\n").replace("QDate", "qdate"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_jobs_gzipped_or_not_and_in_any_order(form, monkeypatch):
    monkeypatch.setattr(records, "_CHUNK_CHARS", 7)
    ads = [record(1, Site="north", Rack=3), record(2, Owner="eve", Site="south", Rack=4, ExitCode=2)]
    Path("plain").write_text(FORMS[form](ads))
    Path("packed").write_bytes(gzip.compress(FORMS[form](ads[::-1]).encode()))
    assert loaded("plain") == loaded("packed") == loaded(history(*ads))
    assert dict(loaded("plain").workload.kinds[1]) == {
        "request_cpus": "1",
        "my.Site": '"south"',
        "my.Rack": "4",
    }


def test_real_json_and_a_real_table_give_the_same_jobs():
    """The table has no column for CPU time."""
    full, table = (loaded(RECORDED / name) for name in ("history-12.json.gz", "history-12.txt"))
    runs = [play(scenario, "memory").to_json()["jobs"] for scenario in (full, table)]
    told = (
        "Owner",
        "AccountingGroup",
        "QDate",
        "RequestCpus",
        "RequestMemory",
        "MemoryUsage",
        "RemoteWallClockTime",
    )
    first, second = ([(job["times"], *map(job["ad"].get, told)) for job in run] for run in runs)
    assert first == second
    assert len(first) == 12


def test_files_that_overlap_count_each_job_once_whatever_their_order():
    files, notes = [RECORDED / name for name in ("history-12.txt", "history.gz", "history-12.json.gz")], []
    assert loaded(*files, notes=notes) == loaded(*files[::-1]) == loaded(files[1])
    assert len(notes) == 1
    assert "94 jobs of 3 users" in notes[0]
    assert notes[0].endswith("24 records left out: 24 read twice")


def test_two_schedds_may_use_one_id_and_each_job_goes_to_its_own():
    pool = attrs.evolve(POOL, hosts=(*POOL.hosts, HostSpec("ap2", ("submit",))))
    ads = [record(GlobalJobId=f"{name}.example.org#1.0#1") for name in ("ap1", "ap2")]
    assert list(play(loaded(history(*ads), pool=pool), "memory").ads) == ["submit#1.0", "ap2#1.0"]


def test_records_that_are_left_out_are_counted_by_reason():
    changes = [{}, {"JobStatus": 3, "RemoteWallClockTime": 0}, {"JobUniverse": 7}, {"JobUniverse": 12}]
    changes += [{"Owner": None}, {"RemoteWallClockTime": None}, {"JobStatus": 2}, {"RequestMemory": None}]
    notes = []
    loaded(history(*(record(number, **change) for number, change in enumerate(changes))), notes=notes)
    assert notes[0].endswith(
        "6 records left out: 1 never ran, 2 of other universes than vanilla, 1 still in the queue, "
        "1 with no Owner, 1 with no RemoteWallClockTime"
    )
    assert notes[1:] == ["history: 1 of the jobs with no RequestMemory ask for the default"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (as_jsonl([record(1), record(2)])[:-20], "h:2: is not valid JSON.*cut short"),
        (json.dumps([record()], indent=1)[:-2], "h:13: .*closing ] is missing"),
        (as_jsonl([record(1), record(2, RequestCpus="four")]), 'h:2: .*RequestCpus must be a number.*"four"'),
        (as_jsonl([record(QDate=MONDAY * 1000)]), "h:1: .*QDate must be a number from"),
        (as_jsonl([record(RemoteWallClockTime=float("nan"))]), "h:1: .*RemoteWallClockTime must be"),
        (as_long([record()]) + "Owner bob\n", "h:12: 'Owner bob' is not `Name = value`"),
        (as_long([record()]).replace("= 512", "= 512 +"), "h:1: .*RequestMemory: .* not a valid"),
        (as_long([record(1), record(2)], ""), "h:11: ClusterId has a second value"),
        (FORMS["own"]([record(1), record(2)])[:-29], "h:12: .*cut short"),
        (as_table([record(Site="up north")]), "h:2: has 12 values under 11 headings"),
        (" ID  OWNER  SUBMITTED\n", "h:1: is neither .* -af:h"),
        (as_jsonl([record(JobUniverse=9)]), "no job to replay; 1 record left out"),
        ("", "no job to replay; no records"),
    ],
    ids=range(13),
)
def test_a_malformed_history_is_refused_with_its_place(text, message):
    Path("h").write_text(text)
    with pytest.raises(BadInput, match=message):
        loaded("h")


def test_a_gzipped_file_that_is_cut_short_is_refused():
    Path("h").write_bytes((RECORDED / "history.gz").read_bytes()[:2000])
    with pytest.raises(BadInput, match="h: the gzipped file is damaged or cut short"):
        loaded("h")


def test_a_span_and_a_load_choose_and_repeat_jobs():
    name = history(*(record(number) for number in range(9, -1, -1)))
    by_date = loaded(name, history_from="2026-01-05T00:03:20", history_to="2026-01-05T01:10+01:00")
    assert by_date == loaded(name, history_from="200", history_to="10m")
    assert (by_date.epoch, [one.at for one in by_date.workload.arrivals]) == (
        MONDAY + 200,
        [0, 100, 200, 300],
    )
    assert [loaded(name, load=load).workload.job_count for load in (0.3, 1.5, 3)] == [3, 15, 30]


def test_a_job_comes_when_it_did_with_its_requests_and_does_what_its_last_run_did():
    ran_twice = record(
        2, Owner="eve", AccountingGroup="group_cms.prod", AcctGroup="group_cms", AcctGroupUser="prod",
        RequestCpus=2, RequestMemory="/Expr(MemoryUsage * 2)/",
        MemoryUsage="/Expr((ResidentSetSize+1023)/1024)/",
        ResidentSetSize=750000, RemoteWallClockTime=5000.0, LastRemoteWallClockTime=1200.0, NumJobStarts=2,
        RemoteUserCpu=1500.0, RemoteSysCpu=300.0, ExitCode=None, ExitBySignal=True, ExitSignal=11, JobPrio=5,
        Tags=["a", 1], Note='say "hi"', MATCH_EXP_Site="old", LastRemoteHost="slot1@gone",
    )  # fmt: skip
    outcome = play(loaded(history(record(1), ran_twice)), "memory")
    ad = outcome.ads["submit#2.0"]
    expected = {
        "Owner": "eve", "AccountingGroup": "group_cms.prod", "QDate": MONDAY + 200, "RequestCpus": 2,
        "RequestMemory": 1466, "ResidentSetSize": 750000, "ExitSignal": 11, "JobPrio": 5, "NumJobStarts": 1,
        "Tags": '/Expr({"a", 1})/', "Note": classads.expr(classads.quote('say "hi"')), "MATCH_EXP_Site": None,
    }  # fmt: skip
    assert {name: ad.get(name) for name in expected} == expected
    assert ad["RemoteWallClockTime"] == pytest.approx(1200, abs=1)
    assert ad["RemoteUserCpu"] == pytest.approx(1800, abs=1)
    assert not outcome.violations


def test_a_job_that_stayed_within_its_request_is_not_held_for_a_rounded_size():
    ad = record(RequestMemory=2048, MemoryUsage=2198, ResidentSetSize_RAW=2_050_000)
    assert play(loaded(history(ad)), "memory").ads["submit#1.0"]["JobStatus"] == 4


def test_arrivals_are_real_submits_that_a_fault_can_refuse():
    scenario = loaded(history(record(1), record(2), record(3)))
    outage = Inject(50, "node-crash", {"host": "submit"}, 100)
    outcome = play(attrs.evolve(scenario, steps=(outage,)), "memory")
    assert (len(outcome.ads), outcome.refused_jobs) == (2, 1)


def test_a_trace_replays_a_history_with_no_other_file():
    scenario = loaded(history(record(1, Note="it's '''odd'''"), record(2, RemoteUserCpu=7.0)))
    digest = play(scenario, "memory").digest
    path = save_trace(Trace(scenario, "1", digest), Path(), "t")
    Path("h").unlink()
    assert load_trace(path).scenario == scenario
    assert play(load_trace(path).scenario, "memory").digest == digest
    lines = path.read_text().split("\n")
    place = lines.index("at 100 bob") + 1
    path.write_text("\n".join([*lines[:place], "9 512", *lines[place:]]))
    with pytest.raises(BadInput, match=f"t.toml:{place + 1}: is not `at SECOND"):
        load_trace(path)


def test_the_seed_changes_when_jobs_start_only_with_jitter():
    scenario = loaded(workload=("jobs=5 rate=1/m cpus=4",))

    def starts(seed, jitter):
        outcome = play(attrs.evolve(scenario, seed=seed, jitter=jitter), "memory")
        return tuple(ad["JobStartDate"] for ad in outcome.ads.values())

    assert len({starts(seed, True) for seed in (0, 1, 2, 0)}) == 3
    assert starts(0, False) == starts(1, False)


def test_made_up_jobs_follow_their_distributions():
    text = (
        "user=u users=2 group=g rate=100/h for=10h time=lognormal:1h:0.5 memory=1G..3G cpus=1,4 fail=20% +X=y"
    )
    scenario = loaded(workload=(text,))
    jobs = jobs_of(scenario)
    assert scenario.workload.users == ["u1", "u2"]
    assert len(jobs) == pytest.approx(2000, rel=0.1)
    assert median(job.seconds for job in jobs) == pytest.approx(3600, rel=0.05)
    assert mean(job.memory for job in jobs) == pytest.approx(2048, rel=0.05)
    assert mean(job.status for job in jobs) == pytest.approx(0.2, abs=0.03)
    assert all(job.memory <= job.request_memory for job in jobs)
    assert {dict(kind)["request_cpus"] for kind in scenario.workload.kinds} == {"1", "4"}
    assert jobs_of(loaded(workload=("jobs=2 time=1h30m",))) == [Job(0, 0, 0, 5400, 10, -1, 0)] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("jobs=1 tiem=5", "unknown key `tiem`; did you mean"),
        ("rate=5/h", "say how many jobs come"),
        ("jobs=1 time=soon", "`time` must be a time such as"),
        ("jobs=1 memory=1,024", "without separators"),
        ("jobs=1 fail=5", "share from 0 to 1"),
        ("rate=1000/s for=52w", "more than the limit"),
    ],
)
def test_a_bad_description_is_refused(text, message):
    with pytest.raises(BadInput, match=message):
        loaded(workload=(text,))


def test_a_scenario_names_histories_and_made_up_users():
    history(record(1, Site="north"), name="history.1")
    history(record(2), name="history.2")
    Path("a.conf").write_text('START = TARGET.Site != "south" || TARGET.Lab != "x"\n')
    text = 'config = ["a.conf"]\nhistory = "history.*"\n'
    text += '[[hosts]]\nname = "h"\nroles = ["manager", "submit", "execute"]\n'
    text += '[[workload]]\nuser = "eve"\njobs = 30\ntime = [10, "1m"]\nattributes = { Lab = "y" }\n'
    Path("s.toml").write_text(text)
    scenario = load_scenario("s.toml")
    assert (scenario.workload.job_count, scenario.jitter, scenario.warnings) == (32, True, ())
    assert {job.seconds for job in jobs_of(scenario)} == {10, 60}
    Path("s.toml").write_text(text + 'cpus = "many"\n')
    with pytest.raises(BadInput, match=r"s.toml:11: `cpus` must be a number"):
        load_scenario("s.toml")


def test_run_why_and_check_take_a_history(capsys):
    options = ["--history", history(record(1), record(1, ProcId=1)), "--nodes", "1x1"]
    assert cli.run(["why", *options, "1.1"]) == 0
    assert "1.1 of bob is completed" in capsys.readouterr().out
    assert cli.run(["check", *options, "--examples", "3", "--fault", "latency"]) == 0
    Path("deny.conf").write_text("DENY_WRITE = bob@*\n")
    assert cli.run(["run", *options, "--config", "deny.conf"]) == 2
    assert "none of the workload's 2 jobs was queued" in capsys.readouterr().err


@pytest.mark.parametrize(("bobs_jobs", "eve_waits"), [(1, False), (2, True)])
def test_a_submit_asks_for_a_cycle_only_if_the_last_update_showed_no_idle_job(bobs_jobs, eve_waits):
    """The negotiator refuses bob's second job, which runs on the leftovers. So no new update follows."""
    ads = [record(0, ProcId=proc) for proc in range(bobs_jobs)] + [record(1, Owner="eve")]
    # An update that came at once would still count the matched job as idle.
    submit = attrs.evolve(POOL.hosts[0], settings={"SCHEDD_MIN_INTERVAL": "20"})
    scenario = loaded(history(*ads), pool=attrs.evolve(POOL, hosts=(submit, POOL.hosts[1])))
    outcome = play(attrs.evolve(scenario, jitter=False), "memory")
    *bobs, eves = (ad["JobStartDate"] - ad["QDate"] for ad in outcome.ads.values())
    assert max(bobs) < 30
    assert eves > 200 if eve_waits else eves < 30


def test_the_seed_varies_a_length_in_whole_seconds_by_less_than_one():
    scenario = loaded(history(*(record(number) for number in range(8))))

    def lengths(jitter):
        outcome = play(attrs.evolve(scenario, jitter=jitter), "memory")
        return {ad["RemoteWallClockTime"] for ad in outcome.ads.values()}

    assert lengths(False) == {61}
    assert {61} < lengths(True) <= {60, 61, 62}
