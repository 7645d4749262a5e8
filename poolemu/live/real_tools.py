"""Which commands on a live pool's PATH are HTCondor's own programs, and which are the pool's."""

import contextlib
import itertools
import os
import re
import shutil
import sys
from pathlib import Path

from ..emulator.classads.ads import Ad
from ..emulator.config.settings import Config
from ..emulator.live.programs import arguments
from .handle import FAULT_COMMAND

# poolemu has no version of these, so the real ones are used whenever they are on PATH.
ONLY_REAL = ("condor_submit_dag", "condor_watch_q")
# The gateway answers these, so --real-tools can use them in place of the pool's. The real condor_history
# is not among them, because it reads the schedd's file, which is not on the real disk.
_EITHER = """
    condor_submit condor_q condor_status condor_hold condor_release condor_rm condor_vacate_job
    condor_suspend condor_continue condor_qedit condor_transfer_data condor_wait condor_version
"""
_SCRIPT = re.compile(rb"^[ \t]*SCRIPT\s", re.I | re.M)


def find_real_tools(all_: bool) -> dict[str, list[str]]:
    """Return the command line of each real tool to use. With `all_`, that is any that the gateway answers."""
    # The folder of an enclosing live pool holds no real tool.
    folders = [folder for folder in os.get_exec_path() if not shutil.which(FAULT_COMMAND, path=folder)]
    found = {}
    for name in *ONLY_REAL, *(_EITHER.split() if all_ else ()):
        if path := shutil.which(name, path=os.pathsep.join(folders)):
            found[name] = [*_interpreter(name), os.path.abspath(path)]  # noqa: PTH100
    return found


def _interpreter(name: str) -> list[str]:
    """condor_watch_q is a Python script that needs the bindings, and htcondor-utils brings neither."""
    return [sys.executable] if name == "condor_watch_q" else []


def why_dagman_fails(job: Ad, config: Config) -> str:
    """Return a warning if the job is DAGMan, and one of its own checks will stop it, or else ""."""
    if Path(job["Cmd"]).name != "condor_dagman":
        return ""
    if job["Iwd"].startswith("/tmp") and config.raw("DAGMAN_USE_STRICT") != "0":
        return "DAGMan refuses to run in /tmp, unless its config has DAGMAN_USE_STRICT = 0"
    for option, name in itertools.pairwise(arguments(job) if os.getuid() == 0 else ()):
        with contextlib.suppress(OSError):
            if option == "-Dag" and _SCRIPT.search(Path(job["Iwd"], name).read_bytes()):
                return f"DAGMan will not run the scripts of {name} as root; run poolemu as another user"
    return ""


def why_missing(name: str) -> str:
    return (
        f"poolemu runs HTCondor's own {name}, which is not on PATH. Install HTCondor, or conda-forge's "
        "htcondor-utils, and put its bin folder on PATH before the pool starts"
    )
