"""`poolemu exec` itself: how it starts and ends, who can reach it, and what it saves."""

import json
import os
import pty
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
from live_tools import (
    EXEC,
    PATIENCE_S,
    ask,
    events,
    execute,
    is_gone,
    process_in,
    script,
    submit,
    text,
    until,
)

from poolemu import LivePool, cli
from poolemu.emulator.errors import BadInput
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading import load_trace

SCENARIO = """
[[hosts]]
name = "submit"
roles = ["manager", "submit"]
users = {{ alice = 2001 }}

[[hosts]]
name = "node1"
roles = ["execute"]
cpus = 2

[programs."declared.sh"]
seconds = 600
stdout = "declared"

[[steps]]
at = 0
run = "condor_submit declared.sub"

[[steps]]
at = 0
run = "touch /tmp/{name}"
user = "root"

[[steps]]
at = 100
fault = "force-hold"
job = "1.0"
code = 26
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The folder in which a pool keeps its files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(folder := tmp_path / ("long " * 30)))
    folder.mkdir()
    return folder


def test_the_command_keeps_its_arguments_streams_and_exit_status():
    body = 'cat; printf "[%s]" "$@"; echo warned >&2; exit 7'
    result = execute("--", "sh", "-c", body, "sh", "--help", "--", "", "--speed", input="typed")
    assert (result.returncode, result.stdout, result.stderr) == (
        7,
        "typed[--help][--][][--speed]",
        "warned\n",
    )


def test_the_manual_s_examples_run():
    manual = (Path(__file__).parents[2] / "docs/exec.md").read_text()
    shell, python = (manual.split(f"```{language}\n")[1].split("```")[0] for language in ("sh", "python"))
    Path("test_example.py").write_text(python)
    line = f'poolemu() {{ "$0" -m poolemu "$@"; }}\n{shell}\n"$0" -m pytest -q test_example.py'
    result = subprocess.run(["sh", "-c", line, EXEC[0]], capture_output=True, text=True, timeout=PATIENCE_S)
    assert "All jobs done.\nhello\n" in result.stdout
    assert "Failed to commit job submission" in result.stderr
    assert "1 passed" in result.stdout


def test_a_signal_that_poolemu_was_told_to_ignore_is_ignored_by_the_command_and_not_by_jobs():
    script("job.sh", "kill -HUP $$")
    line = "kill -HUP $$ $PPID; echo queue | condor_submit executable=job.sh log=job.log; condor_wait job.log"
    nohup = ["nohup", *EXEC, "--speed", "5", "--", "sh", "-c", line]
    assert subprocess.run(nohup, capture_output=True, timeout=PATIENCE_S).returncode == 0
    assert "Abnormal termination (signal 1)" in text("job.log")


def test_a_fault_of_the_emulator_is_exit_3_with_a_trace_and_leaves_nothing(temporary):
    Path("broken.py").write_text(
        """import poolemu

class Broken(poolemu.Fault, name="broken"):
    "Breaks the schedd's own code."

    def inject(self, pool):
        pool.host("submit").find("schedd")[0].post(divmod, 1, 0)
"""
    )
    line = "echo $$ > pid; poolemu-fault broken; exec sleep 1000"
    result = execute("--plugin", "broken.py", "--out", "out", "--", "sh", "-c", line)
    assert (result.returncode, list(temporary.iterdir())) == (3, [])
    assert "ZeroDivisionError" in result.stderr
    assert not psutil.pid_exists(int(text("pid")))
    assert 'fault = "broken"' in text("out/emulator-fault.toml")


def test_a_command_that_cannot_be_found_is_127_as_in_a_shell(temporary):
    result = execute("--", "no-such-command")
    assert (result.returncode, list(temporary.iterdir())) == (127, [])
    assert result.stderr == "poolemu: cannot run no-such-command: No such file or directory\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("touch ran", "after two dashes"),
        ("--", "after two dashes"),
        ("absent.toml -- touch ran", "absent.toml"),
        ("--speed 0 -- touch ran", "--speed"),
        ("--speed nan -- touch ran", "--speed"),
        ("--nodes many -- touch ran", "--nodes"),
        ("--fault node-crash -- touch ran", "host"),
        ("--fault node-crash:node1 -- touch ran", "has no value"),
        ("--fault node-crash:host=node1,at=-1 -- touch ran", "`at`"),
        ("--fault node-crash:hots=node1 -- touch ran", "did you mean host"),
        ("--out /dev/null/out -- touch ran", "cannot be written"),
    ],
)
def test_bad_input_is_exit_2_before_the_command_runs(arguments, cause, capsys):
    assert cli.run(["exec", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("ran").exists()


def test_a_pool_that_cannot_start_raises_with_the_cause():
    with pytest.raises(BadInput, match="no host 'node7'"), LivePool(faults=["pause:host=node7"]):
        pass


def write_untidy_client(last_line):
    """It and its job each leave a daemon, and the job ignores signals and locks its own folder."""
    daemon = """(setsid sh -c 'echo $$ > "$0"; exec sleep 1000' "{}" &)""".format
    script(
        "job.sh",
        f"""trap '' TERM INT HUP; mkdir locked; touch locked/file; chmod 0 locked
        {daemon(Path.cwd() / "job-daemon")}; echo $$ > "{Path.cwd()}/job"; exec sleep 1000""",
    )
    Path("client.sh").write_text(
        f"""trap 'echo cleaning; condor_q -af JobStatus; exit 9' INT TERM HUP
        condor_submit -terse executable=job.sh -queue 1 < /dev/null > /dev/null
        {daemon("client-daemon")}; echo $$ > client; {last_line}"""
    )
    return ["--", "sh", "client.sh"]


def everything_below(pool):
    named = [process_in(name) for name in ("job", "job-daemon", "client", "client-daemon")]
    return named + psutil.Process(pool.pid).children(recursive=True)


WAIT = "until test -e go; do sleep 0.1; done"
LEFT = "poolemu: the command left 1 job in the queue:\npoolemu:   1.0 job.sh: running\n"


@pytest.mark.parametrize(
    ("ending", "last_line", "status", "said"),
    [
        ("exit", WAIT, 0, ""),
        ("exit", f"{WAIT}; kill -KILL $$", 137, ""),
        ("SIGTERM", WAIT, 9, "cleaning\n2\n"),
        ("SIGTERM", f"trap '' TERM; touch deaf; {WAIT}", 143, ""),
    ],
)
def test_nothing_is_left_running_or_lying_about(temporary, ending, last_line, status, said):
    arguments = write_untidy_client(last_line)
    with subprocess.Popen(
        [*EXEC, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as pool:
        processes = everything_below(pool)
        until(lambda: "deaf" not in last_line or Path("deaf").exists())
        if ending == "exit":
            Path("go").touch()
        else:
            pool.send_signal(signal.Signals[ending])
        assert (pool.communicate(timeout=PATIENCE_S)[0], pool.returncode) == (said + LEFT, status)
    assert [process for process in processes if not is_gone(process)] == []
    assert list(temporary.iterdir()) == []


def test_nothing_is_left_even_if_poolemu_and_its_process_group_are_killed_outright(temporary):
    with subprocess.Popen([*EXEC, *write_untidy_client(WAIT)], start_new_session=True) as pool:
        processes = everything_below(pool)
        os.killpg(pool.pid, signal.SIGKILL)
    until(lambda: all(map(is_gone, processes)))
    assert list(temporary.iterdir()) == []


def test_ctrl_c_reaches_the_command_once_which_can_still_use_the_pool_and_nothing_is_left(temporary):
    arguments = write_untidy_client(WAIT)
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", "env", "--default-signal=INT", *EXEC, *arguments],
        stdin=terminal,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as pool:
        processes = everything_below(pool)
        os.write(keyboard, b"\x03")
        assert (pool.communicate(timeout=PATIENCE_S)[0], pool.returncode) == ("cleaning\n2\n" + LEFT, 9)
    os.close(keyboard)
    os.close(terminal)
    assert [process for process in processes if not is_gone(process)] == []
    assert list(temporary.iterdir()) == []


def test_the_fixture_restores_the_environment_and_leaves_nothing(temporary):
    before = dict(os.environ)
    with LivePool() as pool:
        submit(pool, f'echo $$ > "{Path.cwd()}/pid"; exec sleep 1000')
        job = process_in("pid")
    assert (is_gone(job), list(temporary.iterdir()), dict(os.environ)) == (True, [], before)


def test_only_the_user_who_started_the_pool_can_reach_it(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as public:
        Path(public).chmod(0o777)
        monkeypatch.setenv("TMPDIR", public)
        umask = os.umask(0)
        try:
            with LivePool() as pool:
                [socket] = Path(public).glob("*/socket")
                assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
                [server] = [p for p in psutil.Process().children() if "exec" in p.cmdline()]
                [(address, _)] = {found.laddr for found in server.net_connections("inet")}
                assert address == "127.0.0.1"
                if os.getuid() == 0:
                    # Only root can act as another account.
                    assert connects_as(0, socket)
                    assert not connects_as(65534, socket)
                assert pool.run("condor_q").returncode == 0
        finally:
            os.umask(umask)


def connects_as(uid, socket):
    code = """if True:
        import os, socket, sys
        os.setgroups([]), os.setgid(int(sys.argv[1])), os.setuid(int(sys.argv[1]))
        print(socket.socket(socket.AF_UNIX).connect_ex(sys.argv[2]) == 0)
    """
    return subprocess.check_output([EXEC[0], "-c", code, str(uid), socket]) == b"True\n"


def test_a_scenario_gives_hosts_and_steps_and_its_own_jobs_touch_no_real_file(tmp_path):
    name = f"poolemu-never-{os.getpid()}"
    Path("declared.sub").write_text(f"executable = declared.sh\noutput = /tmp/{name}.out\nqueue\n")
    Path("scenario.toml").write_text(SCENARIO.format(name=name))
    with LivePool("scenario.toml", speed=500) as pool:
        until(lambda: ask(pool, "1.0", "Owner", "HoldReasonCode") == ["alice", "26"])
        submit(pool, "echo real")
        until(lambda: "005" in events())
        assert text("job.out") == "real\n"
    assert list(Path("/tmp").glob(f"{name}*")) == []


def test_a_site_s_policy_suspends_the_real_program():
    Path("site.conf").write_text("WANT_SUSPEND = True\nSUSPEND = TARGET.MemoryUsage > 0\nCONTINUE = False\n")
    with LivePool(config=["site.conf"], speed=5) as pool:
        submit(pool, "exec sleep 1000")
        [job] = until(lambda: [p for p in psutil.Process().children(True) if p.status() == "stopped"][:1])
    assert is_gone(job)


def test_a_crashed_node_s_job_dies_and_runs_again_elsewhere():
    with LivePool(nodes="2x1", speed=30) as pool:
        job = submit(pool, f'cd "{Path.cwd()}"; test -e pid && exit; echo $$ > pid; exec sleep 1000')
        first = process_in("pid")
        until(lambda: ask(pool, job, "JobStatus") == ["2"])
        pool.fault("node-crash", host=ask(pool, job, "RemoteHost")[0].partition("@")[2].partition(".")[0])
        until(lambda: is_gone(first) and "005" in events())
    assert events().count("001") == 2


def test_a_saved_run_replays_with_measured_programs_and_without_the_real_files(monkeypatch, capsys):
    monkeypatch.setenv("SECRET", "not-for-the-trace")
    Path("work").mkdir()
    monkeypatch.chdir("work")
    with LivePool(out="../out", speed=5, faults=["force-hold:job=3,code=34,running=true"]) as pool:

        def after(log, event, body, *lines):
            job = submit(pool, body, f"log = {log}", *lines)
            until(lambda: event in events(log))
            return job

        after(
            "1",
            "005",
            "sleep 1; mkdir d; touch d/made; exit 3",
            "transfer_output_files = d/made",
            "getenv = true",
        )
        after("2", "005", "echo here; kill -USR1 $$", "should_transfer_files = NO")
        after("3", "012", "exec sleep 1000")
        job = after("4", "012", "true", "transfer_input_files = late")
        # A replay may be a moment ahead or behind.
        until(lambda: ask(pool, job, "CurrentTime - EnteredCurrentStatus > 4") == ["true"])
        Path("late").touch()
        pool.run("condor_release", job)
        until(lambda: "005" in events("4"))
        pool.fault("exec-failure", host="node1")
        pool.heal()
        after("5", "001", "exec sleep 1000")
        until(lambda: ask(pool, "5.0", "CurrentTime - JobCurrentStartDate > 5") == ["true"])
    live = {f"{number}.0": events(str(number)) for number in range(1, 6)}
    monkeypatch.chdir("..")
    Path("work").rename("gone")
    trace = load_trace("out/trace.toml")
    replayed = play(trace.scenario, "memory").to_json()
    jobs = {job["id"]: job for job in replayed["jobs"]}
    assert (trace.digest, replayed["violations"]) == (None, [])
    assert {name: job["events"] for name, job in jobs.items()} == live
    assert (jobs["1.0"]["ad"]["ExitCode"], jobs["2.0"]["ad"]["ExitSignal"]) == (3, signal.SIGUSR1)
    assert jobs["1.0"]["times"][2] - jobs["1.0"]["times"][1] > 1
    assert not Path("work").exists()
    assert Path("out/report.html").exists()
    assert not any(
        b"not-for-the-trace" in file.read_bytes() for file in Path("out").rglob("*.*") if file.is_file()
    )
    assert cli.run(["replay", "out/trace.toml", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["jobs"]) == 5
    assert cli.run(["why", "out/trace.toml", "3.0"]) == 0
    assert "force-hold" in capsys.readouterr().out
