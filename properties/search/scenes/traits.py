"""What sets one cluster of a busy queue apart: its submit commands, its program, and the site's settings.

In a trait's commands, {c} stands for the cluster's number, and each time counts from the cluster's submit. No
setting keeps another cluster's jobs from ending.
"""

from collections.abc import Sequence
from typing import Any

import attrs

from ....emulator.spec import Program, Variant
from ..jobs import INPUT

Words = dict[str, str]
Script = Sequence[tuple[float, str]]  # commands by their seconds; one may begin with its user and a colon


@attrs.frozen
class Trait:
    commands: Words = attrs.Factory(dict)
    program: dict[str, Any] = attrs.Factory(dict)  # how it differs from PROGRAM
    settings: Words = attrs.Factory(dict)
    script: Script = ()
    count: int = 1
    options: str = ""  # of condor_submit


PROGRAM = Program(seconds=70, stdout="out {job}", creates=("made.{job}",), memory=60)
_A_WHILE = "time() - EnteredCurrentStatus > 25"
_RUNS, _HELD = f"JobStatus == 2 && {_A_WHILE}", f"JobStatus == 5 && {_A_WHILE}"
_ONCE = "(NumHolds ?: 0) < 1"
_FAILS_ONCE: dict[str, Any] = {"seconds": 25, "variants": (Variant(attempt=1, exit_code=3),)}
_GROWS: dict[str, Any] = {"memory": 300, "memory_ramp": 50}
STUBBORN: dict[str, Any] = {"ignores_sigterm": True}
_TWICE_VACATED = (25, "condor_vacate_job {c}"), (75, "condor_vacate_job -fast {c}")
_SIGNALS = {"kill_sig": "SIGINT", "remove_kill_sig": "SIGHUP", "hold_kill_sig": "SIGQUIT"}
_CHECKPOINTS = {"checkpoint_exit_code": "85", "transfer_checkpoint_files": "progress"}
_COOL_DOWN = {
    "SYSTEM_ON_VACATE_COOL_DOWN": "Cools && (NumJobCoolDowns ?: 0) < 2 ? 35 * NumShadowStarts - 30 : 0"
}
_SPOOLED = {"transfer_input_files": INPUT, "error": "/tmp/err.$(Cluster)"}


def _site(word: str, tag: str, rule: str, **more: str) -> Words:
    """A rule of the site that concerns only the jobs with the attribute `tag`."""
    knob = f"SYSTEM_PERIODIC_{word}"
    return {knob: f"{tag} =?= true && {rule}"} | {f"{knob}_{part}": text for part, text in more.items()}


POLICIES = (
    Trait({"periodic_hold": f"{_RUNS} && {_ONCE}", "periodic_hold_subcode": "ProcId + 5",
           "periodic_hold_reason": 'strcat("slow job of ", Owner)', "periodic_release": _HELD}),
    Trait({"periodic_hold": f"RemoteWallClockTime > 75 && {_ONCE}"}, {"seconds": 75},
          script=_TWICE_VACATED[:1]),
    Trait({"periodic_remove": "RemoteWallClockTime > 85"}, {"seconds": 80}, script=_TWICE_VACATED),
    Trait({"periodic_hold": "MemoryUsage > 150", "request_memory": "400"}, _GROWS | {"seconds": 120}),
    Trait({"periodic_remove": "RemoteUserCpu > 30"}, {"seconds": 120}),
    Trait({"periodic_hold": f"JobStatus == 7 && {_A_WHILE}"},
          script=((20, "condor_suspend {c}"), (90, "condor_continue {c}"))),
    Trait({"periodic_vacate": f"{_RUNS} && NumJobStarts < 2"}),
    Trait({"periodic_hold": _RUNS, "periodic_remove": _RUNS}),
    Trait({"periodic_release": _HELD, "periodic_remove": _HELD, "hold": "true"}),
    Trait({"periodic_hold": f"JobStatus == 1 && {_A_WHILE}", "periodic_remove": _HELD,
          "requirements": "false"}),
    Trait({"periodic_release": "true"}, script=((20, "condor_hold -subcode 4 {c}"),
          (70, "condor_release {c}"))),
    Trait({"periodic_hold": "Doomed", "my.Doomed": "false"}, {"seconds": 100},
          script=((25, "condor_qedit -forward {c} Doomed true"),)),
    Trait({"periodic_hold": "Doomed", "my.Doomed": "false"}, script=((25, "condor_qedit {c} Doomed true"),)),
    Trait({"hold": "true"}, script=((25, "condor_qedit {c} PeriodicRelease true"),)),
    Trait({"my.TimerRemove": "QDate + 35"}, {"seconds": 100}),
    Trait({"my.TimerRemove": "QDate + 35", "hold": "true"}),
    Trait({"allowed_job_duration": "40"}, {"seconds": 90}, script=((100, "condor_release {c}"),)),
    Trait({"allowed_execute_duration": "45"}, {"seconds": 90}, script=_TWICE_VACATED[:1]),
    Trait({"allowed_execute_duration": "35", **_CHECKPOINTS}, {"checkpoint_every": 20}),
    Trait({"periodic_hold": "NumJobStarts > 0 && RemoteUserCpu >= 24"}, {"seconds": 24}),
    Trait({"my.Named": "true"}, settings={"SYSTEM_PERIODIC_HOLD_NAMES": "early, late"}
          | _site("HOLD_EARLY", "Named", f"{_RUNS} && {_ONCE}", SUBCODE="7", REASON='"too slow"')
          | _site("HOLD_LATE", "Named", _RUNS, SUBCODE="8") | _site("RELEASE", "Named", "NumHolds < 2")),
    Trait({"my.Watched": "true", "periodic_hold": f"{_RUNS} && ProcId == 0"}, count=2,
          settings=_site("HOLD", "Watched", _RUNS) | _site("REMOVE", "Watched", _HELD)),
    Trait({"periodic_hold": "JobStatus == 1", "periodic_release": "NumHolds < 6", "requirements": "false"},
          settings={"SYSTEM_MAX_RELEASES": "2"},
          script=[(at, "condor_release {c}") for at in (80, 110)] + [(140, "root: condor_release {c}")]),
    Trait({"my.OtherJobRemoveRequirements": '"ClusterId == $(Cluster) && ProcId == 1"'},
          {"variants": (Variant(proc=0, seconds=20),)}, count=3),
)  # fmt: skip
ENDINGS = (
    Trait({"on_exit_hold": "ExitCode =!= 0", "on_exit_hold_subcode": "9", "on_exit_hold_reason": '"failed"'},
          _FAILS_ONCE, script=((60, "condor_release {c}"),)),
    Trait({"on_exit_remove": "ExitCode =?= 0", "transfer_input_files": INPUT}, _FAILS_ONCE),
    Trait({"max_retries": "2"}, {"seconds": 15, "exit_code": 2}),
    Trait({"on_exit_remove": "ExitBySignal =?= false"},
          {"seconds": 20, "variants": (Variant(attempt=1, signal=6),)}),
    Trait({"on_exit_remove": "Unknown"}, {"seconds": 20, "signal": 11}),
    Trait({"leave_in_queue": "time() - EnteredCurrentStatus < 45"}, {"seconds": 25}, count=2,
          script=((15, "condor_rm {c}.1"),)),
    Trait({"leave_in_queue": "JobStatus == 4", "periodic_remove": f"JobStatus == 4 && {_A_WHILE}"},
          {"seconds": 20}),
    Trait({"leave_in_queue": "true"}, script=((25, "condor_rm {c}"), (60, "condor_rm -forcex {c}"))),
    Trait(program=STUBBORN, script=((25, "condor_rm {c}"), (28, "condor_rm -forcex {c}"))),
    Trait(program=STUBBORN, script=((25, "condor_hold {c}"), (28, "condor_release {c}"))),
    Trait({"my.WantGracefulRemoval": "false"}, STUBBORN,
          script=((25, "condor_hold {c}"), (45, "condor_release {c}"))),
    Trait({"request_memory": "128", "retry_request_memory": "256, 512",
          "requirements": "TARGET.DynamicSlot ?: TARGET.PartitionableSlot ?: false"},
          {"seconds": 30, "memory": 300, "memory_ramp": 10}),
    Trait({"transfer_output_files": "never-made"}, {"seconds": 20}, script=((60, "condor_hold {c}"),)),
    Trait(program={"format": "no-shebang"}, script=((40, "condor_release {c}"),)),
    Trait({"arguments": "$$(Missing)"}),
    Trait({"arguments": "$$(SlotID) $$([RequestCpus + 1])"}, script=_TWICE_VACATED[:1]),
    Trait({"my.Cools": "true"}, script=_TWICE_VACATED,
          settings=_COOL_DOWN),
    Trait({"my.Cools": "true", "transfer_output_files": "never-made"}, {"seconds": 15},
          settings=_COOL_DOWN),
    Trait({"job_machine_attrs": "Name, JobStarts", "job_machine_attrs_history_length": "2",
          "request_cpus": "2"},
          script=(*_TWICE_VACATED, (125, "condor_vacate_job {c}"))),
    Trait(_CHECKPOINTS | {"transfer_input_files": "first/progress"}, {"checkpoint_every": 15},
          script=((45, "condor_vacate_job {c}"),)),
    Trait(program=_GROWS, commands={"request_memory": "400"},
          script=((15, "condor_suspend {c}"), (30, "condor_continue {c}"), (40, "condor_suspend {c}"),
                  (50, "condor_continue {c}"))),
    Trait({"job_lease_duration": "0"}, STUBBORN | {"seconds": 110}),
    Trait({"hold": "true", "universe": "scheduler"},
          script=((5, "chmod 644 job{c}.sh"), (6, "condor_release {c}"))),
)  # fmt: skip
_BRIEF: dict[str, Any] = {"seconds": 15}
ORDERS = (
    Trait({"my.Favour": "3 - ProcId", "concurrency_limits": "one"}, _BRIEF, count=3),
    Trait({"my.Favour": "ProcId % 2", "request_cpus": "2"}, _BRIEF, count=4),
    Trait({"concurrency_limits": "one", "priority": "$(Process)"}, _BRIEF, count=3),
    Trait({"concurrency_limits": "One"}, _BRIEF, count=3, script=((5, "condor_qedit {c}.2 JobPrio 7"),)),
    Trait({"keep_claim_idle": "40"}, _BRIEF),
    Trait({"keep_claim_idle": "25", "request_cpus": "3"},
          script=((20, "condor_hold {c}"), (26, "condor_release {c}"))),
    Trait({"next_job_start_delay": "12"}, _BRIEF, {"MAX_NEXT_JOB_START_DELAY": "9"}, count=2),
    Trait({"next_job_start_delay": "6"}, _BRIEF, count=2),
    Trait({"requirements": "TARGET.SlotID == Wanted", "my.Wanted": "9 - 7 * ProcId"}, _BRIEF, count=2,
          script=((50, "condor_qedit {c}.0 Wanted 3"),)),
    Trait({"accounting_group": "team", "requirements": "Ready", "my.Ready": "false"}, _BRIEF,
          script=((25, """condor_qedit {c} AccountingGroup '"other.alice"' Ready true"""),)),
    Trait({"request_memory": "100000"}, _BRIEF, script=((35, "condor_qedit {c} RequestMemory 200"),)),
    Trait({"my.Guarded": "0", "my.Fixed": "0"},
          settings={"PROTECTED_JOB_ATTRS": "guarded", "IMMUTABLE_JOB_ATTRS": "Fixed"},
          script=[(15, f"{user}condor_qedit {{c}} {name} 1") for user in ("",
          "root: ") for name in ("Guarded", "Fixed")]),
)  # fmt: skip
FACTORY = {"arguments": "$(Process)", "my.Item": "$(Process)", "my.Note": "1"}
FACTORIES = (
    Trait(FACTORY | {"max_materialize": "2"}, {"seconds": 30}, count=7,
          script=((12, "condor_qedit {c} Note 2 Item 9"),)),
    Trait(FACTORY | {"max_idle": "1", "concurrency_limits": "one"}, {"seconds": 30}, count=5,
          script=((12, "condor_qedit {c} JobPrio 2"), (14, "condor_hold {c}.1"),
          (70, "condor_release {c}.1"))),
    Trait(FACTORY | {"max_materialize": "1"}, {"seconds": 25}, count=4,
          script=((12, "condor_hold {c}"), (16, "condor_rm {c}.0"), (110, "condor_release {c}"))),
    Trait(FACTORY | {"max_materialize": "2"}, {"seconds": 30}, count=6,
          script=((8, "bob: condor_hold {c}"), (9, "bob: condor_qedit {c} Note 3"),
          (10, "condor_vacate_job {c}"),
                  (50, "condor_rm {c}"))),
    Trait(FACTORY | {"max_idle": "3"}, {"seconds": 30}, {"MAX_MATERIALIZED_JOBS_PER_CLUSTER": "2"}, count=5),
)  # fmt: skip
_ONE_LOCAL = {"START_LOCAL_UNIVERSE": "TotalLocalJobsRunning < 1"}
_ONE_SCHEDULER = {"MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER": "1", "SCHEDULER_UNIVERSE_COOL_DOWN_DURATION": "25"}
AT_HOME = tuple(
    attrs.evolve(trait, commands=trait.commands | {"universe": universe}, settings=settings)
    for universe, settings in (("local", _ONE_LOCAL), ("scheduler", _ONE_SCHEDULER))
    for trait in (
        Trait({"priority": "$(Process)", "on_exit_remove": "ExitCode =?= 0"}, _FAILS_ONCE | _BRIEF, count=3),
        Trait(_SIGNALS, script=((22, "condor_hold {c}"), (25, "condor_release {c}"),
              (50, "condor_vacate_job {c}"),
                                (75, "condor_rm {c}"))),
        Trait({"periodic_vacate": f"{_RUNS} && NumJobStarts < 2", "on_exit_remove": "NumJobStarts > 2"},
              {"seconds": 45}),
        Trait({"on_exit_hold": "ExitBySignal", "periodic_remove": _RUNS},
              {"variants": (Variant(proc=0, seconds=10, signal=11),)}, count=2),
    )
)  # fmt: skip
SPOOLED = (
    Trait(_SPOOLED, {"seconds": 30}, options="-spool ", count=2,
          script=((20, "condor_transfer_data {c}"), (90, "bob: condor_transfer_data {c}"),
                  (130, "condor_transfer_data {c}.0"))),
    Trait(_SPOOLED | {"periodic_release": "true"}, {"seconds": 30}, options="-spool ",
          script=((15, "spool_input {c}.0/late=1"), (120, "condor_transfer_data {c}"))),
)  # fmt: skip
TRAITS = (*POLICIES, *ENDINGS, *ORDERS, *FACTORIES, *AT_HOME, *SPOOLED)

# What may befall any cluster, besides its trait's own commands.
MISHAPS: tuple[Script, ...] = (
    ((33, "condor_hold -reason why {c}"), (47, "condor_release {c}")),
    ((0, "condor_hold {c}"), (12, "condor_release {c}")),
    ((33, "condor_vacate_job {c}"),),
    ((18, "condor_vacate_job -fast {c}"), (58, "condor_hold {c}"), (64, "condor_release {c}")),
    ((33, "condor_suspend {c}"), (52, "condor_continue {c}")),
    ((33, "condor_suspend {c}"), (41, "condor_hold {c}"), (52, "condor_release {c}")),
    ((38, "condor_rm {c}.0"),),
    ((33, "condor_qedit -forward {c} Extra 1"),),
    [(19, f"bob: condor_{verb} {{c}}") for verb in ("hold", "rm", "suspend", "release", "vacate_job")],
    [(19, f"condor_{verb} {{c}}.0") for verb in ("release", "continue", "rm -forcex")],
)
