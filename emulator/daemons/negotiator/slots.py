"""The negotiator's copy of the slot ads, sorted into kinds.

An attribute is watched once any expression has referred to it. Two slots are of one kind if they agree on
every watched attribute. A job that matches one slot therefore matches all of that kind, and the cost of a
cycle grows with the number of kinds. When a job refers to a new attribute, the slots are sorted again.

What an ad's expressions refer to depends only on its shape: which watched attributes it has, and the text of
those that are expressions. So each shape of slot and of job is studied once, and no pair of them is.
"""

import re
from collections.abc import Iterable
from typing import Any

from ...classads.ads import MARK, Ad, Value, is_expr
from ...classads.evaluation import reads_clock, references
from ...jobs.sizes import needs_of
from ...messages import directory
from ..core.listings import Listing, Source
from .census import Census
from .kinds import HOLDER, LIMITS, RETIREMENT, JobKind, Key, Kind, Traits, retires
from .matching import Policy
from .ties import ByName

_ALWAYS_WATCHED = (
    *HOLDER, *LIMITS, "State", "Activity", "Requirements", "Rank", "CurrentRank", "PreemptingRank",
    "SlotWeight", "PartitionableSlot", "DynamicSlot", "Cpus",
)  # fmt: skip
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
_OF_A_TURN = ("submitter", "submittor", "lastrej")
_EVAL = re.compile(r"\beval\s*\(", re.I)
_MOST_SHAPES = 10_000
_AGING = ("LastHeardFrom", "TotalJobRunTime", RETIREMENT)  # besides those that a tick shares


def _shape(values: Iterable[Any]) -> Key:
    return tuple(
        [value if type(value) is str and value.startswith(MARK) else value is None for value in values]
    )


def _traits(expressions: Iterable[Value], ad: Ad, reached: Iterable[str]) -> Traits:
    clock = any(reads_clock(value, ad) for value in expressions)
    return Traits(clock, not _OF_HOLDER.isdisjoint(map(str.lower, reached)))


class Slots:
    def __init__(self, ties: ByName, policy: Policy) -> None:
        self._ties, self.tie_order = ties, ties.key
        self.listings: dict[str, Listing] = {}
        self._sources: dict[int, Source] = {}
        self.claim_ids: dict[str, str] = {}
        # Every attribute that any slot has had, with its lower case.
        self._spellings = {"LastHeardFrom": "lastheardfrom"}
        self._kinds: dict[Key, Kind] = {}
        self._kind_of: dict[str, Kind] = {}
        self._unsorted: dict[str, None] = {}
        self._job_spellings: dict[str, str] = {}  # the same for jobs
        self.reset(policy)

    def reset(self, policy: Policy) -> None:
        """Forget the kinds."""
        self._policy = policy
        self._of_kinds, self._of_ranks, self._of_slots = policy.of_kinds, policy.of_ranks, policy.of_slots
        self._watched = {name.lower() for name in _ALWAYS_WATCHED}
        self._significant: dict[str, str] = {}
        self._listed: list[str] = []  # its values, in order
        self._sort_again()

    def _sort_again(self) -> None:
        self._columns = {name: None for name, lower in self._spellings.items() if lower in self._watched}
        self._kinds, self._kind_of, self._unsorted = {}, {}, dict.fromkeys(self.listings)
        self._census = Census(self._policy)
        self._shapes: dict[Key, Traits] = {}
        self._rank_inputs: set[str] = set()  # what the negotiator's ranks may read in a job
        self._computed: set[str] = set()  # the watched attributes that are an expression in some slot
        self._forget_jobs()

    def _forget_jobs(self) -> None:
        self._job_columns = [name for name, lower in self._job_spellings.items() if lower in self._watched]
        # A token that lasts as long as `study_job` says the same of a job, whatever its submitter's standing
        # and its last refusal. It is None if an expression reads those.
        self.study = None if any(name.startswith(_OF_A_TURN) for name in self._watched) else object()
        self._job_kinds: dict[Key, JobKind] = {}  # those met in this cycle
        self._earlier_job_kinds: dict[Key, JobKind] = {}  # and in the last that met any
        self._job_shapes: dict[Key, tuple[Traits, list[int]]] = {}  # with the columns of the rank key

    def watch(self, names: Iterable[str]) -> bool:
        """Watch these attributes. Return True if one is new, so that the slots must be sorted again."""
        new = {name.lower() for name in names} - self._watched
        if new:
            self._watched |= new
            self._sort_again()
        return bool(new)

    def ad(self, name: str) -> Ad:
        return self.listings[name].ad

    def apply(self, changes: directory.Changes) -> None:
        listings = self.listings
        if self._job_kinds:
            self._earlier_job_kinds, self._job_kinds = self._job_kinds, {}
        for name in list(listings) if changes.whole else changes.gone:
            if listings.pop(name, None) is not None:
                self.claim_ids.pop(name, None)
                self._unsorted.pop(name, None)
                self._leave_kind(name)
        for source, base in changes.bases.items():
            self._sources[source] = Source(base)
            self._is_watched(base)
        for name, change in changes.slots.items():
            source, clocks = changes.sources[name]
            if name not in listings:
                listings[name] = Listing(self._sources[source])
                self._unsorted[name] = None
            listings[name].change(change, clocks)
            if self._is_watched(change) or (
                RETIREMENT in change
                and name in self._kind_of
                and retires(change) != self._kind_of[name].retires
            ):
                self._unsorted[name] = None
        aged = set()  # the sources whose word may have changed a watched attribute
        ages = not self._columns.keys().isdisjoint(_AGING)
        for source, heard in changes.heard.items():
            self._sources[source].heard = heard
            if (heard.tick is not None and self._is_watched(heard.tick.shared)) or ages:
                aged.add(self._sources[source])
        if aged:
            self._unsorted.update({name: None for name, one in listings.items() if one.source in aged})
        self.claim_ids.update(changes.claim_ids)
        self._ties.hold(len(self.listings))

    def _is_watched(self, change: Ad) -> bool:
        """Whether the change has a watched attribute. If it has a new one, the slots are sorted again."""
        if not change.keys() <= self._spellings.keys():
            self._spellings.update({attribute: attribute.lower() for attribute in change})
            self._sort_again()
        return not self._columns.keys().isdisjoint(change.keys())

    def _leave_kind(self, name: str) -> None:
        if kind := self._kind_of.pop(name, None):
            del kind.members[name]
            self._census.add(kind, -1)
            if not kind.members:
                del self._kinds[kind.key]

    def kinds(self, now: int) -> list[Kind]:
        self._sort(now)
        return list(self._kinds.values())

    def census(self, now: int) -> Census:
        self._sort(now)
        return self._census

    def _sort(self, now: int) -> None:
        while self._unsorted:
            name, _ = self._unsorted.popitem()
            ad = self.listings[name].ad
            values = tuple(map(ad.get, self._columns))
            # The types are in the key because 1, 1.0 and True are equal in Python and not in ClassAds.
            key = (retires(ad), values, tuple(map(type, values)))
            kind = self._kinds.get(key)
            if kind is None:
                if (traits := self._shapes.get(shape := _shape(values)) or self._study(ad, shape)) is None:
                    continue
                kind = self._kinds[key] = Kind(key, ad, traits, now)
            if self._kind_of.get(name) is not kind:
                self._leave_kind(name)
                kind.members[name] = None
                self._kind_of[name] = kind
                self._census.add(kind, 1)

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
        if len(self._listed) < len(self._significant):
            self._listed = [self._significant[lower] for lower in sorted(self._significant)]
        return self._listed

    def study_job(self, job: Ad) -> JobKind | None:
        """Watch what the job refers to. Return None if that is new, so the slots must be sorted again."""
        if not job.keys() <= self._job_spellings.keys():
            self._job_spellings.update({name: name.lower() for name in job})
            self._forget_jobs()
        values = tuple(map(job.get, self._job_columns))
        key = values, tuple(map(type, values))
        if (known := self._earlier_job_kinds.get(key) or self._job_kinds.get(key)) is not None:
            self._job_kinds[known.key] = known
            return known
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
        # A request that is not watched is one that no slot limits, so it does not matter whose it is.
        self._job_kinds[key] = found = JobKind(key, rank_key, needs_of(job), traits)
        return found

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
