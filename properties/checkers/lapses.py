"""Reporting a broken promise of the daemons, unless a trouble explains it."""

from collections.abc import Collection, Sequence

from ..base import Property
from ..running.troubles import BLOCKED_S, OF_A_RUN
from .expressions import A_DAEMONS_BUG


def lapse(
    checker: Property,
    message: str,
    hosts: Sequence[str],
    since: float,
    job: str = "",
    harms: Collection[str] = OF_A_RUN,
) -> None:
    """`since` is when the promise was made. A trouble counts if it touched these hosts from then on."""
    if not checker.exempt(checker.observer.troubles.find(hosts, since - BLOCKED_S, harms)):
        checker.fail(message, [job] if job else [], hosts, A_DAEMONS_BUG)
