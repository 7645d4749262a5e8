"""For tests of the live pool, which wait for conditions and never for a fixed time."""

import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil

PATIENCE_S = 120
EXEC = [sys.executable, "-m", "poolemu", "exec"]


def until(condition):
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came about"
        time.sleep(0.1)
    return value


def execute(*arguments, **options):
    return subprocess.run([*EXEC, *arguments], capture_output=True, text=True, timeout=PATIENCE_S, **options)


def script(name, body):
    Path(name).write_text(f"#!/bin/sh\nPATH={os.defpath}\n{body}\n")
    Path(name).chmod(0o755)


def text(path):
    return Path(path).read_text() if Path(path).exists() else ""


def events(log="job.log"):
    """The codes in a user log, less those of sizes and transfers."""
    return [code for code in re.findall(r"^(\d{3}) \(", text(log), re.M) if code not in ("006", "040")]


def submit(pool, body, *lines):
    """Submit a shell script from the current folder, and return the job's id."""
    script("job.sh", body)
    common = ["executable = job.sh", "output = job.out", "error = job.err", "log = job.log"]
    result = pool.run("condor_submit", "-terse", input="\n".join([*common, *lines, "queue\n"]))
    assert result.returncode == 0, result.stderr
    return result.stdout.split()[0]


def ask(pool, job, *attributes):
    return pool.run("condor_q", job, "-af", *attributes).stdout.split()


def process_in(pid_file):
    """The process that wrote its id to the file, once it has."""
    until(lambda: text(pid_file).endswith("\n"))
    return psutil.Process(int(text(pid_file)))


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
