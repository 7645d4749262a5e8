"""A kind of slot, and a kind of job: those that no expression can tell apart. `slots.py` sorts them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...classads.ads import Ad, is_expr
from ...classads.evaluation import attribute, number
from ...jobs.sizes import Size, room_of
from .matching import Verdict

HOLDER = ("PreemptingAccountingGroup", "PreemptingUser", "AccountingGroup", "RemoteUser")
LIMITS = ("ConcurrencyLimits", "PreemptingConcurrencyLimits")
RETIREMENT = "RetirementTimeRemaining"

Key = tuple[Any, ...]


def _first(ad: Ad, names: Sequence[str]) -> str:
    return next((ad[name] for name in names if isinstance(ad.get(name), str)), "")


def holder_of(ad: Ad) -> str:
    """The submitter that a new match with the slot would displace, or "" if there is none."""
    return _first(ad, HOLDER)


def weight_of(ad: Ad, now: int) -> float:
    weight = number(attribute(ad, "SlotWeight", now=now), 1)
    return weight if weight >= 0 else 1


def retires(ad: Ad) -> bool:
    return number(ad.get(RETIREMENT)) > 0


class Traits(NamedTuple):
    """What an ad's expressions read besides the two ads. A verdict that depends on either is not kept."""

    reads_clock: bool
    reads_holder: bool


class JobKind(NamedTuple):
    key: Key  # two jobs share it if they agree on every watched attribute
    rank_key: Key  # two jobs share it if they agree on all that ranks a slot
    needs: Size
    traits: Traits


class Kind:
    """Slots that no expression can tell apart."""

    def __init__(self, key: Key, ad: Ad, traits: Traits, now: int) -> None:
        self.key, self.traits = key, traits
        self.ad = ad  # one member's ad; all members agree on the watched attributes
        self.members: dict[str, None] = {}
        self.verdicts: dict[Key, Verdict | None] = {}  # by the kind of job
        self.ranks: dict[Key, tuple[float, ...]] = {}  # by a job's rank key
        self.room = room_of(ad)
        current = number(ad.get("PreemptingRank"), number(ad.get("CurrentRank")))
        self.prefers_no_job = not is_expr(ad.get("Rank")) and number(ad.get("Rank")) <= current  # to its own
        self.claimed = ad.get("State") in ("Claimed", "Preempting")
        self.user = _first(ad, HOLDER[2:]) if self.claimed else ""  # the submitter that is charged
        self.holder = holder_of(ad)
        self.limits = ",".join(ad[name] for name in LIMITS if isinstance(ad.get(name), str))
        self.retires = retires(ad)
        self.weight = weight_of(ad, now)
        self.partitionable = ad.get("PartitionableSlot") is True
        self.full = self.partitionable and ad.get("Cpus") == 0  # WithinResourceLimits refuses every job
