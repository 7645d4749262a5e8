"""Bundles about a job's files: those that are renamed or left behind, and those that cannot be moved."""

from ....emulator.spec import Program
from ...scenarios.scenario import Inject, Scenario, Step
from ..drawing import Draw, pick
from ..jobs import INPUT
from .bundle import NODE, ON_NODE, WHOLE_MACHINE, Feature, batch, bundle, submit


@bundle
def chosen_output(draw: Draw, pool: Scenario) -> Feature:
    """Jobs name the files that are to come back and rename them. One names a file that it never makes."""
    made = "kept.$(Cluster).$(Process)"
    choices: tuple[dict[str, str], ...] = (
        {"transfer_output_remaps": f'"{made} = renamed.$(Cluster)"'},
        {"transfer_output_files": made, "transfer_input_files": INPUT},
        {"transfer_output_files": f"{made}, never-made"},
    )
    program = Program(
        seconds=10, stdout="out", creates=("kept.{job}", "other.{job}"), memory=pick(draw, (40, 90))
    )
    return Feature(
        programs={"chosen.sh": program},
        submits={"chosen.sub": tuple(batch("chosen.sh", 1, **commands)[0] for commands in choices)},
        steps=[submit(0, "chosen.sub")],
    )


@bundle
def unusable_files(draw: Draw, pool: Scenario) -> Feature:
    """After its submit, a job can no longer use a file, a folder or an account that it needs."""

    def denied(path: str, host: str = "submit") -> Step:
        return Inject(1, "permission-denied", {"host": host, "path": path}, 80)

    shared = {"should_transfer_files": "NO", "transfer_executable": "false"}
    cases: tuple[tuple[dict[str, str], Step], ...] = (
        ({"transfer_input_files": INPUT}, denied(f"/home/bob/{INPUT}")),
        ({"log": "/tmp/unusable.log"}, denied("/home/bob")),
        ({"log": "unusable.log"}, denied("/home/bob/unusable.log")),
        ({}, Inject(1, "missing-account", {"host": "submit", "user": "bob"}, 80)),
        (shared | {"output": "/tmp/unusable"}, denied("/tmp", NODE)),
        (shared | {"input": INPUT, "output": "/dev/null"}, denied(f"/home/bob/{INPUT}", NODE)),
    )
    commands, trouble = pick(draw, cases)
    domain = pool.hosts[0].settings.get("FILESYSTEM_DOMAIN", "submit.example.org")
    return Feature(
        on_node={"FILESYSTEM_DOMAIN": domain} if "should_transfer_files" in commands else {},
        programs={"unusable.sh": Program(seconds=10, stdout="out")},
        submits={"unusable.sub": batch("unusable.sh", 1, requirements=ON_NODE, **commands)},
        steps=[submit(0, "unusable.sub", "bob"), trouble],
    )


@bundle
def corrupted_output(draw: Draw, pool: Scenario) -> Feature:
    """A job's output is damaged on its way back. The fault needs a transfer, which a short spell may lack."""
    return Feature(
        programs={"damaged.sh": Program(seconds=10, stdout="out")},
        submits={"damaged.sub": batch("damaged.sh", 1, requirements=ON_NODE)},
        steps=[Inject(0, "file-corruption", {"host": NODE}, 120), submit(0, "damaged.sub")],
    )


@bundle
def gpus(draw: Draw, pool: Scenario) -> Feature:
    """Jobs of several sizes take a partitionable slot's GPUs and cores in turn, and reuse each other's
    claims."""
    wants: tuple[dict[str, str], ...] = (
        {"request_gpus": "1", "gpus_minimum_capability": "8"},
        {"request_gpus": "1", "request_memory": "300"},
        {"request_gpus": "2", "request_cpus": "2"},
        {"request_memory": "700"},
        {"requirements": f"{ON_NODE} && TARGET.Memory > 100000"},
    )
    file = tuple(batch("sized.sh", 1, **{"requirements": ON_NODE} | commands)[0] for commands in wants)
    return Feature(
        on_node={"NUM_CPUS": "2", "MEMORY": "2048"} | WHOLE_MACHINE,
        programs={"sized.sh": Program(seconds=pick(draw, (20, 70)))},
        submits={"sized.sub": file},
        steps=[submit(0, "sized.sub")],
    )
