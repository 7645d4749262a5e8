"""What `run`, `replay` and `why` share: their options, playing a scenario, and printing the result."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs
from cyclopts import Parameter

from .. import reports
from ..emulator.codes import MODEL_VERSION
from ..emulator.errors import BadInput, EmulatorError
from ..properties.figures.rules import parse_rule
from ..properties.figures.table import Figures
from ..properties.running.outcome import Outcome
from ..properties.running.player import play
from ..properties.scenarios.loading import save_trace
from ..properties.scenarios.scenario import Inject, Scenario, Trace
from ..reports import figures
from ..reports.terminal import layout
from .bounds import seconds_in
from .status import BROKEN, HELD
from .terminal import plain

DEFAULT_OUT = Path("poolemu-out")

Quirks = Annotated[
    tuple[str, ...], Parameter(help="Switch on an old behaviour; may be repeated.", show_default=False)
]
NoQuirks = Annotated[bool, Parameter(help="Switch off the old behaviours that the file names.")]
Seed = Annotated[int | None, Parameter(help="Decides ties and random draws, in place of the scenario's.")]
StopAt = Annotated[
    str | None, Parameter(help="Stop after this long, such as 12h, and not when all jobs have ended.")
]
Plugins = Annotated[
    tuple[Path, ...],
    Parameter(help="A Python file of faults and properties; may be repeated.", show_default=False),
]


@Parameter(name="*")
@attrs.frozen(kw_only=True)
class PlayOptions:
    """
    Parameters
    ----------
    transport
        Whether messages cross real loopback sockets. Both give the same run.
    json
        Print one JSON document on standard output, and all else on standard error.
    out
        A folder for the trace, the journal, the logs, the final ads and report.html.
    junit
        A JUnit XML file to write, with one test for each property.
    """

    transport: Literal["loopback", "memory"] = "loopback"
    json: bool = False
    out: Path | None = None
    junit: Path | None = None
    plugin: Plugins = ()

    def say(self, text: str) -> None:
        print(plain(text), file=sys.stderr if self.json else sys.stdout)


def varied(
    scenario: Scenario, no_quirks: bool, quirks: Sequence[str] = (), seed: int | None = None
) -> Scenario:
    kept = () if no_quirks else scenario.quirks
    return attrs.evolve(
        scenario, quirks=tuple(dict.fromkeys((*kept, *quirks))), seed=scenario.seed if seed is None else seed
    )


def stopping_at(scenario: Scenario, time: str | None) -> Scenario:
    return scenario if time is None else attrs.evolve(scenario, until=seconds_in("--stop-at", time))


def played(scenario: Scenario, options: PlayOptions, for_report: bool = True) -> Outcome:
    """Play the scenario. If the emulator itself fails, save a trace that reproduces that."""
    try:
        return play(scenario, options.transport, detailed=for_report and options.out is not None)
    except EmulatorError as error:
        path = save_trace(Trace(scenario, MODEL_VERSION, None), options.out or DEFAULT_OUT, "emulator-fault")
        plugins = [word for file in options.plugin for word in ("--plugin", str(file))]
        replay = shlex.join(["poolemu", "replay", str(path), *plugins])
        raise EmulatorError(f"{error}\nTo reproduce it: {replay}") from error


def _figures_without_faults(outcome: Outcome) -> Figures | None:
    """Play the run again without its faults. Return None if it has none, or a step depends on one.

    A run with faults takes a user without jobs for a row of zeros, so a rule's names are checked here.
    """
    scenario = outcome.scenario
    if not any(isinstance(step, Inject) for step in scenario.steps):
        return None
    steps = tuple(step for step in scenario.steps if not isinstance(step, Inject))
    try:
        calm = play(attrs.evolve(scenario, steps=steps, rules=()), "memory").figures
    except BadInput:
        return None
    for text in () if scenario.generated else scenario.rules:
        parse_rule(text).require_meaning(calm, outcome.figures)
    return calm


def hand_over(
    outcome: Outcome, options: PlayOptions, trace: Path | None = None, about: str = "", **more: Any
) -> int:
    """Write and print what the options ask for, and return the exit status.

    `trace` is a file that already holds this run, and `about` is the property that it was recorded for.
    """
    written, calm = None, _figures_without_faults(outcome)
    if options.out is not None:
        written = trace = reports.save_run(outcome, options.out, about)
    report = reports.Report(outcome, trace, options.plugin, about)
    if options.out is not None:
        report.write(options.out)
    if options.junit is not None:
        first = {violation.promise(): violation for violation in reversed(outcome.violations)}
        failures = [(violation, report.account(violation)) for violation in first.values()]
        reports.write_junit(
            options.junit, reports.checked(report.record), failures, rules=outcome.scenario.rules
        )
    if options.json:
        more |= {"figures_without_faults": calm} if calm else {}
        more |= {"overview": report.lead_json()} | ({"trace": str(written)} if written else {})
        sys.stdout.writelines(outcome.json_pieces(more))
        print(flush=True)
    options.say(report.summary())
    if table := layout(figures.sections(outcome.figures, calm)):
        options.say(table)
    if options.out is not None:
        options.say(f"Report   {options.out / 'report.html'}")
    return BROKEN if outcome.violations else HELD
