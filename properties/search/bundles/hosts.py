"""Bundles about whole machines: orders that cross, defrag's choices, and a config of many parts."""

import attrs

from ....emulator.spec import Program, Variant
from ...scenarios.scenario import Scenario
from ..drawing import Draw, pick
from .bundle import Feature, as_root, bundle, manager_of
from .episodes import Episode, first_run, side_by_side
from .evictions import retires

_BACKOFF = {"MASTER_BACKOFF_CONSTANT": "8", "MASTER_BACKOFF_FACTOR": "3", "MASTER_RECOVER_FACTOR": "40"}
_BEFORE_MIDNIGHT_S = 12 * 3600 - 100  # from the usual second 0


@bundle
def crossed_orders(draw: Draw, pool: Scenario) -> Feature:
    """A master gets an order while it waits to restart a daemon, or while it carries out another order."""

    def empty(script: str, **settings: str) -> Episode:
        return Episode(script, _BACKOFF | {"UPDATE_INTERVAL": "10"} | settings, ())

    def busy(script: str, **settings: str) -> Episode:
        return Episode(
            script,
            retires(60) | {"SHUTDOWN_GRACEFUL_TIMEOUT": "25", "UPDATE_INTERVAL": "20"} | settings,
            [{"job_lease_duration": "30"}],
        )

    die, listed = "kill startd", "DAEMON_LIST=MASTER, STARTD"
    choices = (
        (
            empty(f"5 {die}; 8 off -startd; 30 on -startd; 35 {die}; 37 on; 42 {die}"),
            empty(f"5 {listed}, DEFRAG; 15 {listed}; 25 off -master"),
            busy("3 off; 8 off -fast; 20 on", DAEMON_LIST="MASTER, DEFRAG"),
            busy("3 restart -drain; 8 off -fast"),
        ),
        (
            empty(f"5 {die}; 8 off; 30 on; 35 {die}; 55 {die}; 80 restart; 85 {die}"),
            empty("5 skew -700", MAX_TIME_SKIP="600"),
            busy("3 off -peaceful; 8 off; 12 reconfig; 100 on"),
            busy("3 off -startd; 8 on; 60 off -drain"),
        ),
        (
            empty(f"5 {die}; 30 {die}; 55 restart -startd; 60 {die}", MASTER_STARTD_BACKOFF_CONSTANT="15"),
            empty("5 off -drain; 50 on; 55 reconfig -drain; 90 restart -drain"),
            busy("3 restart -startd"),
            busy("3 off; 12 off; 18 restart"),
        ),
        (
            empty(f"5 {die}; 25 {die}; 85 {die}; 88 restart", MASTER_BACKOFF_CEILING="10"),
            empty("5 off -startd; 10 restart -drain; 20 skew 500", MAX_TIME_SKIP="600"),
            busy("3 restart; 8 on"),
            busy("3 restart -peaceful", STARTD_NOCLAIM_SHUTDOWN="45"),
        ),
        (
            empty(f"5 {die}; 20 off -startd; 22 on; 25 {die}; 40 {die}; 42 on; 44 off -startd; 60 on"),
            busy(f"3 off -startd; 6 on; 9 {die}"),
            busy(f"3 drain; 6 off -drain; 9 drain -cancel; 12 {die}"),
            attrs.evolve(
                busy("1 off -fast; 40 on", SHUTDOWN_FAST_TIMEOUT="5"),
                program=Program(format="missing-interpreter"),
                state="starter: Stuck",
            ),
        ),
    )
    return side_by_side("host", pick(draw, choices))


@bundle
def defrag_choices(draw: Draw, pool: Scenario) -> Feature:
    """Defrag has machines of different worth to choose among, beside one that an administrator drains."""
    rate, knobs = pick(
        draw,
        (
            ("120", {"DEFRAG_MAX_CONCURRENT_DRAINING": "2"}),
            ("240", {"DEFRAG_CANCEL_REQUIREMENTS": "Cpus >= 2", "DEFRAG_RANK": "TotalCpus"}),
            ("1.05", {"DEFRAG_RANK": "-TotalCpus"}),
            ("120", {"DEFRAG_MAX_WHOLE_MACHINES": "1", "DEFRAG_DRAINING_SCHEDULE": "quick"}),
        ),
    )
    policy = {
        "DAEMON_LIST": "MASTER, DEFRAG",
        "DEFRAG_INTERVAL": "30",
        "DEFRAG_UPDATE_INTERVAL": "50",
        "DEFRAG_DRAINING_MACHINES_PER_HOUR": rate,
        # Each machine is drained once. Otherwise defrag would rightly evict a long job for ever.
        "DEFRAG_REQUIREMENTS": 'LastDrainStopTime =?= undefined && regexp("^frag[0-9]", Machine)',
        "DEFRAG_WHOLE_MACHINE_EXPR": 'Cpus == TotalCpus && regexp("^frag[0-9]", Machine)',
    }
    episodes = [
        Episode("", retires(40 + 15 * cpus), ({},) * min(cpus, 2), first_run(130), cpus=cpus)
        for cpus in (1, 2, 3)
    ]
    feature = side_by_side(
        "frag", [*episodes, Episode("2 drain; 140 drain -cancel", jobs=(), cpus=2)], policy | knobs
    )

    def late_in_the_day(pool: Scenario) -> Scenario:
        assert feature.reshape is not None
        return attrs.evolve(feature.reshape(pool), epoch=pool.epoch + _BEFORE_MIDNIGHT_S)

    steps = *feature.steps, as_root(70, "condor_reconfig", manager_of(pool))
    return attrs.evolve(feature, steps=steps, reshape=late_in_the_day)


@bundle
def configured_machines(draw: Draw, pool: Scenario) -> Feature:
    """Slots differ in size, attributes and policy, cron jobs print for some, and the config changes."""
    types = {
        "RESERVED_MEMORY": "400",
        "SLOT_TYPE_1": pick(draw, ("25%", "cpus=1, memory=1/8", "1/4", "cpus=1, ram=300")),
        "NUM_SLOTS_TYPE_1": "2",
        "SLOT_TYPE_2": "auto",
        "NUM_SLOTS_TYPE_2": "1",
        "SLOT_TYPE_2_PARTITIONABLE": "True",
        "STARTD_ATTRS": "Tier, Gone",
        "TIER": "1", "GONE": "1", "SLOT2_TIER": "2", "SLOT_TYPE_1_TIER": "3",
        "SLOT_TYPE_1_START": "TARGET.ProcId != Tier && (SlotID > 1 || ProbeOk =!= False)",
        "RANK": "TARGET.ProcId",
        "STARTD_JOB_ATTRS": "Owner",
        "STARTD_LATCH_EXPRS": "Working",
        "WORKING": 'Activity == "Busy"',
        "SLOTS_CONNECTED_TO_KEYBOARD": "1",
        "SLOTS_CONNECTED_TO_CONSOLE": "2",
        "UPDATE_INTERVAL": "25",
    }  # fmt: skip
    probe = {
        "STARTD_CRON_JOBLIST": "probe",
        "STARTD_CRON_PROBE_EXECUTABLE": "probe.sh",
        "STARTD_CRON_PROBE_PERIOD": "13",
        "STARTD_CRON_AUTOPUBLISH": pick(draw, ("", "If_Changed")),
        "PREEMPT": "SlotID == 1 && ProbeOk =?= False",
        "STARTD_CRON_PROBE_PREFIX": "Probe",
        "STARTD_CRON_PROBE_MODE": pick(draw, ("Periodic", "WaitForExit", "Periodic", "OneShot")),
        "STARTD_CRON_PROBE_SLOTS": pick(draw, ("", "1 3")),
    }
    sizes = [
        {"request_memory": "1990"},
        {"request_gpus": "1", "request_memory": "130"},
        {"request_gpus": "2"},
    ]
    rounding = pick(
        draw,
        (
            {},
            {
                "MODIFY_REQUEST_EXPR_REQUESTMEMORY": "RequestMemory + 7",
                "CLAIM_PARTITIONABLE_LEFTOVERS": "False",
            },
        ),
    )
    script = "10 type 20; 40 STARTD_ATTRS=Tier; 45 Tier=4; 70 STARTD_CRON_JOBLIST="
    episodes = (
        Episode(script, types | probe, ({},) * 4, Program(seconds=80, memory=30, memory_ramp=20), cpus=4),
        Episode("", rounding | {"CLAIM_WORKLIFE": "0"}, sizes, Program(seconds=5), cpus=2, gpus=({}, {})),
    )
    feature = side_by_side("site", episodes)
    changes = Variant(attempt=3, stdout="Level = 2"), Variant(attempt=5, stdout="Level = 3\nOk = False")
    printing = Program(seconds=2, stdout="Level = 1\nOk = True", variants=changes)
    return attrs.evolve(feature, programs=feature.programs | {"probe.sh": printing})
