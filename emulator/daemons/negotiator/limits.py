"""Concurrency limits: a job's "licence, db.big:2" against LICENCE_LIMIT and the defaults."""

import functools
import re

from ...config.settings import Config

_NAME = re.compile(r"[a-z_]\w*(\.[a-z_]\w*)?", re.ASCII)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> tuple[tuple[str, float], ...]:
    """Each limit with its increment. An invalid name is skipped, and an invalid increment is 1."""
    limits = []
    for entry in re.findall(r"[^\s,]+", text.lower()):
        name, _, increment = entry.partition(":")
        if _NAME.fullmatch(name):
            digits = _NUMBER.match(increment)
            limits.append((name, (float(digits[0]) if digits else 0) or 1))
    return tuple(limits)


class Limits:
    """How much of each concurrency limit is in use during one cycle."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._used: dict[str, float] = {}

    def maximum(self, name: str) -> float:
        config = self._config
        default = config.float("CONCURRENCY_LIMIT_DEFAULT")
        if "." in name:
            default = config.float(f"CONCURRENCY_LIMIT_DEFAULT_{name.partition('.')[0]}", default)
        return config.float(f"{name}_LIMIT", default)

    def take(self, text: str, times: int = 1) -> None:
        for name, increment in parse(text):
            self._used[name] = self._used.get(name, 0) + increment * times

    def reached(self, text: str) -> str | None:
        """Return the first limit in the text that has no room for one more job, or None."""
        for name, increment in parse(text):
            if self._used.get(name, 0) + increment > self.maximum(name):
                return name
        return None
