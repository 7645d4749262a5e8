"""The negotiator's copy of the slot ads, sorted into kinds.

An attribute is watched once any expression has referred to it. Two slots are of one kind if they agree on
every watched attribute. A job that matches one slot therefore matches all of that kind, and the cost of a
cycle grows with the number of kinds. When a job refers to a new attribute, the slots are sorted again.

What an ad's expressions refer to depends only on its shape: which watched attributes it has, and the text of
those that are expressions. So each shape of slot and of job is studied once, and no pair of them is.
"""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ...classads.ads import MARK, Ad, Value, is_expr
from ...classads.evaluation import attribute, number, reads_clock, references
from ...jobs.sizes import Size, needs_of, room_of
from ...messages import directory
from .matching import Verdict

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
# The negotiator adds these to a claimed slot. They change though the slot does not.
_OF_HOLDER = frozenset(
    """remoteuserprio remoteuserfloor remoteuserresourcesinuse remotegroup remotegroupquota
    remotegroupresourcesinuse""".split()
)
_EVAL = re.compile(r"\beval\s*\(", re.I)
_MOST_SHAPES = 10_000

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


def _shape(values: Iterable[Any]) -> Key:
    return tuple(
        [value if type(value) is str and value.startswith(MARK) else value is None for value in values]
    )


class Traits(NamedTuple):
    """What an ad's expressions read besides the two ads. A verdict that depends on either is not kept."""

    reads_clock: bool
    reads_holder: bool


def _traits(expressions: Iterable[Value], ad: Ad, reached: Iterable[str]) -> Traits:
    clock = any(reads_clock(value, ad) for value in expressions)
    return Traits(clock, not _OF_HOLDER.isdisjoint(map(str.lower, reached)))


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
        self.user = _first(ad, _HOLDER[2:]) if self.claimed else ""  # the submitter that is charged
        self.holder = holder_of(ad)
        self.limits = ",".join(ad[name] for name in _LIMITS if isinstance(ad.get(name), str))
        self.retires = retires(ad)
        self.weight = weight_of(ad, now)
        self.partitionable = ad.get("PartitionableSlot") is True
        self.full = self.partitionable and ad.get("Cpus") == 0  # WithinResourceLimits refuses every job


class Slots:
    def __init__(self, tie_order: Callable[[str], Any]) -> None:
        """`tie_order` gives the key that orders slots which rank alike, from a slot's name."""
        self.tie_order = functools.lru_cache(maxsize=16_384)(tie_order)
        self.ads: dict[str, Ad] = {}
        self.claim_ids: dict[str, str] = {}
        self._spellings: dict[str, str] = {}  # every attribute that any slot has had, with its lower case
        self._kinds: dict[Key, Kind] = {}
        self._kind_of: dict[str, Kind] = {}
        self._unsorted: dict[str, None] = {}
        self._job_spellings: dict[str, str] = {}  # the same for jobs
        self.reset((), (), ())

    def reset(self, of_kinds: Sequence[Value], of_ranks: Sequence[Value], of_slots: Sequence[Value]) -> None:
        """Forget the kinds. The negotiator evaluates `of_kinds` once a kind, and `of_slots` for each slot.

        `of_ranks` are those of `of_kinds` that rank a slot.
        """
        self._of_kinds, self._of_ranks, self._of_slots = of_kinds, of_ranks, of_slots
        self._watched = {name.lower() for name in _ALWAYS_WATCHED}
        self._significant: dict[str, str] = {}
        self._sort_again()

    def _sort_again(self) -> None:
        self._columns = {name: None for name, lower in self._spellings.items() if lower in self._watched}
        self._kinds, self._kind_of, self._unsorted = {}, {}, dict.fromkeys(self.ads)
        self._shapes: dict[Key, Traits] = {}
        self._rank_inputs: set[str] = set()  # what the negotiator's ranks may read in a job
        self._computed: set[str] = set()  # the watched attributes that are an expression in some slot
        self._forget_jobs()

    def _forget_jobs(self) -> None:
        self._job_columns = [name for name, lower in self._job_spellings.items() if lower in self._watched]
        self._job_shapes: dict[Key, tuple[Traits, list[int]]] = {}  # with the columns of the rank key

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
            elif not self._columns.keys().isdisjoint(change) or (
                _RETIREMENT in change
                and name in self._kind_of
                and retires(self.ads[name]) != self._kind_of[name].retires
            ):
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
                if (traits := self._shapes.get(shape := _shape(values)) or self._study(ad, shape)) is None:
                    continue
                kind = self._kinds[key] = Kind(key, dict(ad), traits, now)
            if self._kind_of.get(name) is not kind:
                self._leave_kind(name)
                kind.members[name] = None
                self._kind_of[name] = kind
        return list(self._kinds.values())

    def _study(self, ad: Ad, shape: Key) -> Traits | None:
        """Watch the attributes that a new shape of slot refers to. Return None if one of them is new."""
        own = [value for value in map(ad.get, self._columns) if value is not None and is_expr(value)]
        reached = [found for value in (*own, *self._of_kinds) for found in references(value, ad)]
        for found in *reached, *(found for value in self._of_slots for found in references(value, ad)):
            if found.value is None and found.name.lower() not in _NOT_OF_JOBS:
                self._significant.setdefault(found.name.lower(), found.name)
        if self.watch(found.name for found in reached):
            return None
        ranked = (found for value in self._of_ranks for found in references(value, ad))
        inputs = {found.name.lower() for found in ranked if found.value is None}
        if any(_EVAL.search(str(value)) for value in (*own, *self._of_ranks)):
            inputs = set(self._watched)
        computed = {name.lower() for name in self._columns if is_expr(ad.get(name))}
        if not (inputs <= self._rank_inputs and computed <= self._computed):
            self._rank_inputs |= inputs
            self._computed |= computed
            self._forget_jobs()
        if len(self._shapes) >= _MOST_SHAPES:
            self._shapes.clear()
        self._shapes[shape] = _traits((*own, *self._of_kinds), ad, (found.name for found in reached))
        return self._shapes[shape]

    def significant(self) -> list[str]:
        """The job attributes that the slots and the negotiator refer to."""
        return [self._significant[lower] for lower in sorted(self._significant)]

    def study_job(self, job: Ad) -> JobKind | None:
        """Watch what the job refers to. Return None if that is new, so the slots must be sorted again."""
        if not job.keys() <= self._job_spellings.keys():
            self._job_spellings.update({name: name.lower() for name in job})
            self._forget_jobs()
        values = tuple(map(job.get, self._job_columns))
        if (shape := _shape(values)) not in self._job_shapes:
            own = [value for value in values if value is not None and is_expr(value)]
            reached = [found.name for value in own for found in references(value, job)]
            if self.watch([*reached, *self._spellings] if any(map(_EVAL.search, map(str, own))) else reached):
                return None
            if len(self._job_shapes) >= _MOST_SHAPES:
                self._job_shapes.clear()
            self._job_shapes[shape] = _traits(own, job, reached), self._ranking_columns(job)
        traits, columns = self._job_shapes[shape]
        rank_key = tuple([(column, values[column], type(values[column])) for column in columns])
        return JobKind((values, tuple(map(type, values))), rank_key, needs_of(job), traits)

    def _ranking_columns(self, job: Ad) -> list[int]:
        """The watched attributes that the job has, and on which any slot's ranks can depend."""
        present = {at: name for at, name in enumerate(self._job_columns) if name in job}
        roots = [name for name in present.values() if name == "Rank" or name.lower() in self._rank_inputs]
        reached = [found for name in roots for found in references(job[name], job)]
        # A slot's expression could refer back to any attribute of the job.
        if any(found.value is None and found.name.lower() in self._computed for found in reached) or any(
            _EVAL.search(str(value)) for value in job.values()
        ):
            return list(present)
        read = {name.lower() for name in (*roots, *(found.name for found in reached))}
        return [at for at, name in present.items() if name.lower() in read]
