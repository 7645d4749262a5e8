"""The base class of every property, whether it is bundled or comes from a plugin."""

from __future__ import annotations

import functools
import inspect
import typing
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from ..emulator.journal import Event, JobQueued
from ..emulator.messages import Message
from ..emulator.world.network import Sent
from ..faults.registry import malformed
from .registry import PROPERTIES
from .scenarios.scenario import Scenario, Violation

if TYPE_CHECKING:
    from ..emulator.pool import Pool
    from .running.observer import Observer

# One cause can break a property for every job of a large queue.
MAX_VIOLATIONS_OF_A_KIND = 100
SMALL_RUN_JOBS = 100
_HANDLER = """\
    def {}(self, event: poolemu.JobEvent):
        self.check(event.code != 4, "what went wrong", jobs=[event.job], advice="what to change")"""


class PropertyBroken(AssertionError):
    """A test's pool broke a property."""


class Property:
    """Subclass this with `name=`. Each `on_*` method is called with the events of its annotated type.

    One instance watches one run. With `liveness=True`, it is not judged in a run that `until` cuts short.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    liveness: ClassVar[bool]
    _by_default: ClassVar[bool] = True  # if false, it is judged only where it is asked for
    _needs: ClassVar[tuple[Callable[[Observer], object], ...]] = ()  # trackers, for `Observer.shared`
    _small: ClassVar[bool] = False  # it is one of STEP_BY_STEP, and stops watching after SMALL_RUN_JOBS jobs
    _handlers: ClassVar[dict[str, Any]]  # by method: a class of events, or `Sent` of some messages

    pool: Pool
    scenario: Scenario
    _observer: Observer
    _checks = 0

    def __init_subclass__(
        cls,
        name: str | None = None,
        liveness: bool = False,
        by_default: bool | None = None,
        small: bool = False,
    ) -> None:
        cls._small = small
        if small or by_default is not None:
            cls._by_default = bool(by_default)
        cls._handlers = {method: _event_of(cls, method) for method in dir(cls) if method.startswith("on_")}
        if not cls._handlers and cls.finish is Property.finish:
            raise malformed(cls, "has no on_* method and no finish method", _HANDLER.format("on_job_event"))
        for method, fix in ("__init__", "__init__(self)"), ("finish", "finish(self)"):
            function = getattr(cls, method)
            if inspect.isfunction(function) and not _is_plain(function, 1):
                raise malformed(
                    cls, f"has a {method} that is async, yields or takes arguments", f"    def {fix}:"
                )
        cls.summary = PROPERTIES.add(name, cls)
        cls.name, cls.liveness = str(name), liveness

    def _watch(self, observer: Observer) -> None:
        self.pool, self.scenario, self._observer = observer.pool, observer.scenario, observer
        self._failures: Counter[str] = Counter()
        for tracker in self._needs:
            observer.shared(tracker)
        if self._small:
            self.pool.journal.subscribe(JobQueued, self._count_job)
        self._connect(self.pool.journal.subscribe, self.pool.network.overhear)

    def _connect(self, to_event: Callable[..., None], to_message: Callable[..., None]) -> None:
        for method, kind in self._handlers.items():
            if isinstance(kind, type) and issubclass(kind, Event):
                to_event(kind, getattr(self, method))
            else:
                named = typing.get_args(kind)
                for message in (typing.get_args(named[0]) or named) if named else Message.__subclasses__():
                    to_message(message, getattr(self, method))

    def _count_job(self, event: JobQueued) -> None:
        if len(self._observer.ads) > SMALL_RUN_JOBS:
            self.pool.journal.unsubscribe(JobQueued, self._count_job)
            self._connect(self.pool.journal.unsubscribe, self.pool.network.stop_overhearing)
            vars(self)["finish"] = lambda: None  # it has missed the rest of the run
            self._checks = self._failures.total()  # so it is shown as unexercised, and not as passed

    # A cached property, so that a plugin may have an attribute of its own by this name.
    @functools.cached_property
    def observer(self) -> Observer:
        """What anybody who watches the pool knows of the run so far."""
        return self._observer

    def finish(self) -> None:
        """Called once, when the run is over."""

    def check(
        self,
        holds: bool,
        message: str,
        *,
        jobs: Iterable[str] = (),
        hosts: Iterable[str] = (),
        advice: str = "",
    ) -> None:
        """Count one check, and report a violation unless it `holds`.

        A property that makes no check in a run is shown as unexercised.
        `jobs` are named as events name them, and `advice` says what to change.
        """
        self._checks += 1
        if not holds:
            Property.fail(self, message, jobs, hosts, advice)

    def checked(self, count: int = 1) -> None:
        """Count checks that held. With `fail`, it saves making a message that is seldom needed."""
        self._checks += count

    def exempt(self, trouble: object) -> bool:
        """Call on a lapse, with the trouble that explains it or None. Return whether there is one."""
        if trouble:
            self._observer.exemptions[self.name] += 1
        return bool(trouble)

    def fail(
        self,
        message: str,
        jobs: Iterable[str] = (),
        hosts: Iterable[str] = (),
        advice: str = "",
        known: str = "",
        at: float | None = None,
    ) -> None:
        """Report a violation. If HTCondor does this by design, `known` is its name in `KNOWN`."""
        self._failures[known] += 1
        self._checks = self._checks or 1
        if self._failures[known] <= MAX_VIOLATIONS_OF_A_KIND:
            at = self.pool.now if at is None else at
            where = tuple(dict.fromkeys(hosts))
            self._observer.found.append(Violation(self.name, at, message, tuple(jobs), where, advice, known))
        elif not known:
            self._observer.unlisted.setdefault(self.name, []).extend(jobs)


def _is_plain(function: object, parameters: int) -> bool:
    """Whether it is an ordinary function. A generator or a coroutine would never run, and so never fail."""
    return (
        inspect.isfunction(function)
        and not (inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function))
        and len(inspect.signature(function).parameters) == parameters
    )


def _event_of(checker: type[Property], method: str) -> Any:
    function = getattr(checker, method)
    if not _is_plain(function, 2):
        raise malformed(
            checker, f"has an {method} that is not a plain method of one event", _HANDLER.format(method)
        )
    try:
        kind = list(inspect.signature(function, eval_str=True).parameters.values())[1].annotation
    except (NameError, AttributeError):
        kind = None
    is_event = isinstance(kind, type) and issubclass(kind, Event) and kind is not Event
    if not (is_event or (typing.get_origin(kind) or kind) is Sent):
        raise malformed(checker, f"does not say which events {method} takes", _HANDLER.format(method))
    return kind
