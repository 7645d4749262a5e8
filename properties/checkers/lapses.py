"""Reporting a broken promise of the daemons, unless a trouble explains it."""

import math
from collections.abc import Collection, Sequence

from ..base import Property
from ..running.observer import Observer
from ..running.troubles import BLOCKED_S, DELAYS, OF_A_RUN, Trouble
from .expressions import A_DAEMONS_BUG


def lapse(
    checker: Property,
    message: str,
    hosts: Sequence[str],
    since: float,
    job: str = "",
    harms: Collection[str] = OF_A_RUN,
    until: float = math.inf,
) -> None:
    """`since` is when the promise was made. A trouble counts if it touched the hosts up to `until`."""
    if not checker.exempt(checker.observer.troubles.find(hosts, since - BLOCKED_S, harms, until)):
        checker.fail(message, [job] if job else [], hosts, A_DAEMONS_BUG)


def ad_lingers_s(observer: Observer) -> float:
    """Return how long the collector may keep an ad that nobody renews. Each reconfig puts its sweep off."""
    manager = observer.pool.manager
    lifetime_s = manager.config("collector").int("CLASSAD_LIFETIME")
    sweeps = 2
    while (
        more := 2 + observer.troubles.reconfigs(manager.name, observer.pool.now - sweeps * lifetime_s)
    ) > sweeps:
        sweeps = more
    return sweeps * lifetime_s


def stale_ads(observer: Observer, host: str, lingers_s: float = 0) -> Trouble | None:
    """Return a trouble for which the collector may still have wrong ads of the host's slots.

    A lost update is made good once the startd has noticed, and its next update is due. The ad of a slot that
    is gone stays for `lingers_s` more, and one that a wrong clock has dated stays longer by that error.
    """
    pool, troubles = observer.pool, observer.troubles
    config, hosts = pool.hosts[host].config("startd"), (host, pool.manager.name)
    mended_s = config.int("UPDATE_INTERVAL") + max(config.int("TCP_KEEPALIVE_INTERVAL"), 1) + 2 * BLOCKED_S
    since = pool.now - lingers_s - mended_s
    return troubles.find(hosts, since, DELAYS | {"clock", "master", "collector"}) or troubles.find(
        hosts[1:], since - observer.clock_jump_s, {"clock"}
    )
