"""For tests of what `run`, `replay` and `why` say and write."""

import contextlib
import io
import os
import re
import shutil
from typing import NamedTuple

import pytest

from poolemu.cli import run

SUBMIT = "executable = job.sh\noutput = out.$(Cluster).$(Process)\nlog = job.log\n"
HOLD_AND_RELEASE = """\
SYSTEM_PERIODIC_HOLD = JobStatus == 2 && MemoryUsage > RequestMemory
SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 26
CGROUP_MEMORY_LIMIT_POLICY = none
"""


class Said(NamedTuple):
    status: int
    out: str
    err: str

    def __getitem__(self, label):
        """One section of an account, on one line; nothing if there is none."""
        found = re.search(rf"^{label} .*(\n .*)*", self.out, re.M)
        return " ".join(found[0].split()[1:]) if found else ""


def poolemu(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = run([str(argument) for argument in arguments])
    return Said(status, out.getvalue(), err.getvalue())


def site(folder, config="", submit="", queue=1, program="seconds = 30", steps=(), nodes=1, cpus=1, top=""):
    """A scenario whose first step submits job.sub. `config` begins at line 1, and `submit` at line 4."""
    (folder / "site.conf").write_text(f"{config}\nUID_DOMAIN = example.org\n")
    (folder / "job.sub").write_text(f"{SUBMIT}{submit}\nqueue {queue}\n")
    path = folder / "site.toml"
    path.write_text(f"""
        config = ["site.conf"]
        {top}
        steps = [{{ at = 0, run = "condor_submit job.sub" }}, {", ".join(steps)}]
        [[hosts]]
        name = "submit"
        roles = ["manager", "submit"]
        users = {{ alice = 2001, bob = 2002 }}
        [[hosts]]
        name = "node"
        count = {nodes}
        roles = ["execute"]
        cpus = {cpus}
        memory = 4096
        users = {{ alice = 2001, bob = 2002 }}
        [programs."job.sh"]
        {program}
    """)
    return path


def memory_loop(folder):
    return site(folder, HOLD_AND_RELEASE, "request_memory = 512", program="seconds = 900\nmemory = 700")


def needed(program):
    if (path := shutil.which(program)) is None:
        (pytest.fail if os.environ.get("POOLEMU_REQUIRE_TOOLS") else pytest.skip)(f"{program} is not on PATH")
    return path
