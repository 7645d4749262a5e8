"""Bundles for the schedd's own rules: transforms, factories, delays, retries and jobs on the submit host."""

from ....emulator.spec import Program
from ...scenarios.scenario import Inject, Run, Scenario, Step
from ..drawing import Draw, chance, pick
from .bundle import ON_NODE, Feature, as_root, batch, bundle, submit

_FLOOR = """REQUIREMENTS Tagged =?= true
EVALSET AskedMemory RequestMemory
if defined MY.Project
  SET Requirements ($(MY.Requirements)) && TARGET.Cpus > 0
endif
SET RequestMemory 256"""


def _trouble(draw: Draw, at: float, file: str) -> tuple[Step, ...]:
    """Perhaps the schedd dies, or bob holds and releases his jobs, or removes them."""
    which = f"-constraint 'regexp(\"{file}\", Cmd)'"
    choices: list[tuple[Step, ...]] = [
        (),
        (Inject(at, "kill-daemon", {"host": "submit", "daemon": "schedd"}, None),),
        (
            Run(at, f"condor_hold {which}", "submit", "bob"),
            Run(at + 30, f"condor_release {which}", "submit", "bob"),
        ),
        (Run(at, f"condor_rm {which}", "submit", "bob"),),
        # The held jobs go, and leave room that a held factory must not fill.
        (
            Run(at, f"condor_hold {which}", "submit", "bob"),
            Run(at + 10, f"condor_rm {which[:-1]} && ProcId >= 0'", "submit", "bob"),
            Run(at + 30, f"condor_release {which}", "submit", "bob"),
        ),
    ]
    return pick(draw, choices)


@bundle
def transforms(draw: Draw, pool: Scenario) -> Feature:
    """A transform rewrites some jobs, and a submit requirement refuses others or warns of them."""
    return Feature(
        everywhere={
            "JOB_TRANSFORM_NAMES": "Floor",
            "JOB_TRANSFORM_FLOOR": _FLOOR,
            "SUBMIT_REQUIREMENT_NAMES": "Named",
            "SUBMIT_REQUIREMENT_NAMED": "Tagged =!= true || Project =!= undefined",
            "SUBMIT_REQUIREMENT_NAMED_IS_WARNING": pick(draw, ("False", "True")),
        },
        programs={"transforms.sh": Program(seconds=30)},
        submits={
            "named.sub": batch("transforms.sh", 2, **{"my.Tagged": "true", "my.Project": '"x"'}),
            "untagged.sub": batch("transforms.sh"),
            "unnamed.sub": batch("transforms.sh", 1, **{"my.Tagged": "true"}),
        },
        steps=(submit(0, "named.sub"), submit(0, "untagged.sub"), submit(5, "unnamed.sub", "bob")),
    )


@bundle
def factory(draw: Draw, pool: Scenario) -> Feature:
    """A cluster materializes a few jobs at a time, perhaps across a hold or the schedd's death."""
    limit = {pick(draw, ("max_materialize", "max_idle")): pick(draw, ("2", "1"))}
    return Feature(
        programs={"factory.sh": Program(seconds=20, stdout="{job}")},
        submits={"factory.sub": batch("factory.sh", pick(draw, (4, 3, 6)), **limit)},
        steps=(submit(0, "factory.sub", "bob"), *_trouble(draw, pick(draw, (25, 2, 45)), "factory")),
    )


@bundle
def submit_host_jobs(draw: Draw, pool: Scenario) -> Feature:
    """Scheduler or local jobs run one at a time, and may fail once."""
    universe = pick(draw, ("scheduler", "local"))
    retried = {"on_exit_remove": "NumJobStarts > 1"} if chance(draw, 30) else {}
    return Feature(
        everywhere={
            f"START_{universe.upper()}_UNIVERSE": f"Total{universe.title()}JobsRunning < 1",
            "SCHEDULER_UNIVERSE_COOL_DOWN_DURATION": "40",
        },
        programs={"at_home.sh": Program(seconds=30, stdout="{host}", exit_code=pick(draw, (1, 3)))},
        submits={"at_home.sub": batch("at_home.sh", 2, universe=universe, **retried)},
        steps=(submit(0, "at_home.sub", "bob"), *_trouble(draw, pick(draw, (20, 50)), "at_home")),
    )


@bundle
def start_delay(draw: Draw, pool: Scenario) -> Feature:
    """Shadows start some seconds apart, and something happens to the jobs that still wait."""
    return Feature(
        everywhere={"JOB_START_DELAY": pick(draw, ("10", "30")), "JOB_START_COUNT": pick(draw, ("1", "2"))},
        programs={"delayed.sh": Program(seconds=40)},
        submits={"delayed.sub": batch("delayed.sh", 4)},
        steps=(submit(0, "delayed.sub", "bob"), *_trouble(draw, pick(draw, (18, 5, 30)), "delayed")),
    )


@bundle
def cool_down(draw: Draw, pool: Scenario) -> Feature:
    """An evicted job may not start again for a while. The cap lets a job that keeps failing be held."""
    seconds = pick(draw, (60, 5, 400))
    return Feature(
        everywhere={"SYSTEM_ON_VACATE_COOL_DOWN": f"(NumJobCoolDowns ?: 0) < 2 ? {seconds} : 0"},
        programs={"cooled.sh": Program(seconds=90)},
        submits={"cooled.sub": batch("cooled.sh", requirements=ON_NODE)},
        steps=(submit(0, "cooled.sub"), as_root(40, "condor_vacate")),
    )


@bundle
def larger_retry(draw: Draw, pool: Scenario) -> Feature:
    """A job outgrows its memory, and its second request is large enough or is not."""
    return Feature(
        on_node={"CGROUP_MEMORY_LIMIT_POLICY": "hard"},
        programs={"grows.sh": Program(seconds=40, memory=pick(draw, (200, 300)), memory_ramp=20)},
        submits={
            "grows.sub": batch(
                "grows.sh", requirements=ON_NODE, request_memory="128", retry_request_memory="256"
            )
        },
        steps=(submit(0, "grows.sub"),),
    )


@bundle
def suspended_by_user(draw: Draw, pool: Scenario) -> Feature:
    """A user suspends running jobs, and continues them."""
    steps = [
        Run(at, f"condor_{verb} bob", "submit", "bob") for at, verb in ((30, "suspend"), (70, "continue"))
    ]
    return Feature(
        programs={"paused.sh": Program(seconds=60)},
        submits={"paused.sub": batch("paused.sh", 2)},
        steps=(submit(0, "paused.sub", "bob"), *steps),
    )
