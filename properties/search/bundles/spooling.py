"""Jobs whose files pass through the schedd's spool."""

from ....emulator.spec import Program
from ...scenarios.scenario import Run, Scenario
from ..drawing import Draw, pick
from ..jobs import INPUT
from .bundle import Feature, batch, bundle, submit


@bundle
def spooled(draw: Draw, pool: Scenario) -> Feature:
    """Jobs that are submitted with -spool, and whose output is fetched while they run or after."""
    file = "-spool spooled.sub"
    jobs = batch(
        "spooled.sh", pick(draw, (1, 2)), transfer_input_files=INPUT, output="/tmp/spooled.$(Process)"
    )
    return Feature(
        programs={"spooled.sh": Program(seconds=30, stdout="done", creates=("spooled.{job}",))},
        submits={file: jobs},
        steps=[submit(0, file), Run(pick(draw, (120, 30)), "condor_transfer_data -all", "submit", "alice")],
    )
