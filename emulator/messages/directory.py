"""Messages to and from the collector, the negotiator and the master."""

from typing import Literal

import msgspec

from ..classads.ads import Ad, Value
from .base import Message, Shutdown

AdKind = Literal["slot", "schedd", "submitter", "master", "defrag", "collector"]


class Clocks(msgspec.Struct, array_like=True, gc=False):
    """Of a steady slot: the seconds, as `Tick` counts them, from which its job ran and until it retires."""

    began: int | None  # None if it has no job
    retires: int


class Tick(msgspec.Struct, array_like=True, gc=False):
    """What a periodic update says of all the steady slots of a startd: those whose ads only time changes."""

    second: int
    shared: Ad

    def attributes(self, clocks: Clocks) -> Ad:
        if clocks.began is None:
            return self.shared
        ran_s, left_s = self.second - clocks.began, max(0, clocks.retires - self.second)
        return self.shared | {"TotalJobRunTime": ran_s, "RetirementTimeRemaining": left_s}


class Heard(msgspec.Struct, array_like=True, gc=False):
    """When the collector last heard from a startd, and the last tick that it had from it."""

    time: int
    tick: Tick | None


class UpdateStartdAd(Message, tag="UPDATE_STARTD_AD"):
    """A startd advertises all its slots, on a connection that it keeps open.

    The first update on a connection has the `base`, from which each new slot's ad starts. `slots` has only
    what changed, with None for an attribute that is gone. Each update keeps all the startd's slots from
    expiring, even those that it omits.
    A slot that an update lists is steady from then on if it has `clocks`, and otherwise it is not.
    """

    slots: dict[str, Ad]  # by Name
    claim_ids: dict[str, str]  # private: the claim id that a match with each slot gets, or empty
    gone: list[str]
    clocks: dict[str, Clocks]
    tick: Tick | None = None
    base: Ad | None = None


class InvalidateStartdAds(Message, tag="INVALIDATE_STARTD_ADS"):
    """The collector is to forget every slot of the sender's host."""


class UpdateScheddAd(Message, tag="UPDATE_SCHEDD_AD"):
    """The schedd's ad and all of its submitter ads (Name, ScheddName, IdleJobs, RunningJobs, HeldJobs,
    WeightedIdleJobs, WeightedRunningJobs)."""

    schedd: Ad
    submitters: list[Ad]


class InvalidateScheddAds(Message, tag="INVALIDATE_SCHEDD_ADS"):
    """The collector is to forget the schedd of the sender's host, and its submitters."""


class UpdateMasterAd(Message, tag="UPDATE_MASTER_AD"):
    ad: Ad


class InvalidateMasterAds(Message, tag="INVALIDATE_MASTER_ADS"):
    """The collector is to forget the master of the sender's host."""


class QueryAds(Message, tag="QUERY_ADS"):
    kind: AdKind
    constraint: Value = True


class Ads(Message, tag="QUERY_ADS_REPLY"):
    ads: list[Ad]


class QueryChanges(Message, tag="QUERY_STARTD_PVT_ADS"):
    """The negotiator's query, on a connection that it keeps open."""


class Changes(Message, tag="QUERY_STARTD_PVT_ADS_REPLY"):
    """The ads that changed since the last answer on this connection. The first answer has every ad.

    Apply `gone` before `slots`: a slot that is in both was replaced, and starts from its base again.
    """

    gone: list[str]
    slots: dict[str, Ad]  # as in UPDATE_STARTD_AD
    claim_ids: dict[str, str]
    sources: dict[str, tuple[int, Clocks | None]]  # of each of `slots`: its startd's number, and its clocks
    bases: dict[int, Ad]  # by that number, the first time that it is given
    heard: dict[int, Heard]  # by that number
    submitters: dict[str, list[Ad]] | None  # every submitter by its schedd's host, or None if unchanged
    whole: bool = False  # if true, the receiver forgets all earlier answers


class Reschedule(Message, tag="RESCHEDULE"):
    """Asks the negotiator to start a cycle as soon as its limits allow. A schedd passes it on."""


class Negotiate(Message, tag="NEGOTIATE"):
    """Opens the exchange for one submitter. The schedd answers with its requests; the negotiator then sends
    any number of PERMISSION_AND_AD and REJECTED_WITH_REASON, and END_NEGOTIATE."""

    submitter: str
    significant: list[str]  # the job attributes that the pool's slots and the negotiator refer to
    last_line: int = 0  # the connection on which the submitter's requests last came, if they are still known


class ResourceRequests(Message, tag="RESOURCE_REQUEST_LIST"):
    """One (autocluster, count, ad of its first job) for each kind of idle job, in the order to try them.

    An ad without a GlobalJobId gives only what has changed since the exchange on `Negotiate.last_line`.
    """

    requests: list[tuple[int, int, Ad]]


class Permission(Message, tag="PERMISSION_AND_AD"):
    """The slot's ad has MatchedConcurrencyLimits if the job has limits."""

    autocluster: int
    slot: Ad
    claim_id: str
    victims: tuple[str, ...] = ()  # claim ids of the dynamic slots that must make room


class Rejected(Message, tag="REJECTED_WITH_REASON"):
    autocluster: int
    reason: str


class EndNegotiate(Message, tag="END_NEGOTIATE"):
    pass


class MatchInfo(Message, tag="MATCH_INFO"):
    claim_id: str


class GetPriorities(Message, tag="GET_PRIORITY"):
    """Answered with one ad for each submitter, as `condor_userprio -modular -long` shows them."""


class SetPriorityFactor(Message, tag="SET_PRIORITYFACTOR"):
    """Answered with ACK."""

    submitter: str
    factor: float


class SetPriority(Message, tag="SET_PRIORITY"):
    """Sets a submitter's real priority. Answered with ACK."""

    submitter: str
    priority: float


class SetFloor(Message, tag="SET_FLOOR"):
    """Answered with ACK."""

    submitter: str
    floor: int


class SetCeiling(Message, tag="SET_CEILING"):
    """A ceiling of -1 is none. Answered with ACK."""

    submitter: str
    ceiling: int


class Acknowledged(Message, tag="ACK"):
    """The answer to an administrator's command."""

    error: str = ""


class DaemonsOff(Message, tag="DAEMONS_OFF"):
    how: Shutdown
    daemon: str = ""  # empty for all but the master


class DaemonsOn(Message, tag="DAEMONS_ON"):
    daemon: str = ""


class Restart(Message, tag="RESTART"):
    """To the master, which stops all its daemons and begins anew."""

    how: Shutdown


class Reconfig(Message, tag="DC_RECONFIG_FULL"):
    """Asks the master to have all its daemons read their config again."""
