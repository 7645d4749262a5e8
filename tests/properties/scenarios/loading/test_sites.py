"""A site's own files run as they are: with options in place of a scenario, and in the examples."""

import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import attrs
import pytest
from explaining import poolemu

from poolemu.cli.bounds import seconds_in
from poolemu.cli.source import SourceOptions, load_source
from poolemu.emulator.errors import BadInput
from poolemu.emulator.spec import FileSpec, HostSpec, Program, Variant
from poolemu.lint import catalog, lint_files
from poolemu.loading import load_scenario, site_scenario
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.scenario import Bounds, Scenario

ROOT = Path(__file__).parents[4]
EXAMPLES, SAMPLES = ROOT / "examples", ROOT / "tests" / "data" / "samples"
JOB = "executable = /opt/tool/bin/run\noutput = results/out.$(Process)\n{}\nqueue 2\n"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ran(*arguments):
    said = poolemu("run", *arguments, "--json", "--transport", "memory")
    assert said.status == 0, said.err
    return json.loads(said.out), said.err


def own(config, submit, *options):
    Path("a.conf").write_text(config)
    Path("a.sub").write_text(JOB.format(submit))
    return ran("--config", "a.conf", "--submit", "a.sub", *options)


def statuses(result):
    return [job["ad"]["JobStatus"] for job in result["jobs"]]


@pytest.mark.parametrize(
    ("config", "submit"),
    [
        ("", "transfer_input_files = /data/in.dat, lib/\ntransfer_output_files = a.$(Process), b.dat"),
        ("", "transfer_executable = false\ninitialdir = $ENV(HOME)/run$(Process)"),
        ("UID_DOMAIN = a.edu\nFILESYSTEM_DOMAIN = a.edu", "should_transfer_files = NO\ninitialdir = /data/x"),
        ("CONDOR_HOST = cm.b.a.edu\nALLOW_DAEMON = *.a.edu\nALLOW_NEGOTIATOR = cm.b.a.edu", ""),
        ("ALLOW_DAEMON = condor@*/10.7.0.0/16\nALLOW_WRITE = 10.7.*", ""),
    ],
)
def test_sound_files_complete_though_what_they_name_is_not_here(config, submit):
    result, said = own(config, submit, "--nodes", "2x1")
    assert statuses(result) == [4, 4] and "warning" not in said
    assert result["jobs"][0]["output"].startswith("Job 1.0 ran on node")


def test_options_say_what_the_jobs_do():
    result, _ = own("", "", "--job-time", "1h60m", "--job-exit", "3", "--job-memory", "100M")
    job = result["jobs"][0]
    assert (job["ad"]["ExitCode"], job["ad"]["ResidentSetSize_RAW"] // 1024) == (3, 100)
    assert job["times"][-1] - job["times"][-2] == pytest.approx(7200, abs=2)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), (" 2 H ", 7200), ("1h30m", 5400), ("1m30", 90), ("1.h", 3600), (".5d", 43200)],
)
def test_an_option_takes_a_time_as_people_write_it(text, seconds):
    assert seconds_in("--for", text) == seconds


def test_nodes_of_several_kinds_are_numbered_on():
    hosts = load_source(None, SourceOptions(nodes=("20x32", "1 X 8 x 64GB x 2"))).hosts
    shapes = [(host.name, host.cpus, host.memory, host.gpus) for host in hosts if "execute" in host.roles]
    assert shapes[19:] == [("node20", 32, 131072, 0), ("node21", 8, 65536, 2)]


@pytest.mark.parametrize("command", [["run"], ["check", "--examples", "1"]])
def test_run_and_check_warn_of_what_is_not_modelled(command):
    Path("a.conf").write_text(
        "FLOCK_TO = other.example.org\nGROUP_NAMES = a\nSYSTEM_PERIODIC_HOLD = Nothing > 1\n"
    )
    Path("a.sub").write_text(JOB.format("deferral_time = 5"))
    said = poolemu(*command, "--config", "a.conf", "--submit", "a.sub", "--nodes", "1x1", "--json")
    warnings = [line.split(": ")[1:3] for line in said.err.splitlines() if line.startswith("warning: ")]
    assert warnings == [
        ["a.conf:1", "FLOCK_TO"],  # not modelled
        ["a.conf:2", "GROUP_NAMES"],  # the group has no quota
        ["a.conf:3", "SYSTEM_PERIODIC_HOLD"],
        ["a.sub:3", "deferral_time"],
    ]
    assert json.loads(said.out)


def saved_status():
    names = ("slot-dynamic", "slot-partitionable", "slot-static-claimed")
    return "\n".join((SAMPLES / f"{name}.ad").read_text().strip() + "\nHasOurs = true\n" for name in names)


def test_saved_slots_become_one_host_for_each_machine():
    Path("status").write_text("\ufeff" + saved_status(), newline="\r\n")
    hosts = {host.name: host for host in load_source(None, SourceOptions(machines=Path("status"))).hosts}
    assert list(hosts) == ["cm", "submit", "node2", "node1"]
    assert (hosts["node2"].cpus, hosts["node2"].memory, hosts["node2"].address) == (4, 8192, "127.0.0.12")
    assert hosts["node2"].attributes["OpSysAndVer"] == "Debian12"
    assert not {"State", "RemoteOwner", "JobId", "Start", "Cpus", "KeyboardIdle"} & {
        *hosts["node1"].attributes
    }
    result, said = own("", "requirements = HasOurs", "--machines", "status")
    assert statuses(result) == [4, 4] and "warning" not in said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--nodes", "20"], "write HOSTSxCORES"),
        (["--nodes", "0x4"], "write HOSTSxCORES"),
        (["--nodes", "999999x1"], "limit of 20,000 hosts"),
        (["--submit", "absent.sub"], "absent.sub: cannot be read"),
        (["--config", "absent.conf"], "absent.conf: cannot be read"),
        (["--submit", "a.sub", "--job-time", "long"], "--job-time long"),
        (["--submit", "a.sub", "--job-memory", "much"], "--job-memory much"),
        (["--nodes", "1x1", "--job-exit", "1"], "needs --submit"),
        (["lost-output", "--nodes", "1x1"], "in place of a scenario"),
        (["--machines", SAMPLES / "condor_status.txt"], "save the output of `condor_status -long`"),
    ],
)
def test_a_bad_option_is_status_2_with_its_cause(arguments, cause):
    said = poolemu("run", *arguments)
    assert said.status == 2 and cause in said.err


def test_a_saved_status_that_is_cut_short_is_refused():
    Path("status").write_text(saved_status()[:600])
    with pytest.raises(BadInput, match=r"status:\d+: "):
        load_source(None, SourceOptions(machines=Path("status")))


@pytest.mark.parametrize("site", ["desktops", "cluster", "shared-fs", "groups"])
def test_an_example_lints_clean_and_means_the_same_when_saved_on_windows(site):
    assert lint_files([EXAMPLES / site / "scenario.toml"]).findings == ()
    for path in shutil.copytree(EXAMPLES / site, Path(site)).rglob("*"):
        if path.is_file():
            path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    saved, clean = load_scenario(site), load_scenario(EXAMPLES / site)
    assert (saved.hosts, saved.steps, saved.submits) == (clean.hosts, clean.steps, clean.submits)
    assert all("byte-order mark" in warning for warning in saved.warnings)


def test_the_desktops_suspend_evict_and_prefer_their_department():
    result, _ = ran(EXAMPLES / "desktops")
    events = {job["id"]: " ".join(job["events"]) for job in result["jobs"]}
    assert set(statuses(result)) == {4}
    assert any(job.startswith("1.") and "001 004" in story for job, story in events.items())
    assert any("010 011 005" in story for story in events.values())
    assert any("010" in story and "004" in story.partition("010")[2] for story in events.values())


def test_the_cluster_gives_more_memory_and_stops_at_the_third_try():
    result, _ = ran(EXAMPLES / "cluster")
    tries = [(job["ad"]["JobStatus"], job["events"].count("001")) for job in result["jobs"]]
    assert tries == [(4, 1)] * 9 + [(4, 2), (4, 1), (5, 3)]


def test_the_groups_site_drains_machines_so_that_large_jobs_start_before_the_small_ones_end():
    result, _ = ran(EXAMPLES / "groups")
    starts = defaultdict(list)
    for job in result["jobs"]:
        starts[job["ad"]["AccountingGroup"]].append(job["times"][job["events"].index("001")])
    assert set(statuses(result)) == {4}
    assert max(starts["physics.alice"]) < max(starts["biology.bob"])


def test_the_shared_file_system_pool_runs_jobs_as_their_owner_and_keeps_the_laptop_out():
    result, _ = ran(EXAMPLES / "shared-fs")
    outputs = Counter(job["output"].rstrip("12\n") for job in result["jobs"])
    assert outputs == {"fitted as uid 2001 on node": 12}
    assert {name.partition("@")[2] for name in result["looks"][0]["slots"]} == {"node1", "node2"}


def test_the_manuals_scenario_runs():
    manual = (ROOT / "docs" / "scenarios.md").read_text()
    Path("s.toml").write_text(manual.partition("```toml\n")[2].partition("```")[0])
    [job] = ran("s.toml")[0]["jobs"]
    assert (job["ad"]["JobStatus"], job["events"].count("001"), "023" in job["events"]) == (4, 1, True)
    for kind in Scenario, HostSpec, FileSpec, Program, Variant, Bounds:
        resolved = (
            "hosts",
            "programs",
            "steps",
            "settings",
            "submits",
            "generated",
            "warnings",
            "from_options",
            "from_exec",
        )
        keys = [key for key in attrs.fields_dict(kind) if key not in resolved]
        assert [key for key in keys if f"`{key}`" not in manual and f"`[[{key}]]`" not in manual] == []


def test_no_attribute_that_lint_calls_not_modelled_is_in_an_ad():
    pool = play(load_scenario(EXAMPLES / "cluster"), "memory").pool
    login = pool.submit_hosts[0]
    every = [*pool.advertised_slots(), *pool.queue(login).values(), *pool.history(login).values()]
    absent = catalog.listed("expressions", "not-modelled")
    assert {name for ad in every for name in ad if name.lower() in absent} == set()


def test_htcondors_own_runtime_policy_holds_a_long_job(tmp_path):
    (tmp_path / "job.sub").write_text("executable = x\nqueue\n")
    (tmp_path / "site.conf").write_text("use POLICY : Hold_If_Runtime_Exceeds(3600)\n")
    scenario = site_scenario([tmp_path / "site.conf"], [tmp_path / "job.sub"], program=Program(seconds=9000))
    [job] = play(scenario).to_json()["jobs"]
    assert (scenario.warnings, job["ad"]["HoldReasonCode"]) == ((), 21)
    assert 3600 < job["times"][-1] < 3630
