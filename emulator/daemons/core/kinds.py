"""The kinds of daemon. The master, the commands, the faults and the quirks all read this one table.

To add a daemon, give it an entry here, and a module in `daemons/` of the same name. That module exports the
daemon's class under the capitalised name: `daemons.startd.Startd`.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ...spec import HostSpec, PoolSpec, Role


class DaemonKind(NamedTuple):
    name: str
    role: Role | None  # the hosts that run it; None if no role decides that
    start_order: int = 0  # its place among the daemons that the master starts; 0 if it is not one of them
    per_job: bool = False  # another daemon starts one for each running job
    unsent_ad_interval: str = ""  # if the emulator does not send its ad: the knob for how often HTCondor does


# The search shrinks a fault towards the kinds that come first.
_TABLE = (
    DaemonKind("master", None),
    DaemonKind("schedd", "submit", start_order=3),
    DaemonKind("shadow", "submit", per_job=True),
    DaemonKind("starter", "execute", per_job=True),
    DaemonKind("startd", "execute", start_order=4),
    DaemonKind("negotiator", "manager", start_order=2, unsent_ad_interval="NEGOTIATOR_UPDATE_INTERVAL"),
    DaemonKind("collector", "manager", start_order=1, unsent_ad_interval="COLLECTOR_UPDATE_INTERVAL"),
    DaemonKind("defrag", None, start_order=5),
)
KINDS = {kind.name: kind for kind in _TABLE}
LASTING = tuple(kind.name for kind in _TABLE if not kind.per_job)
# The daemons that a master can start, in the order in which it starts them.
STANDING = tuple(kind.name for kind in sorted(_TABLE, key=lambda kind: kind.start_order) if kind.start_order)


def of_role(role: str) -> list[str]:
    """The daemons that run on a host because it has this role."""
    return [kind.name for kind in _TABLE if kind.role == role]


def _lists(settings: Mapping[str, str], name: str) -> bool:
    listed = settings.get("MASTER.DAEMON_LIST", settings.get("DAEMON_LIST", ""))
    return name in re.findall(r"[^\s,]+", listed.lower())


def standing_on(host: HostSpec, pool: PoolSpec, settings: Mapping[str, str] | None = None) -> list[str]:
    """The daemons that the host's master keeps running, in their starting order.

    A daemon of no role runs where DAEMON_LIST names it. If the manager's list does, it runs only there, since
    a file that all hosts share is not meant to start one on each. `settings` replace the host's first ones.
    """

    def runs(kind: DaemonKind) -> bool:
        if kind.role is not None:
            return kind.role in host.roles
        if not _lists(host.settings if settings is None else settings, kind.name):
            return False
        manager = next(other for other in pool.hosts if "manager" in other.roles)
        return host.name == manager.name or not _lists(manager.settings, kind.name)

    return [name for name in STANDING if runs(KINDS[name])]


def running_on(host: HostSpec, pool: PoolSpec) -> list[str]:
    """Every kind of daemon that can run on the host."""
    standing = standing_on(host, pool)
    return [name for name, kind in KINDS.items() if name in ("master", *standing) or kind.role in host.roles]
