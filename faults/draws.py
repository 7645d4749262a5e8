"""Pieces of the faults' strategies. Each lists its simplest values first, since shrinking goes that way."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from ..emulator import messages
from ..emulator.daemons.core.kinds import KINDS, running_on
from ..emulator.spec import PoolSpec

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from hypothesis.strategies import SearchStrategy

T = TypeVar("T")


class _Strategies(Protocol):
    def fixed_dictionaries(self, mapping: Mapping[str, Any]) -> SearchStrategy[dict[str, Any]]: ...
    def sampled_from(self, elements: Sequence[T]) -> SearchStrategy[T]: ...
    def one_of(self, *strategies: SearchStrategy[T]) -> SearchStrategy[T]: ...


def st() -> _Strategies:
    """Return Hypothesis's strategies. The import is late, since playing a scenario does not need it."""
    from hypothesis import strategies

    return cast(_Strategies, strategies)


def host_names(scenario: PoolSpec, role: str | None = None) -> SearchStrategy[str]:
    return choice([host.name for host in scenario.hosts if role is None or role in host.roles])


def choice(choices: Sequence[T]) -> SearchStrategy[T]:
    """Draw one of the choices. If there are none, the strategy is empty."""
    return st().sampled_from(choices) if choices else st().one_of()


def fields(**choices: Sequence[Any] | SearchStrategy[Any]) -> SearchStrategy[dict[str, Any]]:
    """Draw each field from its list or its strategy. A field drawn as None is left out."""
    drawn = {name: choice(one) if isinstance(one, list | tuple) else one for name, one in choices.items()}
    return st().fixed_dictionaries(drawn).map(_without_none)


def _without_none(drawn: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in drawn.items() if value is not None}


def merged(*parts: SearchStrategy[dict[str, Any]]) -> SearchStrategy[dict[str, Any]]:
    numbered = st().fixed_dictionaries({str(number): part for number, part in enumerate(parts)})
    return numbered.map(
        lambda drawn: {name: value for part in drawn.values() for name, value in part.items()}
    )


def daemons(scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
    """Draw a host and a daemon that it runs. All kinds of daemon are equally likely."""
    running = {host.name: running_on(host, scenario) for host in scenario.hosts}
    hosts = {kind: [name for name in running if kind in running[name]] for kind in KINDS if kind != "master"}
    return st().one_of(*(fields(host=names, daemon=[kind]) for kind, names in hosts.items() if names))


def _named(*prefixes: str) -> list[str]:
    return [name for prefix in prefixes for name in messages.NAMES if name.startswith(prefix)]


def moments() -> SearchStrategy[dict[str, Any]]:
    """Draw a message and a count. Messages that start or end a job, or change the queue, are likelier."""
    job_end = _named("JOB_EXIT", "FILETRANS_DOWNLOAD", "QMGMT_WRITE")
    queue_change = _named("ACT_ON_JOBS", "COMMIT_TRANSACTION")
    job_start = _named(
        "REQUEST_CLAIM", "ACTIVATE_CLAIM", "GET_JOB_INFO", "FILETRANS_UPLOAD", "BEGIN_EXECUTION"
    )
    names = st().one_of(*map(choice, (job_end, queue_change, job_start, list(messages.NAMES))))
    return fields(message=names, nth=[None, None, None, 2, 3, 5])


def now_or_at_a_message() -> SearchStrategy[dict[str, Any]]:
    return st().one_of(fields(), moments())
