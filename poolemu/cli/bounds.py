"""The options that set what the liveness properties tolerate, and how far a run is played."""

import re
from typing import Any

import attrs
from cyclopts import Parameter

from ..emulator.errors import BadInput
from ..properties.scenarios.scenario import Bounds
from ..properties.scenarios.workloads import quantities

_MOST = 10**9


def seconds_in(option: str, text: str) -> float:
    """Read an option's time. Here a number may end in a point, and the last may lack its unit, as in 1m30."""
    spelt_out = re.sub(r"(?<=\d)$", "s", re.sub(r"(?<=\d)\.(?!\d)", "", text.strip()))
    try:
        return quantities.seconds(spelt_out)
    except ValueError as error:
        raise BadInput(f"{option} {text}: give {error}") from error


@Parameter(name="*", group="Bounds, in place of the scenario's")
@attrs.frozen(kw_only=True)
class BoundOptions:
    """
    Parameters
    ----------
    retries
        How often a job may be started, or held and released, with no cap in sight. By default 10.
    capped_retries
        How many tries are played of a job whose retries are capped. By default 1000.
    command_tries
        How many failures in a row of one command break commands-complete. By default 3.
    wait
        How long a job may wait for no stated reason, such as 30m. By default from the pool's timers.
    horizon
        How far off a job's end or a policy may be, and still be waited for. By default 366d.
    cleanup
        A nearer horizon for the hold or removal of a job that is not running, such as 1d.
    """

    retries: int | None = None
    capped_retries: int | None = None
    command_tries: int | None = None
    wait: str | None = None
    horizon: str | None = None
    cleanup: str | None = None

    def over(self, bounds: Bounds) -> Bounds:
        """Return the bounds with the options that were given put in. Raises BadInput."""
        for name, given in attrs.asdict(self).items():
            if given is not None:
                option = f"--{name.replace('_', '-')}"
                value: Any = seconds_in(option, given) if isinstance(given, str) else given
                if not 1 <= value <= _MOST:
                    raise BadInput(
                        f"{option} {given}: give from 1 to {_MOST:,}{' s' * isinstance(given, str)}"
                    )
                bounds = attrs.evolve(bounds, **{name: value})
        return bounds
