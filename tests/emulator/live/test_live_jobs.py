"""Real programs as jobs, and the commands that clients run."""

import os
import pwd
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from live_tools import PATIENCE_S, ask, events, is_gone, process_in, script, submit, text, until

from poolemu import LivePool
from poolemu.emulator.errors import BadInput


@pytest.fixture(scope="module")
def shared():
    with LivePool(speed=5) as pool:
        yield pool


@pytest.fixture
def pool(shared, tmp_path, monkeypatch):
    folder = tmp_path / "a folder's näme"
    folder.mkdir()
    monkeypatch.chdir(folder)
    yield shared
    shared.heal()
    shared.run("condor_rm", "-all")
    until(lambda: not shared.run("condor_q", "-af", "ClusterId").stdout)


def ends(pool):
    assert pool.run("condor_wait", "-wait", str(PATIENCE_S), "job.log").stdout == "All jobs done.\n"


def test_a_job_runs_in_a_scratch_folder_with_its_arguments_environment_and_files(pool, monkeypatch):
    monkeypatch.setenv("ASKED_FOR", "yes")
    monkeypatch.setenv("PRIVATE", "no")
    Path("inputs").mkdir()
    Path("inputs/deep").write_bytes(bytes(range(256)))
    Path("stdin").write_text("typed\n")
    Path("not-transferred").touch()
    job = submit(
        pool,
        """printf '[%s]' "$@" "$GIVEN" "$ASKED_FOR" "$PRIVATE"; cat; echo oops >&2; pwd > where
        test -e not-transferred || cp inputs/deep copy; exit 3""",
        '''arguments = "one 'two words' 'it''s' ""quoted"" $HOME;x"''',
        '''environment = "GIVEN='a b'"''',
        "getenv = ASKED_FOR",
        "input = stdin",
        "transfer_input_files = inputs",
    )
    ends(pool)
    assert text("job.out") == """[one][two words][it's]["quoted"][$HOME;x][a b][yes][]typed\n"""
    assert text("job.err") == "oops\n"
    assert Path("copy").read_bytes() == bytes(range(256))
    assert events() == ["000", "001", "005"]
    ended = until(lambda: pool.run("condor_history", job, "-af", "ExitCode", "Owner").stdout)
    assert ended.split() == ["3", pwd.getpwuid(os.getuid()).pw_name]
    until(lambda: not Path(text("where").strip()).exists())


def test_named_output_comes_back_where_it_is_remapped(pool):
    Path("results").mkdir()
    body = "mkdir made; echo a > made/a; echo b > b; echo c > c"
    submit(pool, body, "transfer_output_files = made, b", 'transfer_output_remaps = "b = results/b.txt"')
    ends(pool)
    assert (text("made/a"), text("results/b.txt"), Path("c").exists()) == ("a\n", "b\n", False)


def test_without_file_transfer_a_job_runs_where_it_was_submitted(pool):
    submit(pool, "pwd", "should_transfer_files = NO")
    ends(pool)
    assert text("job.out") == f"{Path.cwd()}\n"


def test_streamed_output_appears_while_the_job_runs_and_stays(pool):
    body = f'echo early; until test -e "{Path.cwd()}/go"; do sleep 0.1; done; echo late'
    submit(pool, body, "stream_output = true")
    until(lambda: text("job.out") == "early\n")
    Path("go").touch()
    ends(pool)
    assert text("job.out") == "early\nlate\n"


def trapping(pool, action, *lines):
    """A running job that notes each signal, and a child of it that has left its session."""
    job = submit(
        pool,
        f"""cd "{Path.cwd()}"
        for name in TERM USR1; do trap "echo $name >> signals; {action}" $name; done
        (setsid sh -c 'echo $$ > child; exec sleep 1000' &)
        echo $$ > pid; while :; do sleep 0.1; done""",
        *lines,
    )
    until(lambda: "001" in events())
    return job, [process_in("pid"), process_in("child")]


@pytest.mark.parametrize(
    ("command", "line", "signal", "event"),
    [
        ("condor_rm", "", "TERM", "009"),
        ("condor_hold", "", "TERM", "012"),
        ("condor_hold", "kill_sig = SIGUSR1", "USR1", "012"),
        ("condor_vacate_job", "requirements = NumJobStarts == 0", "TERM", "004"),
    ],
)
def test_a_job_that_must_stop_gets_its_soft_signal_and_leaves_no_child(pool, command, line, signal, event):
    job, family = trapping(pool, "exit", line)
    assert pool.run(command, job).returncode == 0
    until(lambda: event in events() and all(map(is_gone, family)))
    assert text("signals") == f"{signal}\n"


def test_a_job_that_ignores_its_signal_is_killed_after_the_vacate_time(pool):
    job, family = trapping(pool, ":", "job_max_vacate_time = 2")
    pool.run("condor_rm", job)
    until(lambda: all(map(is_gone, family)))
    assert text("signals").startswith("TERM\n")


def test_a_policy_sees_the_memory_that_the_program_really_uses(pool):
    body = "held=$(head -c 40000000 /dev/zero | tr '\\0' x); sleep 1000; echo"
    job = submit(pool, body, "periodic_hold = MemoryUsage > 35", "request_memory = 1024")
    until(lambda: ask(pool, job, "HoldReasonCode") == ["3"])


def test_the_cpu_that_a_program_really_uses_is_recorded(pool):
    spin = "import time\nwhile time.process_time() < 0.3: pass"
    body = f"""if [ $1 = busy ]; then {sys.executable} -c '{spin}'; else sleep 0.5; fi"""
    busy, idle = (submit(pool, body, f"arguments = {how}") for how in ("busy", "idle"))
    ends(pool)
    used = [float(pool.run("condor_history", job, "-af", "RemoteUserCpu").stdout) for job in (busy, idle)]
    assert used[0] >= 1 > used[1]


@pytest.mark.parametrize(
    ("first_line", "line", "hold"),
    [
        ("echo no shebang", "", ["6", "8"]),
        ("#!/no/such/shell", "", ["6", "2"]),
        ("#!/bin/sh", "transfer_input_files = absent", ["13", "2"]),
        ("#!/bin/sh", "transfer_output_files = absent", ["12", "2"]),
    ],
)
def test_real_trouble_holds_the_job_with_its_code_and_errno(pool, first_line, line, hold):
    script("job.sh", "")
    Path("job.sh").write_text(first_line + "\n")
    job = pool.run("condor_submit", "-terse", input=f"executable = job.sh\n{line}\nqueue\n").stdout.split()[0]
    until(lambda: ask(pool, job, "JobStatus") == ["5"])
    assert ask(pool, job, "HoldReasonCode", "HoldReasonSubCode") == hold


def test_bytes_that_are_not_utf8_are_reported_and_do_not_stop_the_pool(pool, monkeypatch):
    monkeypatch.setenv("LATIN", "caf\udce9")
    script("job.sh", r"touch $(printf 'caf\351')")
    result = pool.run("condor_submit", "-terse", input="executable = job.sh\ngetenv = true\nqueue\n")
    assert "leaves out what is not UTF-8: LATIN" in result.stderr
    until(lambda: "UTF-8" in ask(pool, result.stdout.split()[0], "HoldReason"))


def test_a_program_that_outgrows_its_slot_is_killed_and_held(pool):
    body = "held=$(head -c 150000000 /dev/zero | tr '\\0' x); sleep 1000; echo"
    job = submit(pool, body, "request_memory = 128")
    until(lambda: ask(pool, job, "HoldReasonCode") == ["34"])


def test_force_hold_holds_a_running_job_once_with_the_chosen_code(pool):
    job, family = trapping(pool, "exit")
    pool.fault("force-hold", job=job, code=34, subcode=7, reason="Over memory, by a=b")
    until(lambda: "012" in events() and all(map(is_gone, family)))
    assert " ".join(ask(pool, job, "HoldReasonCode", "HoldReasonSubCode", "HoldReason")) == (
        "34 7 Over memory, by a=b"
    )
    pool.run("condor_release", job)
    until(lambda: events().count("001") == 2)
    assert ask(pool, job, "JobStatus") == ["2"]


def test_a_full_disk_reaches_the_real_scratch_folder(pool):
    for host in "node1", "node2":
        pool.fault("disk-full", host=host, path="/var/lib/condor/execute")
    submit(pool, "echo ran")
    until(lambda: len(events()) > 1)
    assert "001" not in events()


def test_a_failed_condor_q_is_never_an_empty_success(pool):
    pool.fault("permission-denied", host="submit", command="QUERY_JOB_ADS")
    result = pool.run("condor_q", "-af", "ClusterId")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Failed to fetch ads" in result.stderr
    pool.heal()
    assert pool.run("condor_q").returncode == 0


def test_a_submit_that_is_killed_before_its_commit_queues_nothing(pool):
    script("job.sh", "")
    Path("job.sub").write_text("executable = job.sh\nhold = true\nqueue\n")
    pool.fault("pause", host="submit")
    with subprocess.Popen(["condor_submit", "job.sub", "-batch-name", "killed"]) as first:
        until(lambda: first.poll() is not None or psutil.Process(first.pid).net_connections("unix"))
        pool.run("condor_version")
        first.kill()
    pool.heal()
    assert pool.run("condor_submit", "job.sub", "-batch-name", "retried").returncode == 0
    assert pool.run("condor_q", "-af", "JobBatchName").stdout == "retried\n"


@pytest.mark.parametrize(
    "line",
    [
        "condor_submit job.sub",
        "condor_submit < job.sub",
        "cat job.sub | condor_submit /dev/stdin",
        "condor_submit /dev/fd/3 3< job.sub",
    ],
)
def test_a_submit_file_as_windows_saves_it_can_come_by_name_or_by_pipe(pool, line):
    script("job.sh", "")
    Path("job.sub").write_bytes(b"\xef\xbb\xbfExecutable=job.sh\r\nhold = $(on)\r\nqueue 2\r\n")
    result = subprocess.run(f"{line} on=true", shell=True, capture_output=True, text=True)
    assert "2 job(s) submitted to cluster" in result.stdout, result.stderr
    assert pool.run("condor_q", "-af", "JobStatus").stdout == "5\n5\n"


@pytest.mark.parametrize(
    ("argv", "given", "cause"),
    [
        (["condor_q", "-no-such-option"], "", "does not have the option -no-such-option"),
        (["condor_wait", "-debug", "job.log"], "", "does not have the option -debug"),
        (["condor_wait", "absent.log"], "", "Couldn't open absent.log"),
        (["condor_submit", "absent.sub"], "", "absent.sub"),
        (["condor_submit"], "executable = x\nwhat is this\nqueue\n", ":2:"),
        (["condor_submit"], "executable = absent\nqueue\n", "absent"),
        (["condor_rm", "caf\udce9"], "", "UTF-8"),
        (["condor_tail", "1.0"], "", "poolemu does not have this command"),
        (["poolemu-fault"], "", "name a fault"),
        (["poolemu-fault", "node-crash", "host=node9"], "", "no host 'node9'"),
        (["poolemu-fault", "force-hold:job=1.0,code=0"], "", "code"),
        (["poolemu-fault", "pause:host=node1,lasts=soon"], "", "`lasts` is a number"),
    ],
)
def test_a_mistake_is_a_clear_error_and_the_pool_goes_on(pool, argv, given, cause):
    result = pool.run(*argv, input=given)
    assert result.returncode == 1
    assert cause in result.stderr
    assert result.stderr.count(f"{argv[0]}: ") <= 1
    assert pool.run("condor_version").stdout.startswith("$CondorVersion: 25.14")


def test_a_bad_fault_raises(pool):
    with pytest.raises(BadInput, match="did you mean node-crash"):
        pool.fault("node-crush", host="node1")


def test_condor_wait_gives_up_while_a_job_is_held(pool):
    job = submit(pool, "", "hold = true")
    result = pool.run("condor_wait", "-status", "-wait", "1", "job.log", job)
    assert (result.returncode, result.stdout) == (1, f"{job}.0 submitted\nTime expired.\n")


def test_the_user_may_administer_the_default_pool(pool):
    assert pool.run("condor_off", "-startd", "-name", "node2").returncode == 0
    until(lambda: "node2" not in pool.run("condor_status", "-af", "Machine").stdout)
    assert pool.run("condor_on", "-name", "node2").returncode == 0
    until(lambda: "node2" in pool.run("condor_status", "-af", "Machine").stdout)
