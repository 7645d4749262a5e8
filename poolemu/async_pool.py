"""A pool for an async test. Each call is a step, so a test that breaks a property leaves a trace."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import msgspec
import trio

from .emulator import journal
from .emulator.classads.ads import Ad
from .emulator.codes import MODEL_VERSION
from .emulator.config.languages import read_submit
from .emulator.config.languages.config import Inline
from .emulator.errors import BadInput
from .emulator.spec import Program
from .loading import load_scenario, site_scenario
from .properties import PropertyBroken
from .properties.plugins import load_plugins
from .properties.running.observer import peek, short_name
from .properties.running.outcome import Outcome, StepResult
from .properties.running.player import Player, open_player
from .properties.scenarios.loading import Nodes, save_trace
from .properties.scenarios.scenario import Inject, Look, Run, Scenario, Trace
from .reports import Report


class AsyncPool:
    """What the `pool` fixture gives. Its time passes only in `run`, `submit`, `wait` and `finish`."""

    def __init__(self, player: Player, out: Path) -> None:
        self._player, self._pool, self._out = player, player.pool, out
        self._outcome: Outcome | None = None
        self._numbers = itertools.count(1)

    @property
    def now(self) -> float:
        """Virtual seconds since the pool came up."""
        return self._pool.now

    def _running(self) -> Player:
        if self._outcome is not None:
            raise BadInput("the pool has finished: it can still be looked at, but no longer runs")
        return self._player

    async def run(self, command: str, *, host: str | None = None, user: str | None = None) -> StepResult:
        """Run a command, as a scenario's `run` does, until it ends. The result has `exit` and `output`."""
        result = await self._running().play(Run(self.now, command, host, user))
        await self._player.wait_for(result)
        return result

    async def submit(
        self, file: str | Path, *, host: str | None = None, user: str | None = None
    ) -> StepResult:
        """Run condor_submit. A Path names a submit file, and a str is the text of one."""
        submits = self._player.scenario.submits
        name = next(name for number in self._numbers if (name := f"job{number}.sub") not in submits)
        submits[name] = read_submit(file)
        return await self.run(f"condor_submit {name}", host=host, user=user)

    async def inject(self, fault: str, *, lasts: float | None = None, **fields: Any) -> None:
        """Inject a fault now. Without `lasts`, a lasting fault is in force until `finish`."""
        await self._running().play(Inject(self.now, fault, fields, lasts))

    async def wait(self, seconds: float) -> None:
        """Let that many virtual seconds pass."""
        await self._running().play(Look(self.now + seconds))

    async def finish(self) -> None:
        """Heal all faults, let the queue drain, and raise PropertyBroken if a property broke.

        The fixture calls this at the end of the test, if the test has not.
        """
        if self._outcome is not None:
            return
        self._outcome = outcome = await self._player.finish(None)
        if outcome.violations:
            first = outcome.violations[0]
            trace = save_trace(
                Trace(outcome.scenario, MODEL_VERSION, outcome.digest, first), self._out, first.property
            )
            # The report tries out its advice on further pools. Each needs its own Trio run, so a thread.
            raise PropertyBroken(await trio.to_thread.run_sync(lambda: Report(outcome, trace).summary()))

    def jobs(self) -> dict[str, Ad]:
        """Each job's ad by its id, whether it is in the queue or has left it."""
        pool = self._pool
        ads = {event.job: event.ad for event in pool.journal.of(journal.JobLeft)}
        ads |= {
            str(journal.JobName(host.name, job)): ad
            for host in pool.submit_hosts
            for job, ad in pool.latest_queue(host).items()
        }
        return {short_name(job, pool): dict(ad) for job, ad in ads.items()}

    def events(self, job: str) -> list[journal.JobEvent]:
        """Return the events of the job's user log."""
        return [e for e in self._pool.journal.of(journal.JobEvent) if short_name(e.job, self._pool) == job]

    def read(self, path: str, *, host: str | None = None) -> bytes:
        """Return a file's bytes, by default from the first submit host. Raises FileNotFoundError."""
        content = peek(self._pool.submit_hosts[0] if host is None else self._pool.host(host), path)
        if content is None:
            raise FileNotFoundError(path)
        return content.data


def _scenario(
    folder: Path, scenario: str | Path | None, config: str | Path | None, nodes: str | None
) -> Scenario:
    if scenario is None:
        sources = [Inline(config, "config") if isinstance(config, str) else folder / config] if config else []
        return site_scenario(sources, nodes=[Nodes.parse(nodes or "2x2")])
    if config is not None or nodes is not None:
        raise BadInput("a scenario has its own hosts and config, so it takes no `config` and no `nodes`")
    return load_scenario(folder / scenario if (folder / scenario).exists() else scenario)


def _program(name: str, fields: Mapping[str, Any]) -> Program:
    if unknown := [field for field in fields if field not in attrs.fields_dict(Program)]:
        raise BadInput(
            f"program {name}: no key {unknown[0]!r}; there are {', '.join(attrs.fields_dict(Program))}"
        )
    try:
        return msgspec.convert(fields, Program)
    except msgspec.ValidationError as error:
        raise BadInput(f"program {name}: {error}") from error


@contextlib.asynccontextmanager
async def open_async_pool(
    folder: Path,
    out: Path,
    /,
    scenario: str | Path | None = None,
    *,
    config: str | Path | None = None,
    nodes: str | None = None,
    programs: Mapping[str, Mapping[str, Any]] | None = None,
    quirks: Sequence[str] = (),
    properties: Sequence[str] = (),
    seed: int | None = None,
) -> AsyncIterator[AsyncPool]:
    """Start a pool for one test. Relative paths start at `folder`, and traces go to `out`.

    The other arguments are those of the test's `poolemu` mark.
    """
    load_plugins()
    base = _scenario(folder, scenario, config, nodes)
    chosen = attrs.evolve(
        base,
        steps=(),
        submits=dict(base.submits),
        programs=base.programs | {name: _program(name, fields) for name, fields in (programs or {}).items()},
        quirks=(*base.quirks, *quirks),
        properties=tuple(properties) or base.properties,
        seed=base.seed if seed is None else seed,
    )
    async with open_player(chosen) as player:
        pool = AsyncPool(player, out)
        yield pool
        await pool.finish()
