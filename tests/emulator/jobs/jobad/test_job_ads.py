"""Job ads against those of the real `condor_submit -dry-run`, which tests/record_tools.py recorded."""

import json
import re
import shlex
from pathlib import Path

import pytest
from commanding import open_shell, small_pool
from record_tools import DATA, ENVIRONMENT, FILES, HOME, dry_run_ads, submit_cases

from poolemu.emulator.commands.submit import parse_arguments
from poolemu.emulator.config.languages import SubmitRequest
from poolemu.emulator.config.languages.sandbox import Sandbox
from poolemu.emulator.config.languages.submit import SubmitDocument
from poolemu.emulator.config.settings import Config
from poolemu.emulator.jobs import jobad
from poolemu.emulator.jobs.jobad import build
from poolemu.emulator.spec import FileSpec, JobGroup

CASES = submit_cases()
RECORDED = json.loads((DATA / "submits.json").read_text())["cases"]
# The recorded tool is 25.7. These came later, and stand in the 25.14 ads of data/samples.
NEWER_DISK_CLAUSE = '(versionGE(split(TARGET.CondorVersion)[1],"25.12.0") || (TARGET.Disk >= RequestDisk))'
OURS_ONLY = ("SubmitVersion", "TotalSubmitProcs")
NOT_MODELLED = ("WantTransferPluginMethods",)
# Warnings that need the file's text, which a trace does not hold. `poolemu lint` gives them.
ABOUT_THE_TEXT = r"WARNING: the line .* was unused .*\n|\nWarning: Use of multiple queue(?s:.*)"


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as opened:
        yield opened


async def dry_run(name, sandbox):
    case = CASES[name]
    argv = ["condor_submit", "-dry-run", "-", *case["arguments"], "job.sub"]
    given = parse_arguments(argv)
    before = [f"{key} = {value}" for key, value in given.assignments.items()]
    request = SubmitRequest(source=case["submit"], name="job.sub", before=before, append=given.append)
    submission = SubmitDocument(sandbox, Path(), request).read().groups
    files = [FileSpec(f"{HOME}/{path}", size) for path, size in FILES.items()]
    files.append(FileSpec("/bin/sh", int(RECORDED["shell"]["jobs"][0]["ExecutableSize"]) * 1024))
    async with open_shell(small_pool(case["config"], files)) as shell:
        return await shell(shlex.join(argv), submission=submission, environment=ENVIRONMENT)


def comparable(ad):
    """Names ignore case, and the schedd sets Owner."""
    return {
        name.lower(): value.replace(NEWER_DISK_CLAUSE, "(TARGET.Disk >= RequestDisk)")
        for name, value in ad.items()
        if value not in (None, "undefined") and name not in OURS_ONLY + NOT_MODELLED
    }


@pytest.mark.parametrize("name", [name for name in CASES if not RECORDED[name]["exit"]])
async def test_job_ads_and_warnings_are_the_real_ones(name, sandbox):
    result, real = await dry_run(name, sandbox), RECORDED[name]
    bare = RECORDED["bare"]["jobs"][0]
    assert result.exit == 0, result.stderr
    assert list(map(comparable, dry_run_ads(result.stdout))) == [comparable(bare | ad) for ad in real["jobs"]]
    said = re.sub(r".*poolemu does not model.*\n", "", result.stderr)
    assert said.strip() == re.sub(ABOUT_THE_TEXT, "", real["stderr"]).strip()


@pytest.mark.parametrize("name", [name for name in CASES if RECORDED[name]["exit"]])
async def test_what_the_real_tool_refuses_is_refused_in_its_words(name, sandbox):
    result = await dry_run(name, sandbox)
    said = re.sub(r"\(job\.sub:\d+\)\n", "", result.stderr).rstrip()
    assert (result.exit, result.valid) == (1, False)
    assert said and RECORDED[name]["stderr"].startswith(said)


def test_the_recording_covers_every_modelled_command():
    written = {
        jobad.canonical(key)
        for case in CASES.values()
        for key in re.findall(r"^(\w+) =", case["submit"], re.M)
    }
    assert set(jobad.COMMANDS) <= written


@pytest.mark.parametrize(
    "commands",
    [{}, {"arguments": "$(Process)", "output": "out.$(Cluster).$(Process)"}, {"my.Part": "$(Process) * 2"}],
)
def test_like_jobs_cost_one_ad_and_a_small_difference_each(commands, monkeypatch):
    built, real = [], build._build
    monkeypatch.setattr(build, "_build", lambda *arguments: built.append(1) or real(*arguments))
    site = jobad.Site(Config({}, {}, "tool"), "alice", HOME, "example.org")
    _, jobs = jobad.build_group(JobGroup({"executable": "job.sh", **commands}, 5000), site)
    assert (len(built), len(jobs), len(jobs[-1])) == (1, 5000, len(commands))
    assert all("4999" in value for value in jobs[-1].values())


@pytest.mark.parametrize(
    ("key", "value", "feature"),
    [
        ("jar_files", "a.jar", "other universes"),
        ("universe", "local", None),
        ("universe", "Vanilla", None),
        ("mount_under_scratch", "/tmp", "these options of containers"),
        ("my.DeferralTime", "5", "deferred starts"),
        ("MaxTransferInputMB", "5", "these options of file transfer"),
        ("require_fpga", "Speed > 1", "the properties of custom resources"),
        ("request_memory", "max({1, 2})", None),
        ("transfer_input_files", "osdf:///a", "transfers by URL"),
        ("arguments", "$$(Name)", None),
        ("stream_output", "True", "streaming, except of output under `poolemu exec`"),
        ("stream_output", "False", None),
        ("checkpoint_exit_code", "85", None),
        ("WhenToTransferOutput", "ON_SUCCESS", "transfers that depend on the exit code"),
        ("checkpoint_destination", "file:///a", "checkpoints that are kept elsewhere"),
        ("notification", "never", None),
        ("my_own_macro", "1", None),
    ],
)
async def test_a_command_that_is_not_modelled_is_known_and_warned_of(key, value, feature):
    assert jobad.left_out(key, value) == feature
    async with open_shell() as shell:
        result = await shell.submit(options="-dry-run -", **{key.lower(): value})
    assert result.exit == 0
    assert result.stderr.endswith(f"does not model {feature}\n") if feature else not result.stderr
