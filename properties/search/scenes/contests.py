"""A scene in which many submitters contend for unlike slots, under several of the negotiator's policies."""

import attrs

from ....emulator.spec import DOMAIN, HostSpec, Program, Submission
from ...scenarios.scenario import Configure, Inject, Run, Scenario, Step
from ..bundles.bundle import WHOLE_MACHINE, as_root, batch
from ..drawing import Draw, chance, pick, several

Settings = dict[str, str]

_USERS = {"alice": 2001, "bob": 2002, "carol": 2003, "dave": 2004}
_TIMERS = {
    "UID_DOMAIN": DOMAIN,
    "SCHEDD_INTERVAL": "20",
    "NEGOTIATOR_INTERVAL": "30",
    "PRIORITY_HALFLIFE": "200",
}
_FACTORS = {"ACCOUNTANT_LOCAL_DOMAIN": DOMAIN, "REMOTE_PRIO_FACTOR": "3000", "NICE_USER_PRIO_FACTOR": "9000"}
_CHANGES = {"DEFAULT_PRIO_FACTOR": "400", "PRIORITY_HALFLIFE": "90", "SOLVER_LIMIT": "4"}
_BETTER = "RemoteUserPrio > SubmitterUserPrio * 1.2"
_OVER_QUOTA = (
    "SubmitterGroupResourcesInUse < SubmitterGroupQuota && RemoteGroupResourcesInUse > RemoteGroupQuota"
)
_FEWER = (
    "RemoteUserResourcesInUse > SubmitterUserResourcesInUse + 1 && RemoteUserResourcesInUse > RemoteUserFloor"
)
# A job is preempted only early in its life, so that every job ends.
_YOUNG = "(TARGET.NumShadowStarts ?: 0) < 2"
_PREEMPTION: tuple[Settings, ...] = (
    {},
    {"PREEMPTION_REQUIREMENTS": f"{_YOUNG} && {_BETTER}"},
    {"NEGOTIATOR_CONSIDER_PREEMPTION": "False"},
    {"PREEMPTION_REQUIREMENTS": f"{_YOUNG} && {_FEWER}", "PREEMPTION_REQUIREMENTS_STABLE": "False"},
    {"PREEMPTION_REQUIREMENTS": _YOUNG, "PREEMPTION_RANK": "SlotID - RemoteUserResourcesInUse"},
    {"PREEMPTION_REQUIREMENTS": f"{_YOUNG} && {_BETTER}", "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION": "True"},
    {"PREEMPTION_REQUIREMENTS": f"{_YOUNG} && {_BETTER}", "ALLOW_PSLOT_PREEMPTION": "True"},
    {"PREEMPTION_REQUIREMENTS": _YOUNG, "ALLOW_PSLOT_PREEMPTION": "True"},
    {"PREEMPTION_REQUIREMENTS": f"{_YOUNG} && ({_OVER_QUOTA} ?: {_FEWER})"},
)
_POLICIES: tuple[Settings, ...] = (
    {"NEGOTIATOR_USE_SLOT_WEIGHTS": "False"},
    {"NEGOTIATOR_DEPTH_FIRST": "True"},
    {"NEGOTIATOR_INFORM_STARTD": "True"},
    {"NEGOTIATOR_SLOT_CONSTRAINT": "SlotID != 2"},
    {"NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT": "SlotID != 3"},
    {"NEGOTIATOR_SUBMITTER_CONSTRAINT": '!regexp("dave", Name)'},
    {"NEGOTIATOR_IGNORE_USER_PRIORITIES": "True"},
    {"NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES": "True"},
    {"NEGOTIATOR_PRE_JOB_RANK": "0", "NEGOTIATOR_POST_JOB_RANK": "0"},
    {"NEGOTIATOR_PRE_JOB_RANK": "0", "NEGOTIATOR_POST_JOB_RANK": "SlotID * (TARGET.RequestCpus - 1.5)"},
    {"NEGOTIATOR_PRE_JOB_RANK": "RemoteOwner =?= undefined"},
    {"NEGOTIATOR_CYCLE_DELAY": "5", "NEGOTIATOR_MIN_INTERVAL": "12"},
    {"NEGOTIATOR_CYCLE_DELAY": "8"},
    {"SCHEDD_SLOT_WEIGHT": "RequestCpus + 1"},
    {"SLOT_WEIGHT": "Cpus + 1"},
    {"SLOT_WEIGHT": "Cpus + 1", "SCHEDD_USE_SLOT_WEIGHT": "False"},
    {"NEGOTIATOR_USE_WEIGHTED_DEMAND": "False"},
    {"CLAIM_WORKLIFE": "0"},
    {"CLAIM_WORKLIFE": "0", "MAX_JOBS_RUNNING": "5"},
)
_GROUPS = "physics", "physics.cms", "physics.atlas", "biology"
_QUOTAS: tuple[tuple[str, ...], ...] = (
    ("6", "3", "2", "3"),
    ("4", "3", "3", "2"),
    ("0.5", "0.5", "0.25", "0.25"),
    ("0.75", "2", "0.5", "0.5"),
    ("9", "1", "4", "9"),
    ("0.5", "0.75", "0.75", "3"),
)
_GROUP_POLICIES: tuple[Settings, ...] = (
    {"NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": "False"},
    {"NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": "False", "GROUP_ACCEPT_SURPLUS": "True"},
    {"GROUP_AUTOREGROUP_BIOLOGY": "True"},
    {"GROUP_QUOTA_ROUND_ROBIN_RATE": "2"},
    {"NEGOTIATOR_STRICT_ENFORCE_QUOTA": "False"},
    {"GROUP_SORT_EXPR": "GroupResourcesAllocated - 2 * GroupQuota"},
    {"GROUP_PRIO_FACTOR_BIOLOGY": "300", "GROUP_PRIO_FACTOR_PHYSICS.CMS": "2000"},
    {"GROUP_QUOTA_MAX_ALLOCATION_ROUNDS": "2"},
)
_LIMITS = {
    "SOLVER_LIMIT": "3",
    "CONCURRENCY_LIMIT_DEFAULT_DB": "2",
    "DB.BIG_LIMIT": "4",
    "CONCURRENCY_LIMIT_DEFAULT": "2",
}
_JOBS: tuple[dict[str, str], ...] = (
    {},
    {"request_cpus": "2"},
    {"request_cpus": "3"},
    {"request_memory": "1500"},
    {"concurrency_limits": "solver"},
    {"concurrency_limits": "Solver:2, other"},
    {"concurrency_limits": "db.small, db.big:1.5"},
    {"concurrency_limits_expr": 'strcat("disk", TARGET.SlotID % 2)'},
    {"rank": "TARGET.SlotID"},
    {"rank": "TARGET.Memory * Taste", "my.Taste": "1 - 2 * (ProcId % 2)"},
    {"requirements": "TARGET.SlotID > Least", "my.Least": "$(Process)"},
    {"requirements": "TARGET.Tier == 2"},
    {"requirements": "time() > QDate + 50"},
    {"requirements": "TARGET.Tier == 3"},
    {"my.Favour": "$(Process)"},
    {"my.Favour": "2", "priority": "3"},
)
_MACHINES: tuple[Settings, ...] = (
    {},
    {"RANK": "TARGET.Favour ?: 0"},
    {"RANK": 'TARGET.Owner == "bob"'},
    {"RANK": "TARGET.Favour ?: 0", "MAXJOBRETIREMENTTIME": "50", "MACHINEMAXVACATETIME": "5"},
    {"START": "(TARGET.Favour ?: 0) != 1"},
    {"MAXJOBRETIREMENTTIME": "70", "MACHINEMAXVACATETIME": "5"},
)


def _static(*sizes: tuple[int, int]) -> Settings:
    settings: Settings = {}
    for kind, (count, cpus) in enumerate(sizes, 1):
        settings |= {
            f"SLOT_TYPE_{kind}": f"cpus={cpus}, memory={1024 * cpus}",
            f"NUM_SLOTS_TYPE_{kind}": str(count),
        }
        settings[f"SLOT_TYPE_{kind}_PARTITIONABLE"] = "False"
    return settings


def _quotas(draw: Draw) -> Settings:
    settings = {"GROUP_NAMES": ", ".join(_GROUPS)}
    for group, quota in zip(_GROUPS, pick(draw, _QUOTAS), strict=True):
        settings[f"GROUP_QUOTA_{'DYNAMIC_' * ('.' in quota)}{group.upper()}"] = quota
        if chance(draw, 50):
            settings[f"GROUP_ACCEPT_SURPLUS_{group.upper()}"] = pick(draw, ("True", "True", "False"))
    for policy in several(draw, _GROUP_POLICIES, 2):
        settings |= policy
    return settings


def _hosts(draw: Draw, common: Settings) -> tuple[HostSpec, ...]:
    """One machine's name begins with another's, and the second schedd is in a domain of its own."""
    layouts = {
        "node1": pick(draw, (_static((4, 1)), _static((2, 1), (1, 2)))),
        "node10": pick(draw, (WHOLE_MACHINE, WHOLE_MACHINE, _static((4, 1)))),
    }
    nodes = (
        HostSpec(
            name, ("execute",), users=_USERS, cpus=4, memory=4096,
            settings=common | layout | {"STARTD_ATTRS": "Tier", "TIER": str(tier)} | pick(draw, _MACHINES),
        )
        for tier, (name, layout) in enumerate(layouts.items(), 1)
    )  # fmt: skip
    second = common | pick(draw, ({}, {"UID_DOMAIN": f"lab.{DOMAIN}"}))
    return (
        HostSpec("submit", ("submit",), users=_USERS, settings=common),
        HostSpec("cm", ("manager",), settings=common),
        HostSpec("submit2", ("submit",), users=_USERS, settings=second),
        *nodes,
    )


def _administration(draw: Draw, names: list[str], grouped: bool) -> list[Step]:
    def userprio(at: float, option: str, *values: float) -> Run:
        return as_root(at, f"condor_userprio -{option} {pick(draw, names)} {pick(draw, values)}", "cm")

    change = _CHANGES | pick(draw, _PREEMPTION) | ({"GROUP_QUOTA_BIOLOGY": "4"} if grouped else {})
    change |= {knob: text for knob, text in pick(draw, _POLICIES).items() if knob.startswith("NEGOTIATOR_")}
    text = "\n".join(f"{knob} = {value}" for knob, value in change.items())
    stop = pick(draw, ("node1", "node1", "submit2"))
    choices: tuple[list[Step], ...] = (
        [userprio(1, "setceiling", 1, 2, 3), userprio(130, "setceiling", -1)],
        [userprio(1, "setfloor", 2, 4), userprio(1, "setfloor", 3)],
        [userprio(1, "setfloor", 3), userprio(1, "setceiling", 2)],
        [userprio(25, "setfactor", 100, 30_000)],
        [userprio(1, "setfactor", 200), userprio(50, "setprio", 0, 9)],
        [
            userprio(52, "setfactor", 5000),
            userprio(52, "setfloor", 2),
            as_root(53, "condor_restart -negotiator", "cm"),
        ],
        [Inject(65, "kill-daemon", {"host": "cm", "daemon": pick(draw, ("negotiator", "collector"))})],
        [Configure(45, text, "cm", change)],
        [Run(30, "condor_suspend -all", "submit", "root"), Run(80, "condor_continue -all", "submit", "root")],
        [as_root(58, "condor_off -fast", stop), as_root(100, "condor_on", stop)],
    )
    steps = [step for choice in several(draw, choices, 2) for step in choice]
    looks = (
        "userprio -all",
        "status -schedd",
        "status -master",
        "status -submitters -constraint 'IdleJobs > 0'",
    )
    return [*steps, *(Run(at, f"condor_{look}", "submit", "alice") for at in (95, 150) for look in looks)]


def contest(draw: Draw) -> Scenario:
    grouped = chance(draw, 50)
    common = _TIMERS | _LIMITS | _FACTORS | pick(draw, _PREEMPTION)
    for policy in several(draw, _POLICIES, 2):
        common |= policy
    submits: dict[str, Submission] = {}
    steps: list[Step] = []
    names = []
    for number, (at, commands) in enumerate(zip((0, 0, 0, 25, 25, 50), several(draw, _JOBS, 6), strict=True)):
        user, commands = pick(draw, list(_USERS)), dict(commands)
        if group := grouped and pick(draw, (*_GROUPS, *_GROUPS[1:], "")):
            commands["accounting_group"] = group
        elif chance(draw, 10):
            commands["nice_user"] = "true"
        names.append(f"{f'{group}.' if group else ''}{user}@{DOMAIN}")
        submits[file := f"contest{number}.sub"] = batch(
            pick(draw, ("brief.sh", "long.sh")), pick(draw, (2, 3, 5)), **commands
        )
        steps.append(Run(at, f"condor_submit {file}", pick(draw, ("submit", "submit", "submit2")), user))
    steps += _administration(draw, names, grouped)
    programs = {"brief.sh": Program(seconds=35), "long.sh": Program(seconds=95)}
    pool = Scenario(hosts=_hosts(draw, common | (_quotas(draw) if grouped else {})), generated=True)
    return attrs.evolve(pool, programs=programs, submits=submits, steps=tuple(steps))
