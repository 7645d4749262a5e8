"""The properties that are known by name: the bundled ones, and those of the plugins that are loaded."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Protocol

from ..faults.registry import Registry


class Checker(Protocol):
    """What the loader and the player need of a `Property`."""

    name: ClassVar[str]
    summary: ClassVar[str]
    liveness: ClassVar[bool]
    _by_default: ClassVar[bool]
    _small: ClassVar[bool]
    _checks: int

    def _watch(self, observer: Any) -> None: ...
    def finish(self) -> None: ...


class Choice(Protocol):
    """What a scenario says of the properties to judge."""

    @property
    def properties(self) -> Sequence[str]: ...
    @property
    def also_properties(self) -> Sequence[str]: ...
    @property
    def rules(self) -> Sequence[str]: ...


PROPERTIES: Registry[type[Checker]] = Registry("property")
SITE_RULES = "site-rules"  # judged wherever a scenario has rules
STEP_BY_STEP = "step-by-step"  # stands for all the properties that check the emulator against itself


def expanded(names: Iterable[str]) -> tuple[str, ...]:
    """Return the names, each once, with those of its properties in place of STEP_BY_STEP."""
    group = [name for name, kind in PROPERTIES.items() if kind._small]
    return tuple(dict.fromkeys(one for name in names for one in (group if name == STEP_BY_STEP else [name])))


def judged(scenario: Choice | None) -> tuple[str, ...]:
    """Return the names of the properties that watch a run of the scenario, or of a generated pool."""
    usual = tuple(name for name, kind in PROPERTIES.items() if kind._by_default)
    if scenario is None:
        return usual
    own = [SITE_RULES] if scenario.rules else []
    return expanded((*(scenario.properties or usual), *scenario.also_properties, *own))
