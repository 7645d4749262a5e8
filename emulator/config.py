"""One daemon's view of its host's resolved configuration."""

import builtins
import re
from collections.abc import Mapping
from typing import Any

from . import ads, knobs
from .errors import BadInput, EmulatorError
from .evaluation import evaluate, is_true


class Config:
    """`settings` maps upper-case knobs, plain or as `SCHEDD.KNOB`, to text with every macro expanded."""

    def __init__(self, settings: Mapping[str, str], origins: Mapping[str, str], subsystem: str) -> None:
        self.settings = settings
        self._origins = origins
        self.subsystem = subsystem.upper()
        self._prefix = self.subsystem + "."
        self._literals: dict[str, Any] = {}

    def raw(self, name: str) -> str | None:
        """What the user set, for a knob that only another knob names (STARTD_ATTRS)."""
        name = name.upper()
        return self.settings.get(self._prefix + name, self.settings.get(name))

    def origin(self, name: str) -> str:
        """The file and line that set the knob, or nothing."""
        name = name.upper()
        return self._origins.get(self._prefix + name) or self._origins.get(name, "")

    def text(self, name: str) -> str:
        knob = knobs.lookup(name.upper())
        if knob is None:
            raise EmulatorError(f"{name} is read, but is not in the table of knobs")
        found = self.raw(name)
        # An empty value unsets a list or a name; a number or an expression falls back to its default.
        return found if found or (found is not None and knob.kind == "text") else knob.default

    def list(self, name: str) -> builtins.list[str]:
        return re.findall(r"[^\s,]+", self.text(name))

    def expr(self, name: str) -> ads.Value | None:
        """None where the knob is unset."""
        text = self.text(name)
        try:
            return ads.expr(text) if text else None
        except ads.ExpressionError as error:
            raise self.refuse(name, str(error)) from error

    def refuse(self, name: str, why: str) -> BadInput:
        return BadInput(f"{self.origin(name) or 'config'}: {name}: {why}")

    def _literal(self, name: str) -> Any:
        if name not in self._literals:
            value = self.expr(name)
            result = None if value is None else evaluate(value, {})
            if value is not None and not isinstance(result, int | float):
                raise self.refuse(name, f"{self.text(name)!r} is not a number or a truth value")
            self._literals[name] = result
        return self._literals[name]

    def bool(self, name: str, unset: builtins.bool = False) -> builtins.bool:
        value = self._literal(name)
        return unset if value is None else is_true(value)

    def float(self, name: str, unset: builtins.float = 0) -> builtins.float:
        value = self._literal(name)
        return builtins.float(unset if value is None else value)

    def int(self, name: str, unset: builtins.int = 0) -> builtins.int:
        value = self._literal(name)
        return unset if value is None else builtins.int(value)

    def interval(self, name: str) -> builtins.int:
        """A timer's period in seconds, which is never less than one."""
        return max(1, self.int(name))
