"""Bundles that limit who gets how much: group quotas, ceilings and floors, and room made for a large job."""

from ....emulator.spec import DOMAIN, Program
from ...scenarios.scenario import Scenario
from ..drawing import Draw, chance, pick
from .bundle import ON_NODE, Feature, as_root, batch, bundle, frequent, manager_of, submit

_FOUR_CORES = {"NUM_CPUS": "4", "MEMORY": "4096"}
_FOUR_SLOTS = {"SLOT_TYPE_1": "cpus=1", "NUM_SLOTS_TYPE_1": "4", "SLOT_TYPE_1_PARTITIONABLE": "False"}
_QUOTAS = (
    {"GROUP_QUOTA_PHYSICS": "2", "GROUP_QUOTA_PHYSICS.CMS": "2", "GROUP_QUOTA_BIOLOGY": "1"},
    {"GROUP_QUOTA_PHYSICS": "1", "GROUP_QUOTA_PHYSICS.CMS": "2", "GROUP_QUOTA_BIOLOGY": "1"},
    {
        "GROUP_QUOTA_DYNAMIC_PHYSICS": "0.4",
        "GROUP_QUOTA_DYNAMIC_PHYSICS.CMS": "1",
        "GROUP_QUOTA_BIOLOGY": "1",
    },
)
_SHARING: tuple[dict[str, str], ...] = (
    {},
    {"GROUP_ACCEPT_SURPLUS_PHYSICS.CMS": "True"},
    {"GROUP_ACCEPT_SURPLUS_BIOLOGY": "True", "GROUP_PRIO_FACTOR_BIOLOGY": "30"},
    {"GROUP_AUTOREGROUP_PHYSICS.CMS": "True"},
    {"GROUP_QUOTA_ROUND_ROBIN_RATE": "1", "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": "False"},
    {
        "GROUP_ACCEPT_SURPLUS_PHYSICS": "True",
        "GROUP_ACCEPT_SURPLUS_PHYSICS.CMS": "True",
        "PREEMPTION_REQUIREMENTS_STABLE": "False",
        "PREEMPTION_REQUIREMENTS": "SubmitterGroupResourcesInUse < SubmitterGroupQuota "
        "&& RemoteGroupResourcesInUse > RemoteGroupQuota",
    },
)
_BY_MAP = {
    "SCHEDD_CLASSAD_USER_MAP_NAMES": "groups",
    "CLASSAD_USER_MAPDATA_GROUPS": "* alice physics.cms,physics\n* /^b/ biology",
    "JOB_TRANSFORM_NAMES": "Group",
    "JOB_TRANSFORM_GROUP": 'EVALSET AcctGroup userMap("groups", Owner, AcctGroup)\n'
    'EVALSET AccountingGroup join(".", AcctGroup, Owner)',
}


@frequent
def group_quotas(draw: Draw, pool: Scenario) -> Feature:
    """Two groups ask for more than their quotas, which leave room for the jobs that have no group.

    Sometimes a user map puts every job in its owner's group.
    """
    names = {"GROUP_NAMES": "physics, physics.cms, biology"}
    sharing = pick(draw, _SHARING)
    cms, biology = (1, 3) if "GROUP_ACCEPT_SURPLUS_BIOLOGY" in sharing else (4, 2)
    return Feature(
        everywhere=names | pick(draw, _QUOTAS) | sharing | (_BY_MAP if chance(draw, 30) else {}),
        on_node=_FOUR_CORES | (_FOUR_SLOTS if chance(draw, 70) else {}),
        programs={"group.sh": Program(seconds=pick(draw, (100, 150)))},
        submits={
            "cms.sub": batch("group.sh", cms, accounting_group="physics.cms"),
            "biology.sub": batch("group.sh", biology, accounting_group="biology"),
        },
        steps=(submit(0, "cms.sub"), submit(pick(draw, (0, 40)), "biology.sub", "bob")),
    )


@bundle
def ceiling_and_floor(draw: Draw, pool: Scenario) -> Feature:
    """Alice has a ceiling and more jobs than it allows, and bob has a floor."""
    depth_first = {"NEGOTIATOR_DEPTH_FIRST": "True"} if chance(draw, 30) else {}
    return Feature(
        everywhere=depth_first,
        on_node=_FOUR_CORES | _FOUR_SLOTS,
        programs={"ceiling.sh": Program(seconds=pick(draw, (100, 150)))},
        submits={"ceiling.sub": batch("ceiling.sh", 3)},
        steps=(
            as_root(0, f"condor_userprio -setceiling alice@{DOMAIN} {pick(draw, (1, 2))}", manager_of(pool)),
            as_root(0, f"condor_userprio -setfloor bob@{DOMAIN} 2", manager_of(pool)),
            submit(0, "ceiling.sub"),
            submit(0, "ceiling.sub", "bob"),
        ),
    )


@bundle
def pslot_preemption(draw: Draw, pool: Scenario) -> Feature:
    """Small jobs fill a partitionable slot, and a large job of a much better priority takes their cores."""
    whole = {"SLOT_TYPE_1": "100%", "NUM_SLOTS_TYPE_1": "1", "SLOT_TYPE_1_PARTITIONABLE": "True"}
    return Feature(
        everywhere={
            "ALLOW_PSLOT_PREEMPTION": "True",
            "PREEMPTION_REQUIREMENTS": "RemoteUserPrio > SubmitterUserPrio * 1.2",
        },
        on_node=_FOUR_CORES | whole,
        programs={"pslot.sh": Program(seconds=200)},
        submits={
            "narrow.sub": batch("pslot.sh", 4, requirements=ON_NODE),
            "wide.sub": batch("pslot.sh", request_cpus=pick(draw, ("2", "4")), requirements=ON_NODE),
        },
        steps=(
            submit(0, "narrow.sub"),
            as_root(20, f"condor_userprio -setfactor alice@{DOMAIN} 100000", manager_of(pool)),
            submit(40, "wide.sub", "bob"),
        ),
    )
