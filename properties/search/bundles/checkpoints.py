"""A bundle in which a job that checkpoints itself is interrupted."""

from ....emulator.spec import Program
from ...scenarios.scenario import Inject, Scenario, Step
from ..drawing import Draw, chance, pick
from .bundle import NODE, ON_NODE, Feature, as_root, batch, bundle, submit


@bundle
def checkpoints(draw: Draw, pool: Scenario) -> Feature:
    """A job takes checkpoints, and is then evicted, loses its starter, or finds its claim closing."""
    files: dict[str, str] = pick(
        draw,
        (
            {"transfer_checkpoint_files": "progress"},
            {},
            {"transfer_checkpoint_files": "progress, never-made"},
            {"transfer_output_files": "progress"},
            {"when_to_transfer_output": "ON_EXIT_OR_EVICT"},
        ),
    )
    at = pick(draw, (70, 45, 110))
    interruptions: tuple[Step, ...] = (
        as_root(at, "condor_vacate"),
        as_root(at, "condor_vacate -fast"),
        Inject(at, "kill-daemon", {"host": NODE, "daemon": "starter"}),
    )
    program = Program(seconds=150, stdout="done", checkpoint_every=25, ignores_sigterm=chance(draw, 30))
    commands = {"checkpoint_exit_code": "85", "should_transfer_files": "YES", "requirements": ON_NODE}
    return Feature(
        on_node={"CLAIM_WORKLIFE": "60"} if chance(draw, 30) else {},
        programs={"checkpoints.sh": program},
        submits={"checkpoints.sub": batch("checkpoints.sh", 2, **commands, **files)},
        steps=(submit(0, "checkpoints.sub"), pick(draw, interruptions)),
    )
