"""The negotiator's copy of the slot ads, sorted into kinds.

An attribute is watched once any expression has referred to it. Two slots are of one kind if they agree on
every watched attribute. A job that matches one slot therefore matches all of that kind, and the cost of a
cycle grows with the number of kinds. When a job refers to a new attribute, the slots are sorted again.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ...classads.ads import Ad, Value, is_expr
from ...classads.evaluation import attribute, number, references
from ...messages import directory

_HOLDER = ("PreemptingAccountingGroup", "PreemptingUser", "AccountingGroup", "RemoteUser")
_LIMITS = ("ConcurrencyLimits", "PreemptingConcurrencyLimits")
_ALWAYS_WATCHED = (
    *_HOLDER, *_LIMITS, "State", "Activity", "Requirements", "Rank", "CurrentRank", "PreemptingRank",
    "SlotWeight", "PartitionableSlot", "DynamicSlot", "Cpus",
)  # fmt: skip
_RETIREMENT = "RetirementTimeRemaining"
# An attribute that a slot refers to and lacks is taken for an attribute of jobs, unless it is one of these.
_NOT_OF_JOBS = frozenset(
    """
    dslotid dynamicslot jobcurrentstartdate jobstate kflops lastheardfrom machinelastmatchtime mips offline
    partitionableslot remoteowner remoteuser remoteuserfloor remoteuserprio remoteuserresourcesinuse slotid
    submitteruserprio submitteruserresourcesinuse submittorprio totaljobruntime remotegroupresourcesinuse
    submittergroupresourcesinuse
    """.split()
)

Key = tuple[Any, ...]


def _first(ad: Ad, names: Sequence[str]) -> str:
    return next((ad[name] for name in names if isinstance(ad.get(name), str)), "")


def holder_of(ad: Ad) -> str:
    """The submitter that a new match with the slot would displace, or "" if there is none."""
    return _first(ad, _HOLDER)


def weight_of(ad: Ad, now: int) -> float:
    weight = number(attribute(ad, "SlotWeight", now=now), 1)
    return weight if weight >= 0 else 1


def retires(ad: Ad) -> bool:
    return number(ad.get(_RETIREMENT)) > 0


class Kind:
    """Slots that no expression can tell apart."""

    def __init__(self, key: Key, ad: Ad, now: int) -> None:
        self.key = key
        self.ad = ad  # one member's ad; all members agree on the watched attributes
        self.members: dict[str, None] = {}
        self.verdicts: dict[Key, Any] = {}  # by the kind of job
        self.claimed = ad.get("State") in ("Claimed", "Preempting")
        self.user = _first(ad, _HOLDER[2:]) if self.claimed else ""  # the submitter that is charged
        self.holder = holder_of(ad)
        self.limits = ",".join(ad[name] for name in _LIMITS if isinstance(ad.get(name), str))
        self.retires = retires(ad)
        self.weight = weight_of(ad, now)
        self.partitionable = ad.get("PartitionableSlot") is True
        self.full = self.partitionable and ad.get("Cpus") == 0  # WithinResourceLimits refuses every job


class Slots:
    def __init__(self, tie_order: Callable[[str], Any]) -> None:
        self.tie_order = tie_order  # gives the key that orders slots which rank alike, from a slot's name
        self.ads: dict[str, Ad] = {}
        self.claim_ids: dict[str, str] = {}
        self._spellings: dict[str, str] = {}  # every attribute that any slot has had, with its lower case
        self._kinds: dict[Key, Kind] = {}
        self._kind_of: dict[str, Kind] = {}
        self._unsorted: dict[str, None] = {}
        self.reset((), ())

    def reset(self, of_kinds: Sequence[Value], of_slots: Sequence[Value]) -> None:
        """Forget the kinds. The negotiator evaluates `of_kinds` once a kind, and `of_slots` for each slot."""
        self._of_kinds, self._of_slots = of_kinds, of_slots
        self._watched = {name.lower() for name in _ALWAYS_WATCHED}
        self._significant: dict[str, str] = {}
        self._sort_again()

    def _sort_again(self) -> None:
        self._columns = {name: None for name, lower in self._spellings.items() if lower in self._watched}
        self._kinds, self._kind_of, self._unsorted = {}, {}, dict.fromkeys(self.ads)

    def watch(self, names: Iterable[str]) -> bool:
        """Watch these attributes. Return True if one is new, so that the slots must be sorted again."""
        new = {name.lower() for name in names} - self._watched
        if new:
            self._watched |= new
            self._sort_again()
        return bool(new)

    def apply(self, changes: directory.Changes) -> None:
        for name in list(self.ads) if changes.whole else changes.gone:
            if self.ads.pop(name, None) is not None:
                self.claim_ids.pop(name, None)
                self._unsorted.pop(name, None)
                self._leave_kind(name)
        for name, change in changes.slots.items():
            if name not in self.ads:
                self.ads[name] = {}
                self._unsorted[name] = None
            directory.patch(self.ads[name], change)
            if not change.keys() <= self._spellings.keys():
                self._spellings.update({attribute: attribute.lower() for attribute in change})
                self._sort_again()
            elif _RETIREMENT in change or not self._columns.keys().isdisjoint(change):
                self._unsorted[name] = None
        self.claim_ids.update(changes.claim_ids)

    def _leave_kind(self, name: str) -> None:
        if kind := self._kind_of.pop(name, None):
            del kind.members[name]
            if not kind.members:
                del self._kinds[kind.key]

    def kinds(self, now: int) -> list[Kind]:
        while self._unsorted:
            name, _ = self._unsorted.popitem()
            ad = self.ads[name]
            values = tuple(map(ad.get, self._columns))
            # The types are in the key because 1, 1.0 and True are equal in Python and not in ClassAds.
            key = (retires(ad), values, tuple(map(type, values)))
            kind = self._kinds.get(key)
            if kind is None:
                if self._study(ad):
                    continue
                kind = self._kinds[key] = Kind(key, dict(ad), now)
            if self._kind_of.get(name) is not kind:
                self._leave_kind(name)
                kind.members[name] = None
                self._kind_of[name] = kind
        return list(self._kinds.values())

    def _study(self, ad: Ad) -> bool:
        """Watch the attributes that a new kind of slot refers to. Return True if one of them is new."""
        own = [value for value in map(ad.get, self._columns) if value is not None and is_expr(value)]
        reached = [found for value in (*own, *self._of_kinds) for found in references(value, ad)]
        for found in *reached, *(found for value in self._of_slots for found in references(value, ad)):
            if found.value is None and found.name.lower() not in _NOT_OF_JOBS:
                self._significant.setdefault(found.name.lower(), found.name)
        return self.watch(found.name for found in reached)

    def significant(self) -> list[str]:
        """The job attributes that the slots and the negotiator refer to."""
        return [self._significant[lower] for lower in sorted(self._significant)]

    def key_of(self, job: Ad) -> Key:
        """A key that two jobs share if they agree on every watched attribute."""
        watched = self._watched
        return tuple((name, value, type(value)) for name, value in job.items() if name.lower() in watched)
