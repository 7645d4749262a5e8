"""The base class of every fault, whether it is bundled or comes from a plugin."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, get_args

import msgspec
import msgspec.inspect

from ..emulator.daemons.core.kinds import KINDS
from ..emulator.errors import BadInput
from ..emulator.spec import PoolSpec, Role
from .draws import choice, host_names, st
from .registry import Registry, did_you_mean, malformed

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    from ..emulator.pool import Pool

FAULTS: Registry[type[Fault]] = Registry("fault")
# What a fault can harm. A daemon's name stands for its death, and "speed" for daemons that stop or are slow.
HARMS = ("network", "speed", "clock", "files", "programs", *KINDS)
_STEP_KEYS = ("at", "fault", "lasts", "run", "look", "configure")
_INJECT = """\
    def inject(self, pool):
        ...  # do the harm, and call self.took_effect("what happened")
        yield  # only if the fault lasts: what follows heals it"""
_STRATEGY = """\
    @classmethod
    def strategy(cls, scenario):
        return hypothesis.strategies.fixed_dictionaries({{"{}": ...}})"""


class Effect(NamedTuple):
    """What a fault reports of itself. `FaultTookEffect` has the same fields."""

    what: str
    harms: tuple[str, ...]
    hosts: tuple[str, ...]
    lingers_s: float
    cut_from: tuple[str, ...]


class Injected(NamedTuple):
    """What the injector gives a fault that it begins."""

    report: Callable[[Effect], None]
    kept: ExitStack


class Fault:
    """Subclass this with `name=`. Annotated attributes are the fields that a step gives.

    If `inject` is a generator the fault lasts: it is healed by resuming the generator.
    `harms=` lists which of HARMS it does, by default all. Properties excuse only what those explain.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    lasting: ClassVar[bool]
    __dataclass_fields__: ClassVar[dict[str, Any]]
    _injected: Injected
    _harms: ClassVar[tuple[str, ...]] = HARMS
    _role: ClassVar[str | None] = None
    _choices: ClassVar[Mapping[str, Sequence[Any]]] = {}

    def __init_subclass__(
        cls,
        name: str | None = None,
        abstract: bool = False,
        harms: Sequence[str] | None = None,
        role: Role | None = None,
        choices: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        if harms is not None:
            if not set(harms) <= set(HARMS):
                raise malformed(cls, "names a harm that there is not", f"    harms={list(HARMS)}")
            cls._harms = tuple(harms)
        if role not in (None, *get_args(Role)):
            raise malformed(cls, "names a role that there is not", '    role="execute"  # or submit, manager')
        cls._role, cls._choices = role or cls._role, choices or cls._choices
        docstring = cls.__doc__
        dataclasses.dataclass(cls, kw_only=True, eq=False)
        cls.__doc__ = docstring
        if not abstract:
            _refuse_if_malformed(cls)
            cls.summary = FAULTS.add(name, cls)
            cls.name = str(name)
            cls.lasting = inspect.isgeneratorfunction(cls.inject)

    def inject(self, pool: Pool) -> Iterator[None] | None:
        raise NotImplementedError

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        """Return a strategy for the fields. By default it draws `host` by `role=`, and from `choices=`."""
        hosts = {"host": host_names(scenario, cls._role)} if "host" in cls.__dataclass_fields__ else {}
        return st().fixed_dictionaries(hosts | {name: choice(some) for name, some in cls._choices.items()})

    def validate(self, scenario: PoolSpec) -> None:
        """Raise ValueError if the fields do not suit this pool. Types and `host` are checked already."""

    def took_effect(
        self,
        what: str,
        *,
        harms: Sequence[str] | None = None,
        hosts: Sequence[str] | None = None,
        cut_from: Sequence[str] = (),
        lingers: float = 0,
    ) -> None:
        """Call whenever the fault really changes something. The first call of each injection is counted.

        The keywords tell the properties what the fault can explain. `harms` and `hosts` stand in for the
        class's harms and the field `host`. With `cut_from`, all that it does is to cut its hosts off from
        those. `lingers` is the seconds for which its effects may outlast it.
        """
        named = getattr(self, "host", None) if hosts is None else hosts
        where = (named,) if isinstance(named, str) else tuple(named or ())
        done = self._harms if harms is None else tuple(harms)
        self._injected.report(Effect(what, done, where, lingers, tuple(cut_from)))

    def for_the_run(self, hook: AbstractContextManager[object]) -> None:
        """Keep a rule or another hook in force until the run ends, and not only until the fault heals."""
        self._injected.kept.enter_context(hook)


def _refuse_if_malformed(fault: type[Fault]) -> None:
    if fault.inject is Fault.inject:
        raise malformed(fault, "has no inject method", _INJECT)
    if inspect.iscoroutinefunction(fault.inject) or inspect.isasyncgenfunction(fault.inject):
        raise malformed(fault, "has an async inject method, but injecting takes no time", _INJECT)
    if len(inspect.signature(fault.inject).parameters) != 2:
        raise malformed(fault, "has an inject method with the wrong parameters", _INJECT)
    if not inspect.ismethod(fault.strategy) or len(inspect.signature(fault.strategy).parameters) != 1:
        raise malformed(
            fault, "has a strategy that is not a class method of the scenario", _STRATEGY.format("host")
        )
    try:
        msgspec.inspect.type_info(fault)
    except (NameError, TypeError) as error:
        fix = "    field: TYPE  # str, int, float, bool, a Literal, or a list of those"
        raise malformed(fault, f"has a field of a type that a scenario cannot give ({error})", fix) from error
    for name, values in fault._choices.items():
        if name not in fault.__dataclass_fields__ or not isinstance(values, list | tuple) or not values:
            raise malformed(
                fault, f"has choices for {name!r} that do not fit", '    choices={"FIELD": [1, 2]}'
            )
    own_strategy = any("strategy" in vars(base) for base in fault.__mro__ if base is not Fault)
    for field in dataclasses.fields(fault):
        if field.name in _STEP_KEYS or hasattr(Fault, field.name) or field.name in Fault.__annotations__:
            raise malformed(
                fault, f"has a field with the reserved name {field.name!r}", f"    my_{field.name}: ..."
            )
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.name not in ("host", *fault._choices) and not own_strategy:
            problem = f"has neither a default for {field.name!r} nor a strategy that draws it"
            raise malformed(fault, problem, _STRATEGY.format(field.name))


class Injection(Protocol):
    """A step that injects a fault."""

    @property
    def fault(self) -> str: ...
    @property
    def fields(self) -> Mapping[str, Any]: ...
    @property
    def lasts(self) -> float | None: ...


def build(step: Injection, scenario: PoolSpec) -> Fault:
    """Make the fault that a step names, and check its fields against the pool. Raises BadInput."""
    kind = FAULTS.find(step.fault)
    try:
        names = [field.name for field in dataclasses.fields(kind)]
        for key in step.fields:
            if key not in names:
                raise ValueError(f"it has no field {key!r}; {did_you_mean(key, names)}")
        if step.lasts is not None and not step.lasts >= 0:
            raise ValueError('`lasts` is a number of seconds that is not negative, or "forever"')
        if step.lasts not in (None, math.inf) and not kind.lasting:
            raise ValueError("it happens once and needs no healing, so it takes no `lasts`")
        fault = msgspec.convert(dict(step.fields), kind)
        check_hosts(getattr(fault, "host", None), scenario)
        fault.validate(scenario)
    except (ValueError, msgspec.ValidationError) as error:
        cause = str(error).replace("Object missing", "missing").replace("`$.", "`")
        raise BadInput(f"fault {step.fault}: {cause}") from error
    return fault


def check_hosts(given: str | list[str] | None, scenario: PoolSpec) -> None:
    names = [host.name for host in scenario.hosts]
    for name in [given] if isinstance(given, str) else given or ():
        if name not in names:
            raise ValueError(f"the pool has no host {name!r}; {did_you_mean(name, names)}")
