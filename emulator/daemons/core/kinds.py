"""The kinds of daemon. The master, the commands, the faults and the quirks all read this one table.

To add a daemon, give it an entry here, and a module in `daemons/` of the same name. That module exports the
daemon's class under the capitalised name: `daemons.startd.Startd`.
"""

from collections.abc import Collection
from typing import NamedTuple

from ...spec import Role


class DaemonKind(NamedTuple):
    name: str
    role: Role | None  # the hosts that run it; None for every host
    start_order: int = 0  # its place among the daemons that the master starts; 0 if it is not one of them
    per_job: bool = False  # another daemon starts one for each running job


# The search shrinks a fault towards the kinds that come first.
_TABLE = (
    DaemonKind("master", None),
    DaemonKind("schedd", "submit", start_order=3),
    DaemonKind("shadow", "submit", per_job=True),
    DaemonKind("starter", "execute", per_job=True),
    DaemonKind("startd", "execute", start_order=4),
    DaemonKind("negotiator", "manager", start_order=2),
    DaemonKind("collector", "manager", start_order=1),
)
KINDS = {kind.name: kind for kind in _TABLE}
# The daemons that a master can start, in the order in which it starts them.
STANDING = tuple(kind.name for kind in sorted(_TABLE, key=lambda kind: kind.start_order) if kind.start_order)


def of_role(role: str) -> list[str]:
    """The daemons that run on a host because it has this role."""
    return [kind.name for kind in _TABLE if kind.role == role]


def standing_on(roles: Collection[Role]) -> list[str]:
    """The daemons that the master of a host with these roles keeps running, in their starting order."""
    return [name for name in STANDING if KINDS[name].role in roles]
