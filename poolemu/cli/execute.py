"""`poolemu exec`: run a command against a live pool."""

import contextlib
import ctypes
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import attrs
import msgspec
import trio
from cyclopts import Parameter

from ..clients.facts import Witness
from ..emulator.codes import MODEL_VERSION
from ..emulator.errors import BadInput, EmulatorError
from ..emulator.storage.atomic import write_atomically
from ..live.closing import closing_lines
from ..live.pools import DEFAULT_NODES, default_pool
from ..live.session import STOP_SIGNALS, CannotRun, Session
from ..live.short_faults import parse_fault
from ..properties.plugins import load_plugins
from ..properties.running.player import play
from ..properties.scenarios.loading import save_trace
from ..properties.scenarios.scenario import Scenario, Trace
from .outputs import reserve
from .source import PoolOptions, SourceOptions, load_source
from .terminal import plain

_USAGE = "poolemu exec [SCENARIO] [OPTIONS] -- COMMAND..."
_MAX_SPEED = 10_000
_PR_SET_PDEATHSIG = 1


def command(
    *words: Annotated[str, Parameter(name="[SCENARIO] -- COMMAND")],
    fault: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    speed: float = 1,
    pool: PoolOptions | None = None,
    plugin: Annotated[tuple[Path, ...], Parameter(show_default=False)] = (),
    out: Path | None = None,
    real_tools: Annotated[bool, Parameter(negative="")] = False,
    list_jobs: bool = False,
    facts: Annotated[Path | None, Parameter(show=False)] = None,  # how `check` learns what a run did
) -> int:
    """Run a command with the condor_* commands of a live pool first on its PATH, and exit as it does.

    Parameters
    ----------
    words
        A scenario file or an incident, in place of the default pool; then the command and its arguments.
    fault
        A fault, as in node-crash:host=node1,at=5,lasts=60; may be repeated.
    speed
        The pool's seconds for each real second.
    plugin
        A Python file of faults and properties; may be repeated.
    out
        A folder for the run as a trace, with its logs and report.html.
    real_tools
        Use HTCondor's own condor_submit, condor_q and the like, where they are on PATH.
    list_jobs
        At the end, list each job that the command queued, and what became of it.
    """
    split = words.index("--") if "--" in words else len(words)
    named, argv = words[:split], words[split + 1 :]
    if len(named) > 1 or not argv:
        raise BadInput(f"name a command after two dashes: {_USAGE}")
    check_speed(speed)
    if facts is not None:  # stop if the search is killed, even while the client hangs
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, *map(ctypes.c_ulong, (signal.SIGTERM, 0, 0, 0)))
    with _unwinding_on_signals():
        load_plugins(plugin)
        scenario = pool_of(named[0] if named else None, pool or PoolOptions())
        steps = [*scenario.steps, *(parse_fault([text], scenario) for text in fault)]
        scenario = attrs.evolve(scenario, steps=tuple(sorted(steps, key=lambda step: step.at)))
        witness = Witness()
        session = Session(scenario, speed, real_tools, witness.watch if list_jobs or facts else None)

        def tell() -> None:
            for line in witness.job_lines() if list_jobs else ():
                _say(line)
            if facts is not None:
                write_atomically(facts, msgspec.json.encode(witness.facts))

        return _run(session, argv, out, plugin, tell)


def check_speed(speed: float) -> None:
    if not 0 < speed <= _MAX_SPEED:
        raise BadInput(f"--speed is a number above 0 and at most {_MAX_SPEED:,}, not {speed:g}")


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Turn signals into SystemExit, so that temporary files are removed before and after the pool runs
    too."""
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, handler in handlers.items():
        if handler == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _run(
    session: Session,
    argv: tuple[str, ...],
    out: Path | None,
    plugins: tuple[Path, ...],
    on_end: Callable[[], None],
) -> int:
    reserve(out=out)
    try:
        status = trio.run(session.run, argv)
    except CannotRun as error:
        _say(str(error))
        return error.status
    except EmulatorError as error:
        trace = Trace(session.recorded(), MODEL_VERSION, None)
        path = save_trace(trace, out or Path("poolemu-out"), "emulator-fault")
        raise EmulatorError(f"{error}\nThe run so far is saved as {path}") from error
    on_end()
    for line in closing_lines(session.jobs_left, session.refusals):
        _say(line)
    if out is not None:
        _save(session.recorded(), out, plugins)
    return status


def pool_of(name: str | None, pool: PoolOptions) -> Scenario:
    if not (name or pool.nodes or pool.machines):
        pool = attrs.evolve(pool, nodes=DEFAULT_NODES)
    scenario = load_source(name, SourceOptions(**attrs.asdict(pool, recurse=False)))
    assert scenario is not None
    return scenario if name else default_pool(scenario)


def _save(scenario: Scenario, out: Path, plugins: tuple[Path, ...]) -> None:
    from .. import reports  # imported late, so that a pool starts sooner

    path = save_trace(Trace(scenario, MODEL_VERSION, None), out, "trace")
    reports.Report(play(scenario, "memory", detailed=True), path, plugins).write(out)
    _say(f"the run is saved as {path}, and its report as {out / 'report.html'}")


def _say(text: str) -> None:
    print(f"poolemu: {plain(text)}", file=sys.stderr)
