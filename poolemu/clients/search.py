"""The search: runs with no fault, then with each fault, then with pairs. Findings are confirmed."""

import functools
import itertools
import math
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import attrs

from ..emulator.errors import BadInput
from ..emulator.text import count
from ..faults.registry import did_you_mean
from . import plans
from .folders import Folder, scratch_folder
from .judging import PROPERTIES, VERIFY, Baseline, Lapse, behaves_alike
from .plans import Candidate
from .trials import Client, Runner, Trial

FAST = 10
DEFAULT_WORKERS = max(4, min(8, os.cpu_count() or 1))  # a run mostly waits
_FIRST_LIMIT_S = 900  # for a run with no fault
_USUAL_SINGLES, _USUAL_PAIRS = 100, 20

Faults = tuple[Candidate, ...]


@attrs.frozen(kw_only=True)
class Options:
    folder: Path = Path()
    faults: Sequence[str] = ()  # kinds, or whole faults as `exec` takes them
    properties: Sequence[str] = ()
    examples: int | None = None
    seconds: float = math.inf
    workers: int = DEFAULT_WORKERS
    speed: float | None = None
    timeout_s: float | None = None
    out: Path | None = None


@attrs.frozen
class Finding:
    lapse: Lapse
    trial: Trial
    example: int  # the run in which it was first seen; 0 is the one with no fault
    trace: Path | None = None


@attrs.define
class Result:
    client: Client
    calm: Trial
    speed: float
    faults: Counter[str]  # runs in which each took effect
    properties: Counter[str]  # runs in which each had something to check
    findings: dict[str, Finding] = attrs.Factory(dict)  # by property
    unconfirmed: list[Finding] = attrs.Factory(list)
    examples: int = 0
    reruns: int = 0
    honest_failures: list[tuple[str, ...]] = attrs.Factory(list)  # the faults under which the client gave up
    missed: int = 0  # runs in which the client never met its fault
    untried: int = 0
    pool_s: float = 0

    def repeating(self, found: Finding) -> str:
        """Return the command line that repeats a finding."""
        return self.client.exec_line(found.trial.faults, found.trial.speed, found.lapse.property == VERIFY)


def search(client: Client, options: Options, tell: Callable[[str], object] = str) -> Result:
    """Search for faults that break a property. `tell` gets the news. Raises BadInput if nothing is tested."""
    _check(client, options)
    with scratch_folder() as name:
        scratch, here = Path(name).resolve(), options.folder.resolve()
        folder = Folder(here, scratch, [options.out.resolve()] if options.out else [])
        runner = Runner(client, folder, scratch)
        with ThreadPoolExecutor(options.workers) as threads:
            try:
                return _Search(runner, options, threads, tell).run()
            finally:
                runner.stopping.set()
                threads.shutdown(cancel_futures=True)


def _check(client: Client, options: Options) -> None:
    for name in options.properties:
        if name not in PROPERTIES:
            raise BadInput(f"a client has no property {name!r}; {did_you_mean(name, PROPERTIES)}")
    if VERIFY in options.properties and client.verify is None:
        raise BadInput("--property verify needs --verify COMMAND")
    if client.verify is not None and options.properties and VERIFY not in options.properties:
        raise BadInput("--verify would not count: add --property verify")
    if client.verify is not None and not client.verify.strip():
        raise BadInput("--verify is empty: give a shell command that fails if the run's results are wrong")
    for name in options.faults:
        if ":" not in name and name not in plans.KINDS:
            raise BadInput(
                f"--fault {name}: the search of a client aims only {', '.join(plans.KINDS)}; "
                "give any other in full, as `poolemu exec` takes it: NAME:key=value,..."
            )


def _require_a_test(calm: Trial) -> None:
    """Raise BadInput unless the run with no fault gives the search something to compare with."""
    output = calm.output
    if calm.status is None:
        problem = f"had not ended after {calm.limit_s:g} s; if it needs longer, give --timeout"
    elif calm.status:
        problem = f"exited with {calm.status}"
    elif not calm.facts.messages:
        problem = "never talked to the pool; it must find condor_* on its PATH, or use the bindings"
    elif calm.verified is False:
        problem, output = "reported success, but --verify failed", calm.verify_output
    else:
        return
    last = "".join(f"\n  {line}" for line in output.splitlines()[-15:])
    raise BadInput(
        f"nothing was tested: with no fault, the client {problem}{last and '. The output ends:'}{last}"
    )


class _Search:
    def __init__(
        self, runner: Runner, options: Options, threads: ThreadPoolExecutor, tell: Callable[[str], object]
    ) -> None:
        self._runner, self._options, self._threads, self._tell = runner, options, threads, tell
        self._true_speed = options.speed or 1
        self._running: dict[Future[Any], Callable[[Any], None]] = {}
        self._suspects: dict[str, deque[tuple[Faults, Finding]]] = {}  # by property; the first is being rerun
        self._workers = options.workers
        self._waiting: deque[Faults] = deque()
        self._survived: list[tuple[Candidate, Trial]] = []

    def run(self) -> Result:
        options, learned = self._options, self._learn()
        result = self._result
        self._deadline = time.monotonic() + options.seconds
        own = [Candidate(text, plans.LATE_S) for text in options.faults if ":" in text]
        singles = own + self._chosen(plans.singles(learned.facts, "force-hold" in options.faults))
        unbounded = options.examples is None and options.seconds == math.inf
        self._tell(
            f"With no fault, the client ended in {result.calm.real_s:.0f} s, with "
            f"{count(len(result.calm.facts.messages), 'message')} and "
            f"{count(len(result.calm.facts.jobs), 'job')}. It could meet {count(len(singles), 'fault')}."
        )
        self._try([(one,) for one in singles], _USUAL_SINGLES if unbounded else None)
        if not any(found.trial.faults for found in result.findings.values()):
            self._try(self._pairs(singles), _USUAL_PAIRS if unbounded else None)
        if not result.findings and not result.faults.total():
            raise BadInput("nothing was tested: no fault took effect, of those that the client could meet")
        return result

    def _learn(self) -> Trial:
        """Run twice with no fault: in real time, and on a faster pool. Return the run to plan from."""
        options, client = self._options, self._runner.client
        calm = self._runner.run((), self._true_speed, options.timeout_s or _FIRST_LIMIT_S)
        _require_a_test(calm)
        self._calm = calm
        again = self._runner.run((), options.speed or FAST, self._limit_s((), options.speed or FAST))
        if not behaves_alike(again, calm) and options.speed is None:
            self._tell("The client fares differently on a faster pool, so every run takes real time.")
            again = self._runner.run((), 1, self._limit_s((), 1))
        _require_a_test(again)
        self._baseline = Baseline([calm, again])
        judged = options.properties or [name for name in PROPERTIES if name != VERIFY or client.verify]
        kinds = [text.partition(":")[0] for text in options.faults] or plans.KINDS
        self._result = Result(
            client, calm, again.speed, Counter(dict.fromkeys(kinds, 0)), Counter(dict.fromkeys(judged, 0))
        )
        for lapse in self._lapses(calm):
            self._suspect((), Finding(lapse, calm, 0))
        return again

    def _chosen(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        kinds = self._options.faults or plans.KINDS
        return [candidate for candidate in candidates if candidate.kind in kinds]

    def _pairs(self, singles: list[Candidate]) -> list[Faults]:
        """Pair each fault with those that strike the recovery from it. Runs that differed most come first."""
        usual = Counter(message.name for message in self._calm.facts.messages)

        def order(survived: tuple[Candidate, Trial]) -> tuple[bool, int]:
            first, trial = survived
            sent = Counter(message.name for message in trial.facts.messages)
            return not sent - usual, singles.index(first)

        rows = [
            [(first, second) for second in self._chosen(plans.followers(first, trial.facts))]
            for first, trial in sorted(self._survived, key=order)
        ]
        pairs: list[Faults] = [pair for turn in itertools.zip_longest(*rows) for pair in turn if pair]
        return [
            *itertools.combinations((one for one in singles if one.text in self._options.faults), 2),
            *pairs,
        ]

    def _limit_s(self, faults: Faults, speed: float, patience: int = 1) -> float:
        """Return the real seconds that the client gets: enough for a busy machine, and to start over."""
        pool_s = sum(fault.costs_s + self._calm.facts.recovery_s for fault in faults)
        return self._options.timeout_s or patience * (30 + 5 * self._calm.real_s) + pool_s / speed

    def _lapses(self, trial: Trial) -> list[Lapse]:
        verdicts = self._baseline.judge(trial)
        return [lapse for name, lapse in verdicts.items() if lapse and name in self._result.properties]

    def _try(self, planned: list[Faults], most: int | None) -> None:
        """Run the client under each set of faults, and see every suspect through."""
        options, result = self._options, self._result
        room = most if options.examples is None else options.examples - result.examples
        self._waiting = waiting = deque(planned[:room])
        result.untried += len(planned) - len(waiting)
        while waiting or self._running:
            while waiting and len(self._running) < self._workers:
                self._start(waiting.popleft())
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                self._running.pop(future)(future.result())
            if time.monotonic() > self._deadline:
                result.untried += len(waiting)
                waiting.clear()

    def _start(self, faults: Faults) -> None:
        result = self._result
        result.examples = number = result.examples + 1
        speed = self._true_speed if any(fault.real_time for fault in faults) else result.speed
        texts = [fault.text for fault in faults]
        future = self._threads.submit(self._runner.run, texts, speed, self._limit_s(faults, speed))
        self._running[future] = functools.partial(self._ended, faults, number, self._workers == 1)

    def _ended(self, faults: Faults, number: int, alone: bool, trial: Trial) -> None:
        result, lapses = self._result, self._lapses(trial)
        if not (alone or trial.facts.effects) and (trial.status != 0 or not trial.facts.messages):
            if self._workers > 1:
                self._tell(
                    "A run failed before its fault, perhaps over a lock or a port. Now one goes at a time."
                )
            self._workers = 1
            self._waiting.appendleft(faults)
            result.examples -= 1
            return
        result.missed += not trial.facts.effects
        result.pool_s += trial.real_s * trial.speed
        if trial.facts.effects:
            result.faults.update({effect.fault for effect in trial.facts.effects} & set(result.faults))
            result.properties.update(set(self._baseline.judge(trial)) & set(result.properties))
            if trial.status and not lapses:
                result.honest_failures.append(trial.faults)
            if len(faults) == 1 and trial.status is not None:
                self._survived.append((faults[0], trial))
        for lapse in lapses:
            self._suspect(faults, Finding(lapse, trial, number))

    def _suspect(self, faults: Faults, seen: Finding) -> None:
        queue = self._suspects.setdefault(seen.lapse.property, deque())
        queue.append((faults, seen))
        if len(queue) == 1:
            self._rerun_next(seen.lapse.property)

    def _rerun_next(self, name: str) -> None:
        result, queue = self._result, self._suspects[name]
        if name in result.findings or not queue:
            return
        faults, seen = queue[0]

        def settled(outcome: tuple[Finding | None, int]) -> None:
            found, reruns = outcome
            queue.popleft()
            result.reruns += reruns
            if found is None:
                result.unconfirmed.append(seen)
                self._rerun_next(name)
            else:
                result.findings[name] = found
                result.properties[name] = max(1, result.properties[name])
                self._tell(f"Found that {name} breaks:\n  {result.repeating(found)}")

        self._running[self._threads.submit(self._confirm, faults, seen)] = settled

    def _confirm(self, faults: Faults, seen: Finding) -> tuple[Finding | None, int]:
        """Shrink the faults, and repeat the run in real time. Return what it showed, and the runs made."""
        name, runs = seen.lapse.property, 0

        def again(some: Faults, speed: float, out: Path | None = None) -> Finding | None:
            nonlocal runs
            runs += 1
            limit_s = self._limit_s(some, speed, patience=2)
            trial = self._runner.run([fault.text for fault in some], speed, limit_s, out)
            lapse = self._baseline.judge(trial).get(name)
            # An earlier trace in the folder is kept, and the new one is numbered.
            trace = out and max(out.glob("trace*.toml"), key=os.path.getmtime, default=None)
            return lapse and Finding(lapse, trial, seen.example, trace)

        if not seen.trial.facts.effects:
            faults = ()
        elif len(faults) == 2 and again(faults[1:], seen.trial.speed):  # the first has been tried alone
            faults = faults[1:]
        out = self._options.out and self._options.out / name
        return again(faults, self._true_speed, out), runs
