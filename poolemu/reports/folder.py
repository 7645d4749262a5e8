"""The folder that `--out` fills."""

from pathlib import Path

from ..emulator.codes import MODEL_VERSION
from ..properties.loading import save_trace
from ..properties.player import Outcome
from ..properties.scenario import Trace


def write_run(outcome: Outcome, folder: Path) -> Path:
    violation = next(iter(outcome.violations), None)
    trace = Trace(outcome.scenario, MODEL_VERSION, outcome.digest, violation)
    return save_trace(trace, folder, violation.property if violation else "trace")
