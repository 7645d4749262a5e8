"""Bundles in which suspension, retirement, eviction and draining meet, and are undone or done twice.

Each machine's policy reads the attributes Stop, Out and Shut, which the scripts flip.
"""

from collections.abc import Sequence

import attrs

from ....emulator.spec import Program
from ...scenarios.scenario import Scenario
from ..drawing import Draw, pick
from .bundle import Feature, bundle
from .episodes import Episode, Settings, first_run, side_by_side, static

FLAGS = {
    "STARTD_ATTRS": "Stop, Out, Shut",
    "STOP": "False",
    "OUT": "False",
    "SHUT": "False",
    "START": "!Shut && !Out",
}
_POLICY = {"WANT_SUSPEND": "Stop", "SUSPEND": "Stop", "CONTINUE": "!Stop", "PREEMPT": "Out"}
_BY_UNIVERSE = (*_POLICY, "KILL", "WANT_VACATE")
_SIGNALS: tuple[Settings, ...] = (
    {},
    {"kill_sig": "SIGINT", "hold_kill_sig": "SIGQUIT"},
    {"kill_sig": "SIGINT", "remove_kill_sig": "SIGHUP"},
)
_HOLDS = {"WANT_HOLD": "True", "WANT_HOLD_REASON": '"the owner said so"', "WANT_HOLD_SUBCODE": "4"}
_TWO: tuple[Settings, ...] = ({}, {"max_job_retirement_time": "25"})


def retires(seconds: int = 50) -> Settings:
    return {"MAXJOBRETIREMENTTIME": str(seconds)}


def with_policy(draw: Draw, name: str, choices: Sequence[Sequence[Episode]]) -> Feature:
    """Draw some episodes, and for them a spelling of the policy, kinds of slot, and signals."""
    episodes = pick(draw, choices)
    spelling, signals = pick(draw, ("{}", "{}", "{}_VANILLA", "SLOT_TYPE_1_{}")), pick(draw, _SIGNALS)
    whole = {"SLOT_TYPE_1": "100%", "NUM_SLOTS_TYPE_1": "1", "SLOT_TYPE_1_PARTITIONABLE": "True"}
    turn = pick(draw, (0, 1))
    varied = []
    for number, one in enumerate(episodes):
        flipped = {knob: text for knob, text in _POLICY.items() if text.lstrip("!") in one.script}
        settings = (static(one.cpus), whole)[(number + turn) % 2] | FLAGS | flipped | one.settings
        spelt = {
            spelling.format(knob) if knob in _BY_UNIVERSE else knob: text for knob, text in settings.items()
        }
        varied.append(attrs.evolve(one, settings=spelt, jobs=[signals | job for job in one.jobs]))
    return side_by_side(name, varied)


@bundle
def suspensions(draw: Draw, pool: Scenario) -> Feature:
    """A job is suspended by its user, by the machine or by both, and meanwhile is drained or evicted."""
    by_the_clock = {
        "WANT_SUSPEND": "TotalJobRunTime < 25",
        "SUSPEND": "TotalJobRunTime > 10 && TotalJobRunTime < 15",
        "CONTINUE": "time() - EnteredCurrentActivity > 9",
        "PREEMPT": "TotalJobRunTime > 40 && TARGET.NumShadowStarts < 3",  # or a slowed job loops for ever
    }
    short = first_run(20)
    choices = (
        (
            Episode(
                "3 suspend; 12 Stop=True; 19 Stop=False; 27 continue; 30 Stop=True; 37 Stop=False",
                program=short,
            ),
            Episode("3 Stop=True; 30 Out=True; 45 Stop=False", retires(30)),
            Episode(
                "3 drain; 6 Stop=True; 13 Stop=False; 22 drain -cancel", retires(), program=first_run(60)
            ),
        ),
        (
            Episode("3 Stop=True; 10 continue; 16 suspend; 19 Stop=False; 28 continue", program=short),
            Episode("3 Out=True; 14 Stop=True; 24 Stop=False", {"WANT_SUSPEND": "True"}),
            Episode(
                "3 drain; 6 suspend; 12 continue; 18 suspend; 24 drain -cancel; 32 continue", retires(70)
            ),
        ),
        (
            Episode("3 suspend; 8 continue; 13 suspend; 20 hold; 45 release"),
            Episode("", by_the_clock),
            Episode("3 Stop=True; 20 vacate; 40 Stop=False", retires(30)),
        ),
        (
            Episode("3 Stop=True; 15 Out=True", {"WANT_SUSPEND": "False"}),
            Episode("3 suspend; 15 Out=True; 25 Out=False; 28 continue", retires(30)),
            Episode(
                "3 Stop=True; 12 drain; 22 drain -cancel; 32 Stop=False; 42 Stop=True; 50 off; 60 Stop=False",
                retires(40),
            ),
        ),
        (
            Episode(
                "3 Stop=True; 40 Stop=False",
                {"PREEMPT": 'Activity == "Suspended" && TotalJobSuspendTime > 15'},
            ),
            Episode(
                "1 suspend; 15 continue",
                program=short,
                state="slot: Claimed/Busy",
                before="0 late FILETRANS_UPLOAD_DATA",
            ),
        ),
    )
    return with_policy(draw, "pause", choices)


@bundle
def retirements(draw: Draw, pool: Scenario) -> Feature:
    """A job retires and vacates within its machine's times and its own, and the cause may go away."""
    choices = (
        (
            Episode("3 Out=True; 10 Out=False", retires(), [{"max_job_retirement_time": "80"}]),
            Episode("3 vacate", retires(), [{"job_max_vacate_time": "30"}]),
            Episode("3 off -peaceful; 50 off -fast", retires(20)),
        ),
        (
            Episode("3 vacate; 6 drain; 12 drain -cancel", retires()),
            Episode("3 vacate_job", {}, [{"job_max_vacate_time": "30"}]),
            Episode("3 off -peaceful", retires(20), [{"max_job_retirement_time": "45"}]),
        ),
        (
            Episode("3 MACHINEMAXVACATETIME=30; 6 vacate; 14 MAXJOBRETIREMENTTIME=40", retires(80)),
            Episode("3 vacate -name slot2@", static(2) | retires(30), ({}, {}), first_run(45), cpus=2),
            Episode("3 hold; 9 vacate; 30 release", retires(), [{"job_max_vacate_time": "25"}]),
        ),
        (
            Episode("3 Out=True", {"MAXJOBRETIREMENTTIME": "30 * (TARGET.ProcId + 1)"}, ({}, {}), cpus=2),
            Episode("3 off -peaceful", retires(-1), [{"kill_sig_timeout": "5"}]),
            Episode("3 vacate; 8 vacate; 20 vacate -fast", retires(20) | {"MACHINEMAXVACATETIME": "40"}),
        ),
        (
            Episode("3 vacate_job", static() | {"MACHINEMAXVACATETIME": "70"}, program=Program(seconds=80)),
            Episode("3 vacate_job -fast"),
            Episode("3 rm", retires(), [{"my.WantGracefulRemoval": "False"}]),
        ),
    )
    return with_policy(draw, "leave", choices)


@bundle
def harsh_evictions(draw: Draw, pool: Scenario) -> Feature:
    """WANT_VACATE, KILL and WANT_HOLD are set, and PREEMPT or some other cause evicts a job."""
    hasty, kills = (
        {"WANT_VACATE": "False"},
        {"KILL": "Stop", "WANT_SUSPEND": "False", "MACHINEMAXVACATETIME": "40"},
    )
    choices = (
        (
            Episode("3 Out=True", hasty | retires(25)),
            Episode("3 vacate", _HOLDS),
            Episode("3 Out=True", _HOLDS),
        ),
        (
            Episode("3 vacate", hasty),
            Episode("3 vacate; 8 Out=True", _HOLDS | retires(35)),
            Episode("3 Stop=True; 12 vacate", kills),
        ),
        (
            Episode("3 Out=True", _HOLDS | hasty),
            Episode("3 Out=True; 15 Stop=True", kills),
            Episode("3 Out=True", {"WANT_HOLD": "Stop"}, program=first_run(60, stubborn=False)),
        ),
        (
            Episode("3 Out=True; 10 Stop=True", _HOLDS | kills),
            Episode("3 vacate_job; 6 Out=True", _HOLDS),
            Episode("3 vacate; 6 Stop=True; 7 Out=True", _HOLDS | retires(30) | {"SUSPEND": "False"}),
        ),
        (
            Episode(
                "3 vacate",
                {"MACHINEMAXVACATETIME": "40"},
                program=attrs.evolve(first_run(60), memory=2000, memory_ramp=30),
                jobs=[{"request_memory": "900"}],
            ),
            Episode("3 suspend; 8 Out=True", _HOLDS | hasty),
        ),
    )
    return with_policy(draw, "oust", choices)


@bundle
def drains(draw: Draw, pool: Scenario) -> Feature:
    """A drain meets several retirements, admits other jobs, or is refused, cancelled or repeated."""
    fills = "2 drain -start 'TARGET.Filler =?= True' -resume-on-completion; 3 submit alice 1"
    filler, quick = [{"my.Filler": "True"}], {"UPDATE_INTERVAL": "20"}
    by_default = {"DEFAULT_DRAINING_START_EXPR": "TARGET.Filler =?= True"}
    choices = (
        (
            Episode("3 drain; 10 drain -cancel", retires(30), program=first_run(45)),
            Episode(fills, retires(85), program=first_run(100), later=filler, cpus=2),
            Episode("3 drain -quick -start True; 12 drain -cancel", retires(), cpus=2),
        ),
        (
            Episode("3 drain -resume-on-completion; 6 drain -fast", retires(), _TWO, cpus=2),
            Episode(
                "2 drain -check 'Cpus > 9'; 4 drain -reason mend; "
                "6 drain -cancel -request-id 7; 90 drain -cancel",
                quick,
                (),
            ),
            Episode(
                "2 drain; 3 submit alice 1; 4 submit alice 2",
                retires(85) | by_default,
                later=[*filler, {}],
                cpus=3,
            ),
        ),
        (
            Episode("3 drain; 8 drain -cancel; 14 drain; 18 drain -cancel -request-id 1", retires(40)),
            Episode("3 drain -fast -exit-on-completion; 60 on", retires() | quick),
            Episode(f"{fills}; 70 drain -cancel", retires(100), program=first_run(110), later=filler, cpus=2),
        ),
        (
            Episode("3 drain -start False -restart-on-completion", retires() | quick, _TWO, cpus=2),
            Episode(
                "1 drain -start True; 2 submit alice 1; 70 drain -cancel", retires(35), later=filler, cpus=2
            ),
            Episode("3 drain; 9 vacate -fast; 12 Shut=True; 25 drain -cancel", retires()),
        ),
        (
            Episode("3 drain -resume-on-completion", retires(), ({}, {}), first_run(20)),
            Episode(
                "3 drain -start True; 4 submit alice 1; 5 submit alice 1",
                retires(85),
                program=first_run(70),
                later=[{}],
                cpus=3,
            ),
        ),
    )
    return with_policy(draw, "empty", choices)
