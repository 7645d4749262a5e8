"""`poolemu replay`: play a trace again, and compare the run with the recorded one."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..emulator.codes import MODEL_VERSION
from ..emulator.errors import BadInput
from ..properties.plugins import load_plugins
from ..properties.scenarios.loading import load_trace
from .amending import with_files, with_scenario
from .outputs import reserve
from .playing import NoQuirks, PlayOptions, hand_over, played, varied
from .progress_line import showing_progress
from .refusals import require_jobs, require_policies_parse
from .rules import Rules, with_rules
from .source import SourceOptions, load_source
from .status import EMULATOR_FAULT

Files = Annotated[tuple[Path, ...], Parameter(show_default=False)]


@showing_progress()
def command(
    trace: Path,
    scenario: str | None = None,
    /,
    *,
    config: Files = (),
    submit: Files = (),
    no_quirks: NoQuirks = False,
    rule: Rules = (),
    options: PlayOptions | None = None,
) -> int:
    """Play a trace again, explain what broke, and say whether the run is the recorded one.

    Parameters
    ----------
    trace
        A file written by `poolemu check` or by `--out`.
    scenario
        To try a fix: play the trace's steps on this scenario's hosts and files as they are now.
    config
        To try a fix: a config file or folder that every host reads in place of the recorded; may be repeated.
    submit
        To try a fix: a submit file to use in place of the recorded one of its name; may be repeated.
    """
    options = options or PlayOptions()
    if scenario is not None and (config or submit):
        raise BadInput("give a scenario, or --config and --submit, not both")
    load_plugins(options.plugin)
    recorded = load_trace(trace)
    amended = recorded.scenario
    if recorded.edited:
        load_source(str(trace), SourceOptions())  # for its warnings
    if present := load_source(scenario, SourceOptions()):
        amended = with_scenario(amended, present)
    elif config or submit:
        amended = with_files(amended, config, submit)
    chosen = varied(amended, no_quirks) if no_quirks else amended
    chosen = with_rules(chosen, rule)
    if recorded.edited or amended != recorded.scenario:
        require_policies_parse(amended)
    reserve(out=options.out, junit=options.junit)
    outcome = played(chosen, options)
    if submit:
        require_jobs(outcome, of_every_file=False)
    same_file = trace if chosen == recorded.scenario else None
    about = recorded.violation.promise() if recorded.violation else ""
    status = hand_over(outcome, options, same_file, about, recorded_digest=recorded.digest)

    digest = f"Digest   {outcome.digest[:12]}"
    if recorded.digest is None:
        options.say(f"{digest}; the trace records none to compare it with")
        return status
    if recorded.digest == outcome.digest:
        options.say(f"{digest} is the recorded one")
        return status
    excuses = {
        "the trace was edited": recorded.edited,
        "the files have changed": amended != recorded.scenario,
        "--no-quirks changes the run": chosen.quirks != amended.quirks,
        f"the trace is of model {recorded.model}, not {MODEL_VERSION}": recorded.model != MODEL_VERSION,
    }
    differs = f"{digest} differs from the recorded {recorded.digest[:12]}"
    if because := " and ".join(excuse for excuse, applies in excuses.items() if applies):
        options.say(f"{differs}, because {because}")
        return status
    options.say(f"{differs}, though nothing was changed: this is a fault of the emulator, not of your pool")
    return EMULATOR_FAULT
