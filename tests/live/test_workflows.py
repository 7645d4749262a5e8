"""Workflow managers, unmodified, and HTCondor's own tools. A test skips if its tool is not on PATH."""

import os
import pty
import shutil
import tempfile
from pathlib import Path

import pycondor
import pytest
from explaining import needed
from live_tools import PATIENCE_S, events, execute, script, text, until

from poolemu import LivePool
from poolemu.emulator.classads.bindings import htcondor2
from poolemu.emulator.config.settings import Config
from poolemu.live.real_tools import why_dagman_fails

SNAKEFILE = """
rule total:
    input: "square"
    output: "total"
    localrule: True
    shell: "echo $(($(cat {input}) + 1)) > {output}"

rule square:
    output: "square"
    shell: "echo $((3 * 3)) > {output}"
"""


@pytest.fixture(autouse=True)
def in_a_folder(monkeypatch):
    """DAGMan refuses to run in /tmp, where pytest makes its folders."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        monkeypatch.chdir(folder)
        yield


def snakemake(*options):
    Path("Snakefile").write_text(SNAKEFILE)
    Path("shared.conf").write_text("SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES = IF_NEEDED\n")
    return execute(
        "--config", "shared.conf", *options, "--", needed("snakemake"), "--executor", "htcondor",
        "--jobs", "1", "--seconds-between-status-checks", "1", "--htcondor-held-timeout", "0",
        "--default-resources", "getenv=True", "htcondor_request_mem_mb=1024",
        env=os.environ | {"HOME": str(Path.cwd()), "XDG_CACHE_HOME": str(Path.cwd())},
    )  # fmt: skip


def test_snakemake_runs_a_workflow():
    result = snakemake()
    assert (result.returncode, text("total")) == (0, "10\n"), result.stderr
    assert events(".snakemake/htcondor/snakemake-rules.log") == ["000", "001", "005"]
    assert "poolemu:" not in result.stderr


def test_snakemake_fails_on_a_held_job_and_leaves_it_in_the_queue():
    result = snakemake("--fault", "force-hold:job=1.0,reason=no luck")
    assert (result.returncode, text("total")) == (1, "")
    assert "is held: no luck" in result.stderr
    assert "the command left 1 job in the queue" in result.stderr


def chain():
    """A DAG of two nodes. Each leaves its name in `runs`, and the first waits for the file `go`."""
    here = Path.cwd()
    script("node.sh", f'echo $1 >> "{here}/runs"; until test -e "{here}/go"; do sleep 0.1; done')
    dag = pycondor.Dagman("chain", submit="submit")
    first, second = (
        pycondor.Job(name, "node.sh", submit="submit", arguments=name, dag=dag)
        for name in ("first", "second")
    )
    first.add_child(second)
    return dag.build(fancyname=False)


def dagman_exit(pool, log):
    assert pool.run("condor_wait", "-wait", str(PATIENCE_S), log).returncode == 0
    return text(log).rpartition("return value ")[2].partition(")")[0]


def test_a_pycondor_dag_runs_in_order():
    needed("condor_dagman")
    Path("go").touch()
    with LivePool() as pool:
        chain().submit_dag()
        assert (dagman_exit(pool, "submit/chain.submit.dagman.log"), text("runs")) == ("0", "first\nsecond\n")


def test_a_pycondor_dag_recovers_when_the_schedd_restarts_and_runs_no_node_twice():
    needed("condor_dagman")
    with LivePool(speed=3) as pool:
        chain().submit_dag()
        until(lambda: "ULOG_EXECUTE" in text("submit/chain.submit.dagman.out"))
        until(lambda: pool.run("condor_q", "-af", "DAG_NodesTotal").stdout.startswith("2"))
        assert pool.run("condor_q").stdout.splitlines()[4].split()[-5:] == ["_", "1", "_", "2", "2.0"]
        pool.fault("kill-daemon", host="submit", daemon="schedd")
        Path("go").touch()
        assert (dagman_exit(pool, "submit/chain.submit.dagman.log"), text("runs")) == ("0", "first\nsecond\n")
    assert "Running in RECOVERY mode" in text("submit/chain.submit.dagman.out")


def test_the_bindings_submit_a_dag():
    needed("condor_dagman")
    Path("one.sub").write_text("executable = /bin/echo\narguments = hello\noutput = out\nqueue\n")
    Path("one.dag").write_text("JOB A one.sub\n")
    bindings = htcondor2()
    with LivePool() as pool:
        bindings.Schedd().submit(bindings.Submit.from_dag("one.dag"))
        assert (dagman_exit(pool, "one.dag.dagman.log"), text("out")) == ("0", "hello\n")


def test_the_user_is_told_which_of_dagmans_own_checks_will_stop_it():
    Path("one.dag").write_text("JOB A one.sub\n  script PRE A /bin/true\n")
    job = {"Cmd": "/bin/condor_dagman", "Iwd": str(Path.cwd()), "Arguments": "-f -Dag one.dag"}
    strict, lenient = (Config(settings, {}, "tool") for settings in ({}, {"DAGMAN_USE_STRICT": "0"}))
    assert ("scripts of one.dag as root" in why_dagman_fails(job, strict)) == (os.getuid() == 0)
    Path("one.dag").write_text("JOB SCRIPT one.sub\n")
    assert why_dagman_fails(job, strict) == ""
    job |= {"Iwd": "/tmp/work", "Arguments": ""}
    assert ("in /tmp" in why_dagman_fails(job, strict), why_dagman_fails(job, lenient)) == (True, "")


def test_without_dagman_the_message_says_where_to_get_it_and_exec_lists_what_was_refused():
    Path("bin").mkdir()
    Path("bin/sh").symlink_to(shutil.which("sh"))
    client = "condor_q -dag; condor_submit_dag one.dag"
    result = execute("--", "sh", "-c", client, env=os.environ | {"PATH": str(Path("bin").absolute())})
    *_, heading, first, second = result.stderr.splitlines()
    assert (result.returncode, heading) == (1, "poolemu: these were refused or had no effect:")
    assert first == "poolemu:   condor_q: poolemu does not have the option -dag"
    assert "not on PATH. Install HTCondor, or conda-forge's htcondor-utils" in second


def test_the_real_tools_take_the_place_of_ours():
    real = Path(needed("condor_dagman")).with_name("condor_version")
    script("job.sh", f'until test -e "{Path.cwd()}/go"; do sleep 0.1; done')
    client = f"""set -e
        until_status() {{ until test "$(condor_q -af JobStatus)" = "$1"; do sleep 0.2; done; }}
        test "$(condor_version)" = "$({real})"
        condor_submit -terse -single-cluster executable=job.sh log=job.log -queue 1 < /dev/null
        until grep -q ^001 job.log; do sleep 0.1; done
        condor_suspend 1.0; until_status 7; condor_continue 1.0; until_status 2; touch go
        condor_watch_q -files job.log -exit all,done,0 > watched
        until_status ""; condor_history -af ExitCode; condor_status -collector -af Machine
    """
    keyboard, terminal = pty.openpty()  # condor_watch_q needs one
    result = execute("--real-tools", "--", "sh", "-c", client, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert result.stdout == "1.0 - 1.0\nJob 1.0 suspended\nJob 1.0 continued\n0\ncm.example.org\n", (
        result.stderr
    )
    assert "1 completed" in text("watched")
