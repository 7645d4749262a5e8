"""A scenario, resolved: a pool and the steps to play on it. The search draws these and a trace stores one."""

from typing import Any

import attrs

from ...emulator.spec import PoolSpec


@attrs.frozen
class Run:
    """A condor_* command, or mkdir, touch, chmod or useradd. By default on the first submit host, as its
    first user, in that user's home folder."""

    at: float
    run: str
    host: str | None = None
    user: str | None = None
    cwd: str | None = None


@attrs.frozen
class Configure:
    """Append `configure` to a host's config and reconfigure it. `settings` are the knobs that then differ."""

    at: float
    configure: str
    host: str
    settings: dict[str, str] = attrs.Factory(dict)
    origins: dict[str, str] = attrs.Factory(dict)


@attrs.frozen
class Inject:
    """A fault by its name and fields. `lasts` is seconds, infinity for ever, or None until the drain."""

    at: float
    fault: str
    fields: dict[str, Any] = attrs.Factory(dict)
    lasts: float | None = None


@attrs.frozen
class Look:
    """Record the queue and the collector's slots. Sends nothing and takes no time."""

    at: float


Step = Run | Configure | Inject | Look


def is_submit(step: Step) -> bool:
    return isinstance(step, Run) and step.run.split()[:1] == ["condor_submit"]


@attrs.frozen
class Bounds:
    """What the liveness properties tolerate. A `wait` of None follows from the configured timers."""

    retries: int = 10  # starts, or failures to start, of one job
    command_tries: int = 3
    wait: float | None = None  # seconds that the drain goes on without progress
    horizon: float = 366 * 86400  # seconds: a program's end or a policy that is further off is not awaited
    cleanup: float | None = None  # a nearer horizon for the hold or removal of a job that is not running
    capped_retries: int = 1000  # tries that are played of a job whose retries are capped


@attrs.frozen(kw_only=True)
class Scenario(PoolSpec):
    title: str = ""
    steps: tuple[Step, ...] = ()  # in order of `at`
    until: float | None = None  # stop here and judge safety only
    bounds: Bounds = Bounds()
    properties: tuple[str, ...] = ()  # those to judge; none means all that are on by default
    also_properties: tuple[str, ...] = ()  # to judge besides those
    generated: bool = False  # the search made up the hosts, so the user cannot mend them
    from_options: bool = False  # options built the pool, so advice names options
    warnings: tuple[str, ...] = ()  # settings that are not modelled


@attrs.frozen
class Violation:
    property: str
    at: float
    message: str
    jobs: tuple[str, ...] = ()  # the jobs concerned, named as in the journal
    hosts: tuple[str, ...] = ()
    advice: str = ""  # what to change
    known: str = ""  # the kind, where HTCondor does this by design


@attrs.frozen
class Trace:
    """A scenario with what happened when it was recorded."""

    scenario: Scenario
    model: str  # the model's version
    digest: str | None  # None where no digest is promised
    violation: Violation | None = None
    edited: bool = False  # the file differs from what was written
