"""Bundles of the schedd and the shadow: jobs' policies, exits, priorities, limits and users' commands."""

from ....emulator.spec import Program, Variant
from ...scenarios.scenario import Run, Scenario
from ..drawing import Draw, chance, pick
from ..jobs import INPUT, RESULT
from .bundle import NODE, ON_NODE, Feature, as_root, batch, bundle, frequent, submit
from .contention import FOUR_SLOTS
from .owners import grace, guest, own_grace

_FOR_40_S = "time() - EnteredCurrentStatus > 40"


@frequent
def periodic_policy(draw: Draw, pool: Scenario) -> Feature:
    """The job's or the site's expressions hold, release and remove a job that runs or waits too long."""
    running, held, idle = (f"JobStatus == {status} && {_FOR_40_S}" for status in (2, 5, 1))
    own, site = pick(
        draw,
        (
            (
                {"periodic_hold": running, "periodic_hold_subcode": "5", "periodic_release": "NumHolds < 2"},
                {},
            ),
            ({"periodic_remove": running}, {}),
            ({"periodic_remove": idle, "requirements": "false"}, {}),
            ({"periodic_hold": idle, "requirements": "false", "periodic_remove": held}, {}),
            ({"periodic_release": "NumHolds < 3", "hold": "true"}, {}),
            ({"allowed_execute_duration": "40"}, {}),
            ({"allowed_job_duration": "40"}, {}),
            ({"periodic_vacate": f"{running} && NumShadowStarts < 2"}, {}),
            ({}, {"SYSTEM_PERIODIC_HOLD": running, "SYSTEM_PERIODIC_REMOVE": held}),
            ({}, {"SYSTEM_PERIODIC_HOLD": running, "SYSTEM_PERIODIC_RELEASE": "NumHolds < 2"}),
            ({"periodic_hold": running, "periodic_release": "true"}, {"SYSTEM_MAX_RELEASES": "2"}),
        ),
    )
    return Feature(
        everywhere={"PERIODIC_EXPR_INTERVAL": "10"} | site,
        programs={"periodic.sh": Program(seconds=120)},
        submits={"periodic.sub": batch("periodic.sh", 2, **own)},
        steps=(
            submit(0, "periodic.sub"),
            *[Run(30, "condor_hold 1.1", "submit", "alice")] * pick(draw, (0, 1)),
        ),
    )


@bundle
def exits(draw: Draw, pool: Scenario) -> Feature:
    """Programs read input, write output and fail in several ways, and their jobs say what happens then."""
    policy = pick(
        draw,
        (
            {},
            {"max_retries": "1"},
            {"on_exit_hold": "ExitBySignal || ExitCode == 3"},
            {"on_exit_remove": "NumJobStarts > 1 || ExitCode =?= 0"},
            {"request_memory": "128", "leave_in_queue": "JobStatus == 4 && time() - CompletionDate < 30"},
        ),
    )
    variants = Variant(proc=1, exit_code=3), Variant(proc=2, signal=11), Variant(proc=3, memory=3000)
    program = Program(
        seconds=12, stdout="out {job}", stderr="err {job}", creates=(RESULT,), variants=variants
    )
    files = {"error": "err.$(Cluster).$(Process)", "transfer_input_files": INPUT, "input": INPUT}
    return Feature(
        programs={"exits.sh": program},
        submits={"exits.sub": batch("exits.sh", 4, **files, **policy)},
        steps=(submit(0, "exits.sub"), Run(90, "condor_history alice", "submit", "alice")),
    )


@bundle
def job_order(draw: Draw, pool: Scenario) -> Feature:
    """Short jobs of two priorities wait for one machine, under a limit of the schedd or a short worklife."""
    limit = pick(draw, ({}, {"MAX_JOBS_RUNNING": "1"}, {"MAX_JOBS_PER_OWNER": "5"}, {"CLAIM_WORKLIFE": "15"}))
    return Feature(
        everywhere=limit,
        programs={"order.sh": Program(seconds=12)},
        submits={"low.sub": batch("order.sh", 3), "high.sub": batch("order.sh", 3, priority="5")},
        steps=(submit(0, "low.sub"), submit(1, "high.sub"), Run(20, "condor_q 1", "submit", "alice")),
    )


@frequent
def stopping(draw: Draw, pool: Scenario) -> Feature:
    """A user or an administrator stops a job that runs, and that may not go at once."""
    by_user = [
        "condor_rm",
        "condor_hold",
        "condor_vacate_job",
        "condor_vacate_job -fast",
    ]
    by_root = [
        "condor_vacate",
        "condor_vacate -fast",
        "condor_restart -startd",
        "condor_restart -fast -startd",
    ]
    by_root += [f"condor_drain {NODE}", "condor_off -peaceful -startd"]
    by_user = [f"{line} -constraint 'Stopped =?= true'" for line in by_user]
    command = pick(draw, by_user + by_root)
    step = (
        as_root(45, command)
        if command in by_root
        else Run(45, command, "submit", pick(draw, ("alice", "alice", "alice", "root", "bob")))
    )
    if command in by_root and chance(draw, 15):
        step = Run(
            45, f"{command} -name {NODE}".replace(f"{NODE} -name ", ""), "submit", "bob"
        )  # who may not
    return Feature(
        on_node=grace(draw),
        programs={"stopping.sh": guest(draw)},
        submits={
            "stopping.sub": batch(
                "stopping.sh", 2, requirements=ON_NODE, **own_grace(draw), **{"my.Stopped": "true"}
            )
        },
        steps=(submit(0, "stopping.sub"), step),
    )


@bundle
def fair_share(draw: Draw, pool: Scenario) -> Feature:
    """Two users keep four slots wanted, and their claims end often enough for the shares to be drawn anew."""
    manager = next(host.name for host in pool.hosts if "manager" in host.roles)
    factor = (
        f"condor_userprio -setfactor {pick(draw, ('alice', 'bob'))}@example.org {pick(draw, (3000, 1000))}"
    )
    return Feature(
        everywhere={"PRIORITY_HALFLIFE": "300"},
        on_node={"NUM_CPUS": "4", "MEMORY": "4096", "CLAIM_WORKLIFE": "0"} | FOUR_SLOTS,
        programs={"share.sh": Program(seconds=40)},
        submits={"share.sub": batch("share.sh", 5, rank=pick(draw, ("0", "TARGET.SlotID")))},
        steps=(
            submit(0, "share.sub"),
            submit(0, "share.sub", "bob"),
            as_root(1, factor, manager),
        ),
    )
