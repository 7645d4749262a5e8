"""A resolved scenario: a pool and the steps to play on it.

The search draws scenarios, and a trace stores one.
"""

from typing import Any

import attrs

from ...emulator.spec import PoolSpec
from .workload import Workload


@attrs.frozen
class Run:
    """A step that runs a condor_* command, mkdir, touch, chmod or useradd.

    By default it runs on the first submit host, as that host's first user, in the user's home folder.
    """

    at: float
    run: str
    host: str | None = None
    user: str | None = None
    cwd: str | None = None


@attrs.frozen
class Configure:
    """A step that appends `configure` to a host's config and reconfigures the host.

    `settings` are the knobs whose values this changes.
    """

    at: float
    configure: str
    host: str
    settings: dict[str, str] = attrs.Factory(dict)
    origins: dict[str, str] = attrs.Factory(dict)


@attrs.frozen
class Inject:
    """A step that injects a fault, given by its name and fields.

    `lasts` is a number of seconds, infinity for a fault that never heals, or None for one that heals when the
    drain begins.
    """

    at: float
    fault: str
    fields: dict[str, Any] = attrs.Factory(dict)
    lasts: float | None = None


@attrs.frozen
class Look:
    """A step that records the queue and the collector's slots. It sends no message and takes no time."""

    at: float


Step = Run | Configure | Inject | Look


def is_submit(step: Step) -> bool:
    return isinstance(step, Run) and step.run.split()[:1] == ["condor_submit"]


@attrs.frozen
class Bounds:
    """The limits that the liveness properties tolerate.

    If `wait` is None, it is worked out from the pool's timers.
    """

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
    workload: Workload | None = None  # jobs that arrive over time, beside those that the steps submit
    until: float | None = None  # stop here and judge safety only
    bounds: Bounds = Bounds()
    properties: tuple[str, ...] = ()  # those to judge; none means all that are on by default
    also_properties: tuple[str, ...] = ()  # to judge besides those
    rules: tuple[str, ...] = ()  # the site's own promises about the figures
    generated: bool = False  # the search made up the hosts, so the user cannot mend them
    from_options: bool = False  # options built the pool, so advice names options
    from_exec: bool = False  # its steps are what a real client once did to a live pool
    warnings: tuple[str, ...] = ()  # settings that are not modelled


@attrs.frozen
class Violation:
    property: str
    at: float
    message: str
    jobs: tuple[str, ...] = ()  # the jobs concerned, named as in the journal
    hosts: tuple[str, ...] = ()
    advice: str = ""  # what to change
    known: str = ""  # the name of the known behaviour, if HTCondor does this by design
    rule: str = ""  # the site's rule, if that is what broke

    def promise(self) -> str:
        """Return the name of what broke: the property, with the rule if there is one."""
        return f"{self.property}: {self.rule}" if self.rule else self.property


@attrs.frozen
class Trace:
    """A scenario with what happened when it was recorded."""

    scenario: Scenario
    model: str  # the model's version
    digest: str | None  # None if the run is not promised to repeat exactly
    violation: Violation | None = None
    edited: bool = False  # the file differs from what was written
