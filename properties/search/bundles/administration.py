"""Bundles of an administrator's work: daemons that die or are stopped, access lists, edits and queries."""

from ....emulator.spec import DOMAIN, Program
from ...scenarios.scenario import Inject, Run, Scenario
from ..drawing import Draw, pick
from .bundle import NODE, ON_NODE, Feature, as_root, batch, bundle, manager_of, submit
from .contention import FOUR_SLOTS


@bundle
def dying_daemon(draw: Draw, pool: Scenario) -> Feature:
    """A startd dies again and again, so that its back-off grows, reaches its ceiling, and is forgotten."""
    backoff = {
        "MASTER_BACKOFF_CONSTANT": "4",
        "MASTER_BACKOFF_FACTOR": "4",
        "MASTER_BACKOFF_CEILING": "30",
        "MASTER_RECOVER_FACTOR": "90",
    }
    times = pick(draw, ((5, 20, 40, 75), (5, 20, 40, 170)))
    kills = [Inject(at, "kill-daemon", {"host": NODE, "daemon": "startd"}) for at in times]
    return Feature(on_node=backoff, steps=kills)


@bundle
def switched_off(draw: Draw, pool: Scenario) -> Feature:
    """A busy machine is turned off or restarted, with less patience than its job's retirement, and then
    on."""
    how = ("off", "off -startd", "off -fast", "restart", "off -peaceful", "restart -fast")
    return Feature(
        on_node={"MAXJOBRETIREMENTTIME": "300", "SHUTDOWN_GRACEFUL_TIMEOUT": "20"},
        programs={"off.sh": Program(seconds=110, ignores_sigterm=True)},
        submits={"off.sub": batch("off.sh", requirements=ON_NODE)},
        steps=[submit(0, "off.sub"), as_root(40, f"condor_{pick(draw, how)}"), as_root(150, "condor_on")],
    )


@bundle
def silent_machine(draw: Draw, pool: Scenario) -> Feature:
    """Ads live for a short time, and a startd dies and stays away, or the collector dies."""
    host, daemon = pick(draw, ((NODE, "startd"), (NODE, "startd"), (manager_of(pool), "collector")))
    return Feature(
        everywhere={"CLASSAD_LIFETIME": "70", "UPDATE_INTERVAL": "30", "SCHEDD_INTERVAL": "30"},
        on_node={"MASTER_BACKOFF_CONSTANT": "260"},
        steps=[
            Inject(20, "kill-daemon", {"host": host, "daemon": daemon}),
            Run(270, "condor_status", "submit", "alice"),
        ],
    )


@bundle
def accounts(draw: Draw, pool: Scenario) -> Feature:
    """Users have factors from the config and from a command, and the negotiator is restarted."""
    manager = manager_of(pool)
    restarts: tuple[Run | Inject, ...] = (
        as_root(100, "condor_restart -negotiator", manager),
        Inject(100, "kill-daemon", {"host": manager, "daemon": "negotiator"}),
    )
    restart = pick(draw, restarts)
    return Feature(
        everywhere={"PRIORITY_HALFLIFE": "200", "DEFAULT_PRIO_FACTOR": "500"},
        programs={"account.sh": Program(seconds=130)},
        submits={"account.sub": batch("account.sh"), "nice.sub": batch("account.sh", nice_user="true")},
        steps=[
            submit(0, "account.sub"),
            submit(0, "nice.sub", "bob"),
            as_root(30, f"condor_userprio -setfactor bob@{DOMAIN} 70", manager),
            restart,
        ],
    )


@bundle
def ranked_slots(draw: Draw, pool: Scenario) -> Feature:
    """The negotiator's ranks and the job's own disagree about which of four free slots is the best."""
    before, own, after = pick(
        draw,
        (
            ("0", "0", "SlotID"),
            ("0", "TARGET.SlotID", "-SlotID"),
            ("10 * SlotID", "-TARGET.SlotID", "0"),
            ("0", "TARGET.SlotID > 2", "-SlotID"),
        ),
    )
    return Feature(
        everywhere={"NEGOTIATOR_PRE_JOB_RANK": before, "NEGOTIATOR_POST_JOB_RANK": after},
        on_node={"NUM_CPUS": "4", "MEMORY": "4096"} | FOUR_SLOTS,
        programs={"ranked.sh": Program(seconds=20)},
        submits={
            "ranked.sub": batch("ranked.sh", requirements=ON_NODE, rank=own),
            "picky.sub": batch("ranked.sh", 2, requirements=f"{ON_NODE} && TARGET.SlotID == 2"),
        },
        steps=[submit(0, "ranked.sub"), submit(25, "picky.sub")],
    )


@bundle
def access_lists(draw: Draw, pool: Scenario) -> Feature:
    """A list allows some users and denies others, and each of them tries a command."""
    lists = pick(
        draw,
        (
            {"DENY_ADMINISTRATOR": "*"},
            {"ALLOW_ADMINISTRATOR": f"alice@{DOMAIN}/*, bob@{DOMAIN}/*", "DENY_ADMINISTRATOR": "bob@*"},
            {},
        ),
    )
    commands = f"condor_vacate -name {NODE}", f"condor_reconfig -name {NODE}", f"condor_drain -cancel {NODE}"
    steps = [Run(20, line, "submit", user) for user in ("alice", "bob") for line in commands]
    return Feature(on_node=lists, steps=[*steps, as_root(25, "condor_reconfig")])


@bundle
def edits_and_queries(draw: Draw, pool: Scenario) -> Feature:
    """Users look at the pool in several ways, and try edits and commands that are and are not theirs to
    make."""
    mine = "-constraint 'Edited =!= undefined'"
    lines = (
        ("alice", f"condor_qedit {mine} Edited 2"),
        ("bob", f"condor_qedit {mine} Edited 3"),
        ("alice", f"condor_qedit {mine} Guarded 1"),
        ("alice", f"condor_qedit {mine} Fixed 1"),
        ("alice", f"""condor_qedit {mine} Owner '"bob"'"""),
        ("bob", "condor_qedit alice Edited 4"),
        ("bob", f"condor_{pick(draw, ('hold', 'rm', 'vacate_job'))} {mine}"),
        ("alice", "condor_q -constraint 'ProcId == 1'"),
        ("bob", "condor_q -allusers"),
        ("bob", """condor_status -constraint 'State == "Claimed"'"""),
        ("bob", "condor_status -schedd"),
        ("bob", "condor_userprio -all"),
    )
    later = "condor_history -constraint 'ProcId == 0'", "condor_history bob", "condor_status -submitters"
    return Feature(
        everywhere={"PROTECTED_JOB_ATTRS": "Guarded", "IMMUTABLE_JOB_ATTRS": "Fixed"},
        programs={"edited.sh": Program(seconds=40)},
        submits={"edited.sub": batch("edited.sh", 2, **{"my.Edited": "1"})},
        steps=[
            submit(0, "edited.sub"),
            *(Run(25, line, "submit", user) for user, line in lines),
            *(Run(110, line, "submit", "alice") for line in later),
        ],
    )


@bundle
def full_queue(draw: Draw, pool: Scenario) -> Feature:
    """Submits go just up to a limit of the schedd, and then past it."""
    knob = pick(draw, ("MAX_JOBS_SUBMITTED", "MAX_JOBS_PER_OWNER", "MAX_JOBS_PER_SUBMISSION"))
    files = {f"{count}-more.sub": batch("full.sh", count, hold="true") for count in (12, 11, 1)}
    return Feature(
        everywhere={knob: "11"},
        programs={"full.sh": Program(seconds=5)},
        submits=files,
        steps=[submit(200, name, "bob") for name in (*files, "1-more.sub")],
    )
