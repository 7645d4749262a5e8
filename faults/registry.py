"""Where faults and properties are listed by name, and refused at their definition if they are malformed."""

import difflib
import inspect
import re
from collections.abc import Iterable
from typing import TypeVar

from ..emulator.errors import BadInput

T = TypeVar("T", bound=type)


def did_you_mean(name: str, names: Iterable[str]) -> str:
    choices = list(names)
    close = difflib.get_close_matches(name.lower(), [choice.lower() for choice in choices], 1)
    if close:
        return f"did you mean {next(choice for choice in choices if choice.lower() == close[0])}?"
    return f"there are: {', '.join(choices[:30]) or 'none'}"


def malformed(plugin: type, problem: str, fix: str) -> BadInput:
    return BadInput(f"{plugin.__name__} {problem}. Write:\n\n{fix}")


class Registry(dict[str, T]):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def add(self, name: object, plugin: T) -> str:
        """Register the class, and return its summary: the first paragraph of its docstring."""
        header = f'class {plugin.__name__}(poolemu.{self.kind.title()}, name="my-{self.kind}"):'
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
            raise malformed(plugin, "needs a name of lower-case words joined by hyphens", header)
        summary = " ".join(inspect.cleandoc(plugin.__doc__ or "").partition("\n\n")[0].split())
        if not summary:
            raise malformed(plugin, "has no docstring", f'{header}\n    """One line, for `poolemu list`."""')
        earlier = self.get(name, plugin)
        # One file may be loaded twice, as an entry point and by its path.
        if (earlier.__qualname__, earlier.__doc__) != (plugin.__qualname__, plugin.__doc__):
            taken = f"takes the name {name!r} of {earlier.__module__}.{earlier.__qualname__}"
            raise malformed(plugin, taken, header)
        self[name] = plugin
        return summary

    def find(self, name: str) -> T:
        if name not in self:
            raise BadInput(
                f"there is no {self.kind} {name!r}: if a plugin defines it, load that with --plugin FILE.py "
                f"or install it; otherwise {did_you_mean(name, self)}"
            )
        return self[name]
