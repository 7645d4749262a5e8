"""The fixtures and the collected traces, as a user's own pytest run has them."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from small_pools import jobs, scenario

import poolemu
from poolemu.emulator.codes import MODEL_VERSION
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import dump_trace, load_trace
from poolemu.properties.scenarios.scenario import Trace

MANUAL = (Path(__file__).parents[1] / "docs/plugins.md").read_text()
BREAKING = """
import pytest

@pytest.mark.trio
async def test_breaks(pool):
    await pool.submit("executable = job.sh\\n+JobStatus = 5\\nqueue")
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """By test's name: why it failed, or None. The project has the manual's examples and settings."""
    folder = tmp_path_factory.mktemp("project")
    for number, code in enumerate([*re.findall(r"```python\n(.*?)```", MANUAL, re.S)[1:], BREAKING]):
        (folder / f"test_{number}.py").write_text(code)
    (folder / "pyproject.toml").write_text(re.search(r"```toml\n(.*?)```", MANUAL, re.S)[1])
    (folder / "traces").mkdir()
    for name, job in {"good": jobs(), "bad": jobs(**{"my.JobStatus": "5"})}.items():
        (folder / f"traces/{name}.toml").write_text(dump_trace(Trace(scenario(job=job), MODEL_VERSION, None)))
    (folder / "traces/cut.toml").write_text((folder / "traces/good.toml").read_text().partition("[end]")[0])
    command = [sys.executable, "-m", "pytest", "--junitxml=results.xml", "--basetemp=temporary"]
    subprocess.run(command, cwd=folder, capture_output=True)
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    return {case.get("name"): next((" ".join(part.text.split()) for part in case), None) for case in cases}


def test_the_manuals_tests_pass(results):
    assert (results["test_a_job_outlives_its_schedd"], results["runTest"]) == (None, None)


def test_a_broken_property_fails_the_test_and_leaves_a_trace_that_replays(results):
    trace = load_trace(re.search(r"poolemu replay (\S+)", results["test_breaks"])[1])
    assert trace.violation.property == "holds-explained"
    assert play(trace.scenario).digest == trace.digest


def test_a_collected_trace_fails_while_a_property_breaks(results):
    assert results["good"] is None
    assert "holds-explained" in results["bad"]
    assert "cut.toml" in results["cut"]
    assert "pyproject" not in results


@pytest.mark.poolemu(config="START = False")
async def test_the_mark_gives_the_pool_its_config(pool):
    assert "submitted to cluster 1" in (await pool.submit("executable = job.sh\nqueue 2")).output
    await pool.wait(3600)
    assert pool.now > 3600
    assert {job: ad["JobStatus"] for job, ad in pool.jobs().items()} == {"1.0": 1, "1.1": 1}


async def test_bad_steps_are_refused_and_change_nothing(pool):
    with pytest.raises(poolemu.BadInput, match="no host 'node9'"):
        await pool.inject("pause", host="node9")
    with pytest.raises(poolemu.BadInput, match="no command 'ls'"):
        await pool.run("ls")
    await pool.finish()
    with pytest.raises(poolemu.BadInput, match="has finished"):
        await pool.wait(1)
