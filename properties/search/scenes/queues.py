"""Scenes in which unlike jobs share one schedd, and users, an administrator and an outage interrupt them."""

import attrs

from ....emulator.spec import DOMAIN, FileSpec, HostSpec, Program, Submission
from ...scenarios.scenario import Configure, Inject, Look, Run, Scenario, Step
from ..bundles.bundle import WHOLE_MACHINE, as_root, batch
from ..drawing import Draw, chance, pick, several
from ..jobs import INPUT
from ..pools import USERS
from .traits import MISHAPS, PROGRAM, TRAITS, Script, Trait, Words

_CLUSTERS = 9
TIMERS = {
    "UID_DOMAIN": DOMAIN,
    "NEGOTIATOR_CYCLE_DELAY": "7",
    "NEGOTIATOR_INTERVAL": "20",
    "SCHEDD_INTERVAL": "25",
    "PERIODIC_EXPR_INTERVAL": "10",
    "STARTER_UPDATE_INTERVAL": "15",
    "MACHINEMAXVACATETIME": "15",
    "SHADOW_QUEUE_UPDATE_INTERVAL": "27",
    "MAX_JOBS_PER_OWNER": "500",
    "ONE_LIMIT": "1",
}
_TAGS = """REQUIREMENTS ProcId == 0
SET Site "here"
DEFAULT Project "none"
EVALSET Serial ClusterId * 10"""
_SITES: tuple[Words, ...] = (
    {"JOB_START_DELAY": "3"},
    {"JOB_START_DELAY": "7", "JOB_START_COUNT": "3"},
    {"JOB_START_DELAY": "4", "JOB_START_COUNT": "2", "SHADOW_WORKLIFE": "20"},
    {"MAX_JOBS_RUNNING": "5"},
    {"CLAIM_WORKLIFE": "40"},
    {"CLAIM_RECYCLING_CONSIDER_LIMITS": "False"},
    {"GRACEFULLY_REMOVE_JOBS": "False"},
    {"SHADOW_LAZY_QUEUE_UPDATE": "False", "SHADOW_QUEUE_UPDATE_INTERVAL": "900"},
    {"WALL_CLOCK_CKPT_INTERVAL": "12"},
    {"WALL_CLOCK_CKPT_INTERVAL": "12", "SLOT_WEIGHT": "Cpus + 1"},
    {"SCHEDD_MIN_INTERVAL": "10", "SCHEDD_INTERVAL": "60"},
    {"SCHEDD_CLUSTER_INITIAL_VALUE": "40", "ALIVE_INTERVAL": "15"},
    {"QUEUE_SUPER_USERS": "root, condor, bob"},
    {"QUEUE_ALL_USERS_TRUSTED": "True"},
    {"SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH": "3", "RECONNECT_BACKOFF_CEILING": "10"},
    {"STARTER_UPDATE_INTERVAL": "100", "PERIODIC_EXPR_INTERVAL": "7"},
    {"MAX_JOBS_PER_OWNER": "14"},
    {"MAX_JOBS_SUBMITTED": "12", "MAX_JOBS_PER_SUBMISSION": "3"},
    {
        "LEGACY_ALLOW_SEMANTICS": "True",
        "DENY_WRITE": "bob@*/127.0.0.0/8",
        "ALLOW_ADVERTISE_STARTD": "*/node*",
    },
    {
        "JOB_TRANSFORM_NAMES": "Tag, Mark, Never",
        "JOB_TRANSFORM_TAG": _TAGS,
        "JOB_TRANSFORM_MARK": 'EVALSET Mark strcat(Site ?: "away", "!")\nSET Project "late"',
        "JOB_TRANSFORM_NEVER": "REQUIREMENTS Absent\nSET Mark 0",
        "SUBMIT_REQUIREMENT_NAMES": "Marked, Small",
        "SUBMIT_REQUIREMENT_MARKED": "Mark =!= undefined",
        "SUBMIT_REQUIREMENT_SMALL": "JOB.ProcId < 2",
        "SUBMIT_REQUIREMENT_SMALL_IS_WARNING": "True",
    },
    {
        "SUBMIT_REQUIREMENT_NAMES": "Early, Odd",
        "SUBMIT_REQUIREMENT_EARLY": "ClusterId == 8 ? Absent : ClusterId % 2 == 0",
        "SUBMIT_REQUIREMENT_EARLY_IS_WARNING": "True",
        "SUBMIT_REQUIREMENT_ODD": "ClusterId % 4 != 3 || ProcId < 1 || JobMaterializeLimit =!= undefined",
    },
    {"ALLOW_WRITE": f"alice@{DOMAIN}/*.{DOMAIN}", "ALLOW_READ": "nobody@*", "DENY_DAEMON": "bob@*"},
    {"SEC_USE_FAMILY_SESSION": "False", "ALLOW_WRITE_SCHEDD": "alice@*/submit", "DENY_READ": "bob@*"},
    {"SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION": "False", "ALLOW_DAEMON": f"condor_pool@{DOMAIN}/*"},
)
_SLOWED = (
    "NEGOTIATOR_INTERVAL", "SCHEDD_INTERVAL", "UPDATE_INTERVAL", "MASTER_UPDATE_INTERVAL", "POLLING_INTERVAL",
    "PERIODIC_EXPR_INTERVAL", "STARTER_UPDATE_INTERVAL",
)  # fmt: skip
_STATIC = {"SLOT_TYPE_1": "cpus=1", "SLOT_TYPE_1_PARTITIONABLE": "False"}
_LOOKS = (
    "q -allusers",
    "history -name submit",
    "status -collector",
    "history -name submit alice -constraint 'ProcId == 0'",
    "status -schedd",
    "status -master",
)
# Commands that select the jobs of several users at once.
_EDIT_ALL = 72, "qedit -constraint true Swept 1"
_SWEEPS: tuple[Script, ...] = (
    (),
    ((88, "hold -constraint 'ProcId == 0'"), (94, "release -all")),
    ((88, "vacate_job -all"),),
    ((88, "suspend -all"), (99, "continue -constraint true")),
    ((88, "rm -constraint 'ProcId == 1'"),),
)


def _pool(settings: Words, cpus: int) -> Scenario:
    files = tuple(FileSpec(f"/home/{user}/{INPUT}", size=4096) for user in USERS)
    files += (FileSpec("/home/alice/first/progress"),)  # an input that a checkpoint is to replace
    rank = {"RANK": "TARGET.Favour ?: 0", "NEGOTIATOR_CONSIDER_PREEMPTION": "False"}
    nodes = (
        HostSpec(
            name, ("execute",), users=USERS, cpus=cpus, memory=1024 * cpus, settings=settings | slots | rank
        )
        for name, slots in (("node1", _STATIC | {"NUM_SLOTS_TYPE_1": str(cpus)}), ("node2", WHOLE_MACHINE))
    )
    hosts = (
        HostSpec("submit", ("submit",), users=USERS, files=files, settings=settings),
        HostSpec("cm", ("manager",), settings=settings | rank),
    )
    return Scenario(hosts=(*hosts, *nodes), generated=True)


def _outage(draw: Draw) -> list[Step]:
    """Return what befalls the schedd, or its network, while most jobs run."""
    at, node = pick(draw, (36, 27, 54)), pick(draw, ("node1", "node2"))

    def kill(second: float, daemon: str = "schedd") -> Inject:
        return Inject(second, "kill-daemon", {"host": "submit", "daemon": daemon})

    def cut(second: float, lasts: float) -> Inject:
        return Inject(second, "partition", {"host": node}, lasts)

    change = {"SYSTEM_PERIODIC_RELEASE": "NumHolds < 2", "DENY_WRITE": "bob@*", "MAX_JOBS_RUNNING": "7"}
    text = "\n".join(f"{knob} = {value}" for knob, value in change.items())
    choices: tuple[list[Step], ...] = (
        [],
        [],
        [],
        [],
        [as_root(at, "condor_reconfig", "submit")],
        [Configure(at - 20, text, "submit", change)],
        [kill(at)],
        [kill(at), kill(at + 45)],
        [as_root(at, "condor_restart -schedd", "submit")],
        [as_root(at, f"condor_restart {pick(draw, ('-fast', '-peaceful'))} -schedd", "submit")],
        [kill(at, "shadow"), as_root(at + 20, "condor_vacate", node)],
        [cut(at, 20)],
    )
    return pick(draw, choices)


def _steps(script: Script, cluster: int, since: float) -> list[Step]:
    steps: list[Step] = []
    for at, line in script:
        user, _, command = line.rpartition(": ")
        steps.append(Run(since + at, command.replace("{c}", str(cluster)), "submit", user or "alice"))
    return steps


def scene_of(
    settings: Words, clusters: list[tuple[float, Trait, Script]], steps: list[Step], cpus: int = 6
) -> Scenario:
    submits: dict[str, Submission] = {}
    programs: dict[str, Program] = {}
    first = int(settings.get("SCHEDD_CLUSTER_INITIAL_VALUE", 1))
    for cluster, (at, trait, mishap) in enumerate(clusters, first):
        programs[program := f"job{cluster}.sh"] = attrs.evolve(PROGRAM, **trait.program)
        submits[file := f"{trait.options}job{cluster}.sub"] = batch(program, trait.count, **trait.commands)
        steps += (
            Run(at, f"condor_submit {file}", "submit", "alice"),
            *_steps((*trait.script, *mishap), cluster, at),
        )
        settings = settings | trait.settings
    return attrs.evolve(_pool(settings, cpus), programs=programs, submits=submits, steps=tuple(steps))


def busy_queue(draw: Draw) -> Scenario:
    """Each cluster has a trait of its own, and some have a mishap too."""
    traits, mishaps = several(draw, TRAITS, _CLUSTERS), several(draw, MISHAPS, 3)
    settings = TIMERS | {knob: text for site in several(draw, _SITES, 2) for knob, text in site.items()}
    steps = [
        *_outage(draw),
        *(Run(at, f"condor_{look}", "submit", "bob") for at in (65, 160) for look in _LOOKS),
    ]
    if chance(draw, 50):
        steps.append(Run(70, "condor_submit other.sub", "submit", pick(draw, ("bob", "bob", "alice"))))
        sweep, user = pick(draw, _SWEEPS), pick(draw, ("bob", "bob", "root"))
        steps += (Run(at, f"condor_{line}", "submit", user) for at, line in (_EDIT_ALL, *sweep))
    scripts = [*mishaps, *[()] * (_CLUSTERS - len(mishaps))]
    times = [0] * (_CLUSTERS - 2) + [8, 21]
    pool = scene_of(settings, list(zip(times, traits, scripts, strict=True)), steps)
    other = {"other.sub": batch("other.sh", 2)}
    return attrs.evolve(
        pool, submits=pool.submits | other, programs=pool.programs | {"other.sh": Program(seconds=20)}
    )


def long_day(draw: Draw) -> Scenario:
    """In a pool whose timers are slow, half a day passes: a spooled job's input never comes, and the queue
    log grows long enough to be compacted."""
    settings = (
        TIMERS
        | dict.fromkeys(_SLOWED, "3000")
        | {"CLASSAD_LIFETIME": "9000", "ALIVE_INTERVAL": "2", "SHADOW_QUEUE_UPDATE_INTERVAL": "900"}
    )
    unsent = {"hold": "true", "my.HoldReasonCode": "16"}  # as a client that spools later submits it
    hold, by_user = ((5, "condor_hold {c}"), (6, "condor_release {c}")), ((20, "condor_hold {c}"),)
    clusters: list[tuple[float, Trait, Script]] = [
        (0, Trait(unsent | {"periodic_release": "true"}), (*hold, (7, "bob: spool_input {c}.0/input=1"))),
        (1, Trait(unsent), ((30, "spool_input -incomplete {c}.0"),)),
        (2, Trait(options="-spool "), by_user),
        (2, Trait({"transfer_output_files": "never-made"}, options="-spool "), ()),
        (2, Trait(options="-spool "), ((40_000, "condor_transfer_data {c}"),)),
        (2, Trait({"job_lease_duration": "6000"}, {"seconds": 2600}), ()),
    ]
    restart = [as_root(pick(draw, (2500, 2800)), "condor_restart -schedd", "submit")] * chance(draw, 50)
    return scene_of(settings, clusters, [*restart, Look(47_000)])
