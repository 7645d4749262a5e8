"""`poolemu replay`: play a trace again, and compare the run with the recorded one."""

from pathlib import Path

from ..emulator.codes import MODEL_VERSION
from ..properties.loading import load_trace
from ..properties.plugins import load_plugins
from ..properties.scenario import Scenario, Trace
from .playing import NoQuirks, PlayOptions, hand_over, played, varied
from .status import EMULATOR_FAULT


def command(trace: Path, /, *, no_quirks: NoQuirks = False, options: PlayOptions | None = None) -> int:
    """Play a trace again, explain what broke, and say whether the run is the recorded one.

    Parameters
    ----------
    trace
        A file written by `poolemu check` or by `--out`.
    """
    options = options or PlayOptions()
    load_plugins(options.plugin)
    recorded = load_trace(trace)
    scenario = varied(recorded.scenario, no_quirks) if no_quirks else recorded.scenario
    outcome = played(scenario, options)
    same_file = trace if scenario == recorded.scenario else None
    status = hand_over(outcome, options, same_file, recorded_digest=recorded.digest)
    if recorded.digest is None:
        options.say(f"Digest   {outcome.digest[:12]}; the trace records none to compare it with")
    elif recorded.digest == outcome.digest:
        options.say(f"Digest   {outcome.digest[:12]} is the recorded one")
    else:
        excuses = _excuses(recorded, scenario)
        cause = (
            " and ".join(excuses) or "nothing was changed: this is a fault of the emulator, not of your pool"
        )
        differs = f"{outcome.digest[:12]} differs from the recorded {recorded.digest[:12]}"
        options.say(f"Digest   {differs}, {'because' if excuses else 'though'} {cause}")
        return status if excuses else EMULATOR_FAULT
    return status


def _excuses(recorded: Trace, scenario: Scenario) -> list[str]:
    """Why the run need not be the recorded one."""
    excuses = {
        "the trace was edited": recorded.edited,
        "--no-quirks changes the run": scenario.quirks != recorded.scenario.quirks,
        f"the trace is of model {recorded.model}, not {MODEL_VERSION}": recorded.model != MODEL_VERSION,
    }
    return [excuse for excuse, applies in excuses.items() if applies]
