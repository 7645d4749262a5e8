"""The line that shows how far a long run has come, and how long it will still take."""

import contextlib
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from typing import TextIO

from ..properties.running.pace import LISTENER, Pace
from ..reports.wording import duration

_SILENT_S = 2  # a shorter run shows nothing
_EVERY_S = 0.5
_LEAST_SHARE = 0.01  # before which an estimate would be a guess
_ERASE = "\r\x1b[K"


class ProgressLine:
    def __init__(self, terminal: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        self._terminal, self._clock = terminal, clock
        self._began_at: float | None = None
        self._next_at = 0.0
        self._shown = self._again = False

    def __call__(self, pace: Pace | None) -> None:
        now = self._clock()
        if pace is None:
            if self._shown:
                print(_ERASE, end="", file=self._terminal, flush=True)
            self._began_at, self._shown, self._again = None, False, True
        elif self._began_at is None:
            self._began_at, self._next_at = now, now + _SILENT_S
        elif now >= self._next_at:
            self._shown, self._next_at = True, now + _EVERY_S
            text = self._text(pace, now - self._began_at)[: shutil.get_terminal_size().columns - 1]
            print(_ERASE + text, end="", file=self._terminal, flush=True)

    def _text(self, pace: Pace, spent_s: float) -> str:
        text = f"{'Playing again' if self._again else 'Playing'}: {pace.share:.0%}"
        if _LEAST_SHARE <= pace.share < 1:
            text += f", about {duration(max(1, round(spent_s * (1 / pace.share - 1))))} left"
        return f"{text}; at {duration(round(pace.seconds))}, {pace.ended:,} of {pace.jobs:,} jobs ended"


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """Show the line for each run that is played in this block, if standard error is a terminal."""
    token = LISTENER.set(ProgressLine(sys.stderr) if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        LISTENER.reset(token)
