"""Scenes in which a job is in every kind of state as its schedd stops, or its network or its queue fails."""

from ...scenarios.scenario import Inject, Scenario, Step
from ..bundles.bundle import as_root
from ..drawing import Draw, pick, several
from .queues import TIMERS, scene_of
from .traits import FACTORY, STUBBORN, Trait, Words

_AT = 30  # when the outage begins. The first jobs start at 2 s
_LONG: dict[str, object] = {"seconds": 150}
_LEASED = {"job_lease_duration": "100"}
_JOBS = (
    Trait(_LEASED, _LONG),
    Trait({"job_lease_duration": "40"}, _LONG),
    Trait({"job_lease_duration": "0"}, _LONG | STUBBORN),
    Trait(_LEASED, {"seconds": 32}),
    Trait(program=_LONG, script=((_AT + 28, "condor_hold {c}"),)),
    Trait({"on_exit_remove": "NumJobStarts > 1"}, {"seconds": 34, "exit_code": 3}),
    Trait(program=_LONG, script=((20, "condor_suspend {c}"), (120, "condor_continue {c}"))),
    Trait(program=_LONG | STUBBORN, script=((27, "condor_hold {c}"), (130, "condor_release {c}"))),
    Trait(program=_LONG | STUBBORN, script=((26, "condor_hold {c}"), (28, "condor_release {c}"))),
    Trait(program=_LONG | STUBBORN, script=((27, "condor_rm {c}"),)),
    Trait(program=_LONG | STUBBORN, script=((27, "condor_vacate_job {c}"),)),
    Trait(program=_LONG, script=((_AT + 7, "condor_rm {c}"),)),
    Trait({"periodic_hold": "RemoteWallClockTime > 100"}, {"seconds": 200}),
    Trait({"periodic_remove": "time() - QDate > 120"}, {"seconds": 200}),
    Trait({"hold": "true", "periodic_release": "time() - QDate > 60"}, {"seconds": 10}),
    Trait({"leave_in_queue": "time() - CompletionDate < 60"}, {"seconds": 10}),
    Trait(FACTORY | {"max_materialize": "1"}, {"seconds": 40}, count=3,
          script=((9, "condor_qedit {c} Note 2"),)),
    Trait(FACTORY | {"max_idle": "1", "hold": "true"}, {"seconds": 9}, count=2,
          script=((9, "condor_hold {c}"), (10, "condor_rm {c}.0"), (130, "condor_release {c}"))),
    Trait({"universe": "local", "kill_sig": "SIGINT"}, {"seconds": 60}),
    Trait({"universe": "scheduler"}, {"seconds": 60} | STUBBORN),
    Trait(program={"seconds": 50}, options="-spool ", script=((170, "condor_transfer_data {c}"),)),
    Trait({"checkpoint_exit_code": "85", "transfer_checkpoint_files": "progress"},
          _LONG | {"checkpoint_every": 20}),
    Trait({"my.Cools": "true"}, script=((12, "condor_vacate_job {c}"),),
          settings={"SYSTEM_ON_VACATE_COOL_DOWN": "Cools && (NumJobCoolDowns ?: 0) < 1 ? 90 : 0"}),
    Trait({"keep_claim_idle": "60", "request_cpus": "2"}, {"seconds": 15}),
)  # fmt: skip
_WATCHFUL = {"STARTER_UPDATE_INTERVAL": "5", "STARTER_UPDATE_INTERVAL_MAX": "8"}
_RETRIES = {"SHADOW_MAX_JOB_CLEANUP_RETRIES": "2", "SHADOW_JOB_CLEANUP_RETRY_DELAY": "12"}


def _kill(at: float, daemon: str = "schedd", **when: object) -> Inject:
    return Inject(at, "kill-daemon", {"host": "submit", "daemon": daemon, **when})


def _cut(lasts: float, at: float = _AT) -> Inject:
    return Inject(at, "partition", {"host": ["node1", "node2"], "peers": ["submit"]}, lasts)


def _stop(command: str, back_at: float = 0) -> list[Step]:
    stop = as_root(_AT, f"condor_{command}", "submit")
    return [stop, as_root(back_at, "condor_on -schedd", "submit")] if back_at else [stop]


def _refused(lasts: float) -> Inject:
    return Inject(_AT, "permission-denied", {"host": "submit", "command": "QMGMT_WRITE_CMD"}, lasts)


_OUTAGES: tuple[tuple[list[Step], Words], ...] = (
    ([_kill(_AT)], {}),
    ([_kill(_AT), _kill(_AT + 40)], {"JOB_START_DELAY": "2"}),
    ([_kill(_AT)], {"MASTER_BACKOFF_CONSTANT": "50"}),
    ([_kill(_AT, message="DEACTIVATE_CLAIM_REPLY")], {}),
    ([_kill(34, message="QMGMT_WRITE_REPLY", nth=2)], {"SHADOW_QUEUE_UPDATE_INTERVAL": "900"}),
    ([_kill(_AT, "master")], {}),
    ([Inject(_AT, "node-crash", {"host": "submit"}, 15)], {}),
    (_stop("restart -schedd"), {}),
    (_stop("restart -fast -schedd"), {}),
    (_stop("restart -peaceful -schedd"), {}),
    (_stop("off -schedd", _AT + 60), {}),
    ([_cut(32), _cut(32, 85)], _WATCHFUL),
    ([_cut(70)], _WATCHFUL | {"RECONNECT_BACKOFF_CEILING": "12"}),
    ([_cut(130)], _WATCHFUL | {"TCP_KEEPALIVE_INTERVAL": "10"}),
    ([_kill(_AT), _cut(130, _AT + 1)], _WATCHFUL),
    (
        [Inject(_AT, "permission-denied", {"host": "node1", "command": "CA_LOCATE_STARTER"}, 75), _kill(_AT)],
        {},
    ),
    ([_refused(25)], _RETRIES),
    ([_refused(60)], _RETRIES),
)


def outage(draw: Draw) -> Scenario:
    steps, settings = pick(draw, _OUTAGES)
    settings = TIMERS | {"WALL_CLOCK_CKPT_INTERVAL": "10", "NEGOTIATOR_INTERVAL": "30"} | settings
    # The first few are the plain cases, which every outage should meet.
    jobs = [*_JOBS[:5], *several(draw, _JOBS[5:], 7)]
    return scene_of(settings, [(0, trait, ()) for trait in jobs], list(steps), cpus=8)
