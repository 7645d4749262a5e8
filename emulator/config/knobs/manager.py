"""Knobs of the master, the collector, the negotiator and authorization."""

from .knob import Knob

_CONDOR = "condor@* condor@password"
_LEVELS = (
    "READ WRITE DAEMON NEGOTIATOR ADMINISTRATOR ADVERTISE_STARTD ADVERTISE_SCHEDD ADVERTISE_MASTER DEFAULT"
)

KNOBS = {
    **{
        f"{verdict}_{level}{daemon}": Knob("text")
        for verdict in ("ALLOW", "DENY")
        for level in _LEVELS.split()
        for daemon in ("", "_MASTER", "_COLLECTOR", "_NEGOTIATOR", "_SCHEDD", "_STARTD")
    },
    "ALLOW_READ": Knob("text", "*"),
    "ALLOW_WRITE": Knob("text", "*"),
    "ALLOW_DAEMON": Knob("text", _CONDOR),
    "ALLOW_NEGOTIATOR": Knob("text", _CONDOR),
    "ALLOW_ADMINISTRATOR": Knob("text", f"{_CONDOR} root@*"),
    "LEGACY_ALLOW_SEMANTICS": Knob("bool", "false"),
    "USE_POOL_USERNAME_EQUIVALENT": Knob("bool", "true"),
    "SEC_USE_FAMILY_SESSION": Knob("bool", "true"),
    "*_CLASSAD_USER_MAP_NAMES": Knob("text"),
    "CLASSAD_USER_MAPFILE_*": Knob("text"),
    "CLASSAD_USER_MAPDATA_*": Knob("text"),
    "CLASSAD_USER_MAP_PREFIX_*": Knob("bool"),
    "MASTER_BACKOFF_CONSTANT": Knob("int", "9"),
    "MASTER_BACKOFF_FACTOR": Knob("float", "2.0"),
    "MASTER_BACKOFF_CEILING": Knob("int", "3600"),
    "MASTER_RECOVER_FACTOR": Knob("int", "300"),
    "MASTER_*_BACKOFF_CONSTANT": Knob("int"),
    "MASTER_*_BACKOFF_FACTOR": Knob("float"),
    "MASTER_*_BACKOFF_CEILING": Knob("int"),
    "MASTER_*_RECOVER_FACTOR": Knob("int"),
    "MASTER_UPDATE_INTERVAL": Knob("int", "300"),
    "SHUTDOWN_GRACEFUL_TIMEOUT": Knob("int", "1800"),
    "SHUTDOWN_FAST_TIMEOUT": Knob("int", "300"),
    "CLASSAD_LIFETIME": Knob("int", "900"),
    "QUERY_TIMEOUT": Knob("int", "60"),
    "NEGOTIATOR_INTERVAL": Knob("int", "60"),
    "NEGOTIATOR_CYCLE_DELAY": Knob("int", "20"),
    "NEGOTIATOR_MIN_INTERVAL": Knob("int", "5"),
    "NEGOTIATOR_TIMEOUT": Knob("int", "30"),
    "NEGOTIATOR_MAX_TIME_PER_CYCLE": Knob("int", "1200"),
    "NEGOTIATOR_MAX_TIME_PER_SCHEDD": Knob("int", "120"),
    "NEGOTIATOR_MAX_TIME_PER_SUBMITTER": Knob("int", "60"),
    "NEGOTIATOR_INFORM_STARTD": Knob("bool", "false"),
    "NEGOTIATOR_SLOT_CONSTRAINT": Knob("expr"),
    "NEGOTIATOR_SUBMITTER_CONSTRAINT": Knob("expr"),
    "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT": Knob("expr"),
    "NEGOTIATOR_PRE_JOB_RANK": Knob(
        "expr", "(10000000 * My.Rank) + (1000000 * (RemoteOwner =?= UNDEFINED)) - (100000 * Cpus) - Memory"
    ),
    "NEGOTIATOR_POST_JOB_RANK": Knob(
        "expr",
        "(RemoteOwner =?= UNDEFINED) * "
        "(ifthenElse(isUndefined(KFlops), 1000, Kflops) - SlotID - 1.0e10*(Offline=?=True))",
    ),
    "NEGOTIATOR_CONSIDER_PREEMPTION": Knob("bool", "true"),
    "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION": Knob("bool", "false"),
    "PREEMPTION_REQUIREMENTS": Knob("expr", "False"),
    "PREEMPTION_RANK": Knob(
        "expr", "(RemoteUserPrio * 1000000) - ifThenElse(isUndefined(TotalJobRuntime), 0, TotalJobRuntime)"
    ),
    "NEGOTIATOR_IGNORE_USER_PRIORITIES": Knob("bool", "false"),
    "NEGOTIATOR_USE_SLOT_WEIGHTS": Knob("bool", "true"),
    "NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES": Knob("bool", "false"),
    "PRIORITY_HALFLIFE": Knob("float", "86400"),
    "DEFAULT_PRIO_FACTOR": Knob("float", "1000"),
    "NICE_USER_PRIO_FACTOR": Knob("float", "1e10"),
    "REMOTE_PRIO_FACTOR": Knob("float", "1e7"),
    "ACCOUNTANT_LOCAL_DOMAIN": Knob("text"),
    "NEGOTIATOR_DEPTH_FIRST": Knob("bool", "false"),
    "ALLOW_PSLOT_PREEMPTION": Knob("bool", "false"),
    "PREEMPTION_REQUIREMENTS_STABLE": Knob("bool", "true"),
    "PREEMPTION_RANK_STABLE": Knob("bool", "true"),
    "GROUP_NAMES": Knob("text"),
    "GROUP_QUOTA_*": Knob("float"),
    "GROUP_QUOTA_DYNAMIC_*": Knob("float"),
    "GROUP_PRIO_FACTOR_*": Knob("float"),
    "GROUP_ACCEPT_SURPLUS": Knob("bool", "false"),
    "GROUP_ACCEPT_SURPLUS_*": Knob("bool"),
    "GROUP_AUTOREGROUP": Knob("bool", "false"),
    "GROUP_AUTOREGROUP_*": Knob("bool"),
    "GROUP_DYNAMIC_MACH_CONSTRAINT": Knob("expr"),
    "GROUP_QUOTA_MAX_ALLOCATION_ROUNDS": Knob("int", "3"),
    "GROUP_QUOTA_ROUND_ROBIN_RATE": Knob("float", "1.0e100"),
    "GROUP_SORT_EXPR": Knob(
        "expr",
        'ifThenElse(AccountingGroup=?="<none>",3.4e+38,'
        "ifThenElse(GroupQuota>0,GroupResourcesInUse/GroupQuota,3.3e+38))",
    ),
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": Knob("bool", "true"),
    "NEGOTIATOR_STRICT_ENFORCE_QUOTA": Knob("bool", "true"),
    "NEGOTIATOR_USE_WEIGHTED_DEMAND": Knob("bool", "true"),
    "CONCURRENCY_LIMIT_DEFAULT": Knob("float", "2308032"),
    "CONCURRENCY_LIMIT_DEFAULT_*": Knob("float"),
    "*_LIMIT": Knob("float"),
}
