"""One daemon's view of its host's resolved configuration."""

import builtins
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ..classads import ads
from ..classads.evaluation import evaluate
from ..errors import BadInput, EmulatorError
from . import knobs

T = TypeVar("T")


class Config:
    """`settings` maps upper-case knobs, plain or as `SCHEDD.KNOB`, to text with every macro expanded."""

    def __init__(self, settings: Mapping[str, str], origins: Mapping[str, str], subsystem: str) -> None:
        self.settings = settings
        self._origins = origins
        self.subsystem = subsystem.upper()
        self._prefix = self.subsystem + "."
        self._literals: dict[str, Any] = {}
        self._texts: dict[str, str] = {}
        self._derived: dict[Callable[[Config], Any], Any] = {}

    def derived(self, read: Callable[["Config"], T]) -> T:
        """Return `read(self)`. It is computed once, for all the processes that share this config."""
        if read not in self._derived:
            self._derived[read] = read(self)
        found: T = self._derived[read]
        return found

    def raw(self, name: str) -> str | None:
        """The text that the user set, or None. The knob need not be in the table of knobs."""
        name = name.upper()
        return self.settings.get(self._prefix + name, self.settings.get(name))

    def origin(self, name: str) -> str:
        """The file and line that set the knob, or "" if no file did."""
        name = name.upper()
        return self._origins.get(self._prefix + name) or self._origins.get(name, "")

    def text(self, name: str) -> str:
        if name not in self._texts:
            self._texts[name] = self._text(name)
        return self._texts[name]

    def _text(self, name: str) -> str:
        knob = knobs.lookup(name.upper())
        if knob is None:
            raise EmulatorError(f"{name} is read, but is not in the table of knobs")
        found = self.raw(name)
        return knob.default if found is None else found or knob.when_emptied

    def list(self, name: str) -> builtins.list[str]:
        return re.findall(r"[^\s,]+", self.text(name))

    def expr(self, name: str) -> ads.Value | None:
        """The knob as a ClassAd value, or None if it is unset."""
        text = self.text(name)
        try:
            return ads.expr(text) if text else None
        except ads.ExpressionError as error:
            raise self.refuse(name, str(error)) from error

    def refuse(self, name: str, why: str) -> BadInput:
        return BadInput(f"{self.origin(name) or 'config'}: {name}: {why}")

    def _literal(self, name: str) -> Any:
        value = self.expr(name)
        result = None if value is None else evaluate(value, {})
        if value is not None and not isinstance(result, int | float):
            raise self.refuse(name, f"{self.text(name)!r} is not a number or a truth value")
        knob = knobs.lookup(name.upper())
        if result is not None and knob is not None and knob.kind == "int" and not abs(result) < 2**31:
            raise self.refuse(name, f"{self.text(name)} is out of range for an integer")
        self._literals[name] = result
        return result

    def bool(self, name: str, unset: builtins.bool = False) -> builtins.bool:
        value = self._literals[name] if name in self._literals else self._literal(name)
        return unset if value is None else value != 0

    def float(self, name: str, unset: builtins.float = 0) -> builtins.float:
        value = self._literals[name] if name in self._literals else self._literal(name)
        return builtins.float(unset if value is None else value)

    def int(self, name: str, unset: builtins.int = 0) -> builtins.int:
        value = self._literals[name] if name in self._literals else self._literal(name)
        return unset if value is None else builtins.int(value)

    def interval(self, name: str) -> builtins.int:
        """A timer's period in seconds, which is never less than one."""
        seconds = self.int(name)
        return seconds if seconds > 1 else 1
