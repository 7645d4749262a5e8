"""A host's config as its daemons see it, for the checks that look at several knobs together."""

from collections.abc import Mapping

from ..emulator.config import knobs
from ..emulator.config.languages.config import HostConfig
from ..emulator.config.languages.findings import Finding
from .values import constant
from .verdicts import words


class View:
    """One daemon's knobs, by upper-case name. `defaults` are HTCondor's."""

    def __init__(self, config: HostConfig, defaults: Mapping[str, str], subsystem: str) -> None:
        self.config, self._defaults, self._prefix = config, defaults, f"{subsystem}."
        self.names = [name.removeprefix(self._prefix) for name in config.origins]
        self._lines = {line.name.upper(): line for line in config.statements if line.kind == "set"}
        self._order = {line.origin: index for index, line in enumerate(config.statements)}

    def _key(self, name: str) -> str:
        return self._prefix + name if self._prefix + name in self.config.settings else name

    def given(self, name: str) -> str:
        """Return the value that the user's files give the knob, or ""."""
        return self.config.settings.get(self._key(name), "")

    def text(self, name: str) -> str:
        knob = knobs.KNOBS.get(name)
        return self.given(name) or self._defaults.get(name) or (knob.default if knob else "")

    def items(self, name: str) -> list[str]:
        """Return the items of a list knob.

        A trailing comment is left out, since it has a finding of its own.
        """
        text = self.given(name) if self._key(name) in self.config.settings else self.text(name)
        return words(text.partition("#")[0])

    def number(self, name: str) -> float | None:
        return constant(self.text(name))

    def origin(self, name: str) -> str:
        return self.config.origins.get(self._key(name), "")

    def is_written(self, name: str) -> bool:
        """Whether a line of the user's sets it, and not a template or a default."""
        line = self._lines.get(self._prefix + name) or self._lines.get(name)
        return bool(line and line.origin == self.origin(name) and self.given(name))

    def listing(self, knob: str) -> dict[str, str]:
        """The items that the user's own lines put into a list, each with the place of that line."""
        places = dict.fromkeys(self.items(knob) if self.is_written(knob) else (), self.origin(knob))
        for line in self.config.statements:
            if line.kind == "set" and line.name.upper() in (knob, self._prefix + knob):
                places |= {word: line.origin for word in words(line.value) if word in self.items(knob)}
        return places

    def spelling(self, name: str) -> str:
        line = self._lines.get(self._prefix + name) or self._lines.get(name)
        return line.name if line else name

    def last(self, names: tuple[str, ...]) -> str:
        """Return whichever of the knobs is set last."""
        return max(names, key=lambda name: self._order.get(self.origin(name), -1))

    def shown(self, name: str) -> str:
        value = " ".join(self.text(name).split())[:60]
        return f"{self.spelling(name)} = {value} ({self.origin(name) or 'the default'})"

    def warning(self, kind: str, name: str, message: str) -> Finding:
        return Finding("warning", kind, self.origin(name), self.spelling(name), message)
