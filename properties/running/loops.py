"""Jobs that are started or held again and again: which of them loop for ever, and which are capped."""

from collections import Counter

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.pool import Pool
from ...emulator.world.host import Host
from ..scenarios.scenario import Bounds
from .caps import Cap, Rounds

_ROUNDS_WATCHED = 5  # how many rounds before the bound are kept, to forecast the later ones
# A forecast can be early, since rounds differ in length. After this many wrong ones, the loop has no cap.
_FORECASTS = 4


class Loops:
    """Counts each job's tries and releases. The observer makes a new one after each fault."""

    def __init__(self, pool: Pool, bounds: Bounds) -> None:
        self._pool, self._bounds = pool, bounds
        self.tries: Counter[str] = Counter()  # starts, and failures to start
        self.releases: Counter[str] = Counter()  # by a policy
        self.endless: set[str] = set()
        self.capped: dict[str, Cap] = {}  # jobs whose cap is too far off to be played
        self.abandoned: dict[str, float] = {}  # the endless and the capped jobs, and when each last moved
        self._rounds: dict[str, Rounds] = {}
        self._allowed: dict[str, int] = {}
        self._forecasts: Counter[str] = Counter()
        self.restarts: Counter[str] = Counter()  # after checkpoints that saved no further work
        self._resumed_s: dict[str, tuple[float, float]] = {}  # at the last start, and the most at any

    def program_started(self, event: journal.ProgramStarted) -> None:
        """A start that resumes from further on than any before it is no retry, and begins the count anew."""
        job = event.job
        if event.seconds is None or not (event.restart or event.resumed_s):
            return
        last_s, most_s = self._resumed_s.get(job, (0, 0))
        if event.resumed_s > most_s:
            self.forget(job)
        elif event.restart and event.resumed_s == last_s:
            self.restarts[job] += 1
            if self.restarts[job] > self._bounds.capped_retries:
                self.endless.add(job)
                self.abandoned[job] = event.at
        self._resumed_s[job] = event.resumed_s, max(most_s, event.resumed_s)

    def forget(self, job: str) -> None:
        self.restarts.pop(job, None)
        self._resumed_s.pop(job, None)
        for known in self.tries, self.releases, self.capped, self.abandoned, self._rounds, self._allowed:
            known.pop(job, None)
        self.endless.discard(job)

    def policy_fired(self, event: journal.PolicyFired) -> None:
        if event.name in ("OnExitRemove", "OnExitHold") and event.job in self._rounds:
            self._rounds[event.job].exited = True

    def moved(self, event: journal.JobStatusChanged, schedd: Host, ad: Ad) -> None:
        job = event.job
        starts = event.new == codes.RUNNING and event.old == codes.IDLE
        if job in self._rounds:
            self._rounds[job].moved(ad)
        if starts or (event.old == codes.HELD and event.new == codes.IDLE and not event.action):
            counts = self.tries if starts else self.releases
            counts[job] = count = counts.get(job, 0) + 1
            # A job that starts in each round is judged by its starts.
            counted = starts or count > self.tries[job] + 1
            if counted and count > self._bounds.retries - _ROUNDS_WATCHED and job not in self.abandoned:
                if job not in self._rounds:
                    self._rounds[job] = Rounds(self._pool, schedd, ad)
                if count > self._allowed.get(job, self._bounds.retries) and not self._plays_on(job, count):
                    self.abandoned[job] = event.at
                    del self._rounds[job]
        if job in self.abandoned:
            self.abandoned[job] = event.at

    def _plays_on(self, job: str, count: int) -> bool:
        """Whether a job that has used its rounds gets more. If not, record it as capped or as endless."""
        bounds, rounds = self._bounds, self._rounds[job]
        cap = rounds.cap() if self._forecasts[job] < _FORECASTS else None
        if cap and count + cap.rounds <= bounds.capped_retries and cap.seconds <= bounds.horizon:
            self._forecasts[job] += 1
            self._allowed[job] = count + 2 * cap.rounds + 2
            return True
        if count < bounds.capped_retries and rounds.asks_for_more():
            self._allowed[job] = count + _ROUNDS_WATCHED
            return True
        if cap and cap.certain:
            self.capped[job] = cap
        else:
            self.endless.add(job)
        return False
