"""Programs and submit files, drawn already resolved, so that a search starts no child process."""

import attrs
from hypothesis import strategies as st

from ...emulator.spec import JobGroup, Program, Submission, Variant
from .drawing import Draw, chance, pick

INPUT = "input.dat"
EXECUTABLES = ("job.sh", "other.sh")
RESULT = "result.{job}"
PLAIN = {
    "executable": EXECUTABLES[0],
    "output": "out.$(Cluster).$(Process)",
    "log": "job.log",
    "should_transfer_files": "YES",
}

_TROUBLES: tuple[dict[str, object], ...] = (
    {"exit_code": 1},
    {"signal": 11},
    {"format": "no-shebang"},
    {"format": "missing-interpreter"},
    {"memory": 1500, "memory_ramp": 30},
    {"cpu": 4},
    {"variants": (Variant(attempt=1, exit_code=1),)},
    {"variants": (Variant(proc=0, seconds=5),)},
)
_OPTIONS: tuple[dict[str, str], ...] = (
    {"error": "err.$(Cluster).$(Process)"},
    {"transfer_input_files": INPUT},
    {"transfer_output_files": "result.$(Cluster).$(Process)"},
    {"output": "/tmp/out.$(Cluster).$(Process)"},
    {"request_cpus": "2"},
    {"request_memory": "900"},
    {"request_memory": "100000"},
    {"request_gpus": "1"},
    {"request_gpus": "1", "gpus_minimum_capability": "8"},
    {"universe": "docker", "docker_image": "debian"},
    {"error": "err.$(Cluster).$(Process).$$(SlotID)", "arguments": "$$(GPUs)"},
    {"priority": "5"},
    {"concurrency_limits": "license"},
    {"max_retries": "2"},
    {"on_exit_hold": "ExitCode =!= 0"},
    {"periodic_release": "NumHolds < 3"},
    {"periodic_remove": "JobStatus == 5"},
    {"periodic_remove": "RemoteUserCpu > 100"},
    {"periodic_hold": "JobStatus == 2 && CurrentTime - EnteredCurrentStatus > 45"},
)


def _program(draw: Draw, trouble_percent: int) -> Program:
    program = Program(seconds=pick(draw, (60, 10, 150, 150, 400)), stdout="UID: {uid}")
    if chance(draw, 30):
        program = attrs.evolve(program, creates=(RESULT,), stderr="done\n")
    if chance(draw, 20):
        program = attrs.evolve(program, ignores_sigterm=True)
    if chance(draw, trouble_percent):
        program = attrs.evolve(program, **pick(draw, _TROUBLES))  # type: ignore[arg-type]
    return program


@st.composite
def programs(draw: Draw) -> dict[str, Program]:
    return {name: _program(draw, percent) for name, percent in zip(EXECUTABLES, (20, 70), strict=True)}


def submission(draw: Draw) -> Submission:
    """Draw a submit file whose executable is one of those that `programs` declares."""
    transfer = pick(draw, ("YES",) * 5 + ("IF_NEEDED",) * 4 + ("NO",))
    commands = {**PLAIN, "executable": EXECUTABLES[chance(draw, 25)], "should_transfer_files": transfer}
    if chance(draw, 70):
        commands["job_lease_duration"] = pick(draw, ("60", "60", "60", "120", "20"))
    if chance(draw, 12):
        commands["hold"] = "true"
    for _ in range(pick(draw, (0, 0, 1, 2))):
        option = pick(draw, _OPTIONS)
        if transfer != "NO" or not any(name.startswith("transfer_") for name in option):
            commands |= option
    return (JobGroup(commands, pick(draw, (1, 2, 2, 3, 4))),)


def first_jobs(whole: Submission, most: int) -> Submission:
    """A submit file cut down to `most` jobs, taken evenly from its queue statements."""
    groups = whole[:most]
    return tuple(attrs.evolve(group, count=min(group.count, most // len(groups))) for group in groups)
