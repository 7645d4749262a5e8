"""Why a job waited for its group's quota or its owner's ceiling, from what the negotiator recorded."""

from ...emulator.config.groups import ROOT, Group, Groups
from ...emulator.daemons.negotiator.events import CeilingSet, GroupShare, GroupsShared, SubmittersHeldBack
from ...properties.scenarios.scenario import Run
from ..record import Record
from ..trials import Explanation, Quote, Remedy, with_knobs, with_step
from ..wording import duration


def restraint(record: Record, submitter: str, at: float) -> Explanation | None:
    """Explain what held the submitter back at that moment, or return None if nothing did."""
    earlier = [event for event in record.of(SubmittersHeldBack) if event.at <= at]
    if not earlier or (found := earlier[-1].submitters.get(submitter)) is None:
        return None
    if not found.group:
        return _ceiling(record, submitter, found.most, at)
    groups = record.config(record.pool.manager, at, "negotiator").derived(Groups)
    shares = [event.groups for event in record.of(GroupsShared) if event.at <= at][-1]
    group = groups.of(submitter)
    if group.name != found.group:
        return None  # the groups have been changed since that cycle
    return _quota(record, group, shares, at) if group.parent else _no_group(record, submitter, shares, at)


def _ceiling(record: Record, submitter: str, ceiling: int, at: float) -> Explanation:
    set_at = max(
        event.at for event in record.of(CeilingSet) if event.submitter == submitter and event.at <= at
    )
    lift = Run(
        int(set_at) + 1, f"condor_userprio -setceiling {submitter} -1", record.pool.manager.name, "root"
    )
    return Explanation(
        f"At {duration(at)} the ceiling of {submitter}, which is {ceiling}, had no room for another slot. "
        "A partitionable slot counts with all that it has free.",
        (Remedy(f"Raise the ceiling, or lift it: {lift.run}.", with_step(record, lift)),),
    )


def _quota(record: Record, group: Group, shares: dict[str, GroupShare], at: float) -> Explanation:
    manager, share = record.pool.manager, shares[group.name]
    cause = (
        f"At {duration(at)} its group {group.name} was allowed {share.allowed} of the pool's "
        f"{shares[ROOT].subtree_quota:g} by its quota, and its jobs asked for {share.demand:g}."
    )
    if not share.allowed and 0 < share.quota < 1:
        cause += f" The quota comes to {share.quota:.2g}, and the negotiator rounds it down."
    closed = [one for one in group.lineage() if not one.accepts_surplus]
    lines = [record.knob(manager, one.knob.upper(), at, "negotiator") for one in closed or [group]]
    remedies = []
    if closed:
        cause += f" {closed[0].name} accepts no surplus, so what other groups leave unused stays idle."
        knobs = [f"GROUP_ACCEPT_SURPLUS_{one.name}" for one in closed]
        text = f"Let it use what other groups leave: {', '.join(f'{knob} = True' for knob in knobs)}."
        remedies.append(Remedy(text, with_knobs(record, [manager], {knob.upper(): "True" for knob in knobs})))
    else:
        cause += " It accepts surplus, but the other groups left it no more."
        raised = with_knobs(record, [manager], {f"GROUP_QUOTA_{group.name}".upper(): f"{share.demand:g}"})
        remedies.append(
            Remedy(f"Give it more, at their cost: GROUP_QUOTA_{group.name} = {share.demand:g}.", raised)
        )
    return Explanation(cause, tuple(remedies), tuple(Quote(line) for line in lines if line.value))


def _no_group(record: Record, submitter: str, shares: dict[str, GroupShare], at: float) -> Explanation:
    manager, root = record.pool.manager, shares[ROOT]
    return Explanation(
        f"{submitter} is in no group that GROUP_NAMES lists, so it gets only what the groups leave. At "
        f"{duration(at)} that was {root.allowed} of the pool's {root.subtree_quota:g}.",
        (
            Remedy("Give the job an accounting_group that is listed, or lower the groups' quotas."),
            Remedy(
                "Let all submitters compete for the slots that stay free: GROUP_AUTOREGROUP = True.",
                with_knobs(record, [manager], {"GROUP_AUTOREGROUP": "True"}),
            ),
        ),
        (Quote(record.knob(manager, "GROUP_NAMES", at, "negotiator")),),
    )
