"""The journal's events about group quotas and ceilings."""

from typing import NamedTuple

from ...journal import Event


class GroupShare(NamedTuple):
    """One accounting group in one negotiation cycle, in slot weight."""

    quota: float  # for its own submitters
    subtree_quota: float  # with its subgroups; for the root, "<none>", the whole pool
    demand: float  # its own submitters' running and idle jobs
    allowed: int  # the most that they were let hold, with any surplus
    usage: float  # what they held when the cycle began


class GroupsShared(Event):
    """The figures of every group, by name. Recorded after a cycle in which any of them changed."""

    host: str
    groups: dict[str, GroupShare]


class Restraint(NamedTuple):
    group: str  # the group whose quota has no room, or "" if it is the submitter's own ceiling
    most: int  # what the group is allowed, or the ceiling


class SubmittersHeldBack(Event):
    """All submitters with idle jobs that a quota or a ceiling leaves no room. Recorded when they change."""

    host: str
    submitters: dict[str, Restraint]


class CeilingSet(Event):
    """An administrator set a submitter's ceiling. -1 lifts it."""

    host: str
    submitter: str
    ceiling: int
