"""The director plays an example's steps on a live pool, and the cues and reactions that fall due."""

import bisect
from collections.abc import Callable, Iterable

import attrs

from ...emulator import journal
from ..running.outcome import Outcome
from ..scenarios.scenario import Look, Run, Scenario, Step
from .bundles import Reaction
from .live import LiveRun
from .reach import Reach

_LAST_REACTION_S = 800  # an example that is over waits no longer than this for a reaction's state
_MOMENTS = (journal.JobEvent, journal.SlotChanged, journal.Matched, journal.ProgramExited)


class Director:
    def __init__(
        self,
        pool: Scenario,
        transport: str,
        reach: Reach,
        cues: Iterable[Step],
        reactions: Iterable[Reaction],
    ) -> None:
        self.steps: list[Step] = []
        self.running: dict[str, journal.ProgramStarted] = {}  # by job
        self.folders: dict[str, str] = {}  # by job: where its output goes
        self._cues, self._reactions = list(cues), list(reactions)
        self._awaited: type[journal.Event] | str | None = None
        self._met: tuple[str, str] | None = None
        self._live = LiveRun(pool, transport, reach.watch)
        self.player, self.pool, self.close = self._live.player, self._live.player.pool, self._live.close
        reach.on_state = self._on_state
        observe: Callable[[journal.Event], None] = self._observe
        for kind in journal.JobQueued, journal.ProgramStarted, *_MOMENTS:
            self.pool.journal.subscribe(kind, observe)

    @property
    def has_waited(self) -> bool:
        """Whether time has passed since the last step."""
        return self.pool.now > (self.steps[-1].at if self.steps else 0)

    def play(self, step: Step) -> None:
        timed = attrs.evolve(step, at=self.pool.now)
        self.steps.append(timed)
        self._live.call(lambda player: player.play(timed))

    def advance(self, to: float) -> None:
        """Let time pass until that second, or until what is awaited has come."""
        awaited = self._awaited
        while True:
            self._live.call(lambda player: player.advance(min([to, *(cue.at for cue in self._cues[:1])])))
            if self._awaited is not awaited:
                return
            if self._cues and self._cues[0].at <= self.pool.now:
                self.play(self._cues.pop(0))
            elif self.pool.now >= to:
                return

    def wait_for(self, what: type[journal.Event] | str, longest_s: float) -> tuple[str, str] | None:
        """Wait for a kind of event or for a state. Return the host and the job of the state, if it came."""
        self._awaited, self._met = what, None
        self.advance(self.pool.now + longest_s)
        self._awaited = None
        return self._met

    def finish(self) -> Outcome:
        """Play what is still due, unless a property has broken. Then heal, drain and judge."""
        while not self.player.violations:
            if self._cues:
                self.advance(self._cues[-1].at)
            elif self._reactions and self.pool.now < _LAST_REACTION_S:
                self.advance(self.pool.now + 20)
            else:
                break
        self._reactions = []
        if self.has_waited:
            self.play(Look(0))  # the drain begins after the last step, so a replay needs one here
        return self._live.call(lambda player: player.finish(None))

    def _observe(self, event: journal.Event) -> None:
        if isinstance(event, journal.JobQueued):
            self.folders[event.job] = event.ad["Iwd"]
        elif isinstance(event, journal.ProgramStarted):
            self.running[event.job] = event
        elif isinstance(event, journal.ProgramExited):
            self.running.pop(event.job, None)
        if type(event) is self._awaited:
            self._awaited = None
            self.pool.kernel.stop()

    def _on_state(self, state: str, host: str, job: str) -> None:
        if state == self._awaited:
            self._awaited, self._met = None, (host, job)
            self.pool.kernel.stop()
        for reaction in [one for one in self._reactions if one.state == state and one.host in ("", host)]:
            self._reactions.remove(reaction)
            for step in reaction.steps:
                if isinstance(step, Run):
                    step = attrs.evolve(step, run=step.run.replace("{job}", job.partition("#")[2] or "-all"))
                bisect.insort(
                    self._cues, attrs.evolve(step, at=self.pool.now + step.at), key=lambda cue: cue.at
                )
            self.pool.kernel.stop()
