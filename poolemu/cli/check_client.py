"""`poolemu check -- COMMAND`: search for faults that the user's own client gets wrong."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import attrs
import cyclopts
from cyclopts import Parameter

from ..clients import telling
from ..clients.search import DEFAULT_WORKERS, Options, Result, search
from ..clients.trials import Client, pool_arguments
from ..emulator.errors import BadInput
from ..emulator.storage.atomic import write_atomically
from ..live.short_faults import parse_fault
from ..properties.plugins import load_plugins
from ..properties.scenarios.scenario import Violation
from ..reports import write_junit
from .bounds import seconds_in
from .execute import check_speed, pool_of
from .outputs import reserve
from .playing import Plugins
from .source import PoolOptions
from .status import BROKEN, HELD
from .terminal import plain

_USAGE = "poolemu check [SCENARIO] [OPTIONS] -- COMMAND..."
_MOST_WORKERS = 1024

Names = Annotated[tuple[str, ...], Parameter(show_default=False)]
app = cyclopts.App(
    name="poolemu check",
    result_action="return_value",
    default_parameter=Parameter(negative=()),
    version_flags=(),
)


@app.default
def command(
    *words: Annotated[str, Parameter(name="[SCENARIO] -- COMMAND")],
    verify: str | None = None,
    fault: Names = (),
    property: Names = (),
    examples: int | None = None,
    duration: Annotated[str | None, Parameter(name="--for")] = None,
    workers: int = DEFAULT_WORKERS,
    speed: float | None = None,
    timeout: str | None = None,
    pool: PoolOptions | None = None,
    plugin: Plugins = (),
    real_tools: bool = False,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    out: Path | None = None,
    junit: Path | None = None,
) -> int:
    """Run a client under each fault that it could meet, each time in a fresh copy of this folder.

    Parameters
    ----------
    words
        A scenario file or an incident, in place of the default pool; then the command and its arguments.
    verify
        A shell command that fails if the results of a run that claims success are wrong.
    fault
        Inject only this kind of fault, or this very fault as `exec` takes it; may be repeated.
    property
        Judge only this property; may be repeated.
    examples
        The most runs with faults. By default 100 with one fault and 20 with two.
    duration
        Start no more runs after this long, such as 90s or 10m.
    workers
        How many runs go on at a time.
    speed
        The pool's seconds for each real second, in every run. By default 10 where that is safe, or else 1.
    timeout
        The real time in which the client must end. By default it follows from the run with no fault.
    real_tools
        Use HTCondor's own condor_submit, condor_q and the like, where they are on PATH.
    as_json
        Print one JSON document on standard output, and all else on standard error.
    out
        A folder for each finding's trace, report and output.
    junit
        A JUnit XML file to write, with one test for each property.
    """
    named, argv = words[: words.index("--")], words[words.index("--") + 1 :]
    if len(named) > 1 or not argv:
        raise BadInput(f"name a command after two dashes: {_USAGE}")
    if examples is not None and examples < 1:
        raise BadInput(f"--examples {examples}: give at least 1")
    if not 1 <= workers <= _MOST_WORKERS:
        raise BadInput(f"--workers {workers}: give from 1 to {_MOST_WORKERS}")
    if speed is not None:
        check_speed(speed)
    options = Options(
        faults=fault, properties=property, examples=examples, workers=workers, speed=speed, out=out,
        timeout_s=None if timeout is None else seconds_in("--timeout", timeout),
    )  # fmt: skip
    if duration is not None:
        options = attrs.evolve(options, seconds=seconds_in("--for", duration))
    scenario, pool = next(iter(named), None), pool or PoolOptions()
    load_plugins(plugin)
    loaded = pool_of(scenario, pool)
    for text in fault:
        if ":" in text:
            parse_fault([text], loaded)
    reserve(out=out, junit=junit)
    given = attrs.asdict(pool, recurse=False) | {"plugin": plugin, "real_tools": real_tools}
    client = Client(argv, verify, *(pool_arguments(scenario, given, absolute) for absolute in (False, True)))

    def say(text: str) -> None:
        print(plain(text), file=sys.stderr if as_json else sys.stdout, flush=True)

    result = search(client, options, say)
    say(f"\n{telling.summary(result)}")
    for line in _write(result, out, junit):
        say(line)
    if as_json:
        print(json.dumps(telling.to_json(result)))
    return BROKEN if result.findings else HELD


def _write(result: Result, out: Path | None, junit: Path | None) -> Iterable[str]:
    """Write the files that the options ask for, and yield a line on each report."""
    accounts = {name: telling.account(result, found) for name, found in result.findings.items()}
    if junit is not None:
        lapses = (found.lapse for found in result.findings.values())
        failures = [(Violation(name, 0, message), accounts[name]) for name, message in lapses]
        write_junit(junit, result.properties, failures)
    if out is not None:
        write_atomically(out / "client.json", json.dumps(telling.to_json(result), indent=1).encode())
        for name, found in result.findings.items():
            text = f"{accounts[name]}\n\nThe client's output:\n{found.trial.output}"
            write_atomically(out / name / "finding.txt", plain(text).encode(errors="replace"))
            yield f"Report   {out / name / 'report.html'}"
