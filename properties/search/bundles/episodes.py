"""Short scripts in which several features meet one job, each played on a small machine of its own.

A script is a list such as "3 drain; 9 suspend; 20 Stop=True". Each delay in seconds is followed by:

- `NAME=value`: a change of the machine's config;
- a command on the job, such as `hold`, or on the machine, such as `off -fast`, without its `condor_`;
- `submit USER N`: the episode's Nth submit file, counted from 0;
- `kill DAEMON`, `cut SECONDS`, `close MESSAGE`, `late MESSAGE`, `skew SECONDS` or `type SECONDS`: a fault.
"""

from collections.abc import Iterator, Sequence

import attrs

from ....emulator.classads.ads import Ad
from ....emulator.spec import DOMAIN, FileSpec, HostSpec, Program, Submission, Variant
from ...scenarios.scenario import Inject, Run, Scenario, Step
from .bundle import Feature, Reaction, as_root, batch, configure

Settings = dict[str, str]
_ON_A_JOB = ("hold", "release", "rm", "suspend", "continue", "vacate_job")
_QUICK = {"POLLING_INTERVAL": "2", "UPDATE_INTERVAL": "60", "MACHINEMAXVACATETIME": "12"}
_FOLDER = "data/a.dat", "data/deep/b.dat", "words.txt"  # in each user's home, for jobs to name as input


def static(count: int = 1) -> Settings:
    return {"SLOT_TYPE_1": "cpus=1", "NUM_SLOTS_TYPE_1": str(count), "SLOT_TYPE_1_PARTITIONABLE": "False"}


def first_run(seconds: float, stubborn: bool = True) -> Program:
    """A program whose first run is long enough to be interrupted. Any later run is short."""
    variants = (Variant(attempt=1, seconds=seconds),)
    return Program(seconds=5, stdout="done", ignores_sigterm=stubborn, variants=variants)


@attrs.frozen
class Episode:
    script: str  # from when `state` is first entered
    settings: Settings = attrs.Factory(dict)
    jobs: Sequence[Settings] = ({},)  # the further commands of each job that is submitted at the start
    program: Program = attrs.Factory(lambda: first_run(90))
    later: Sequence[Settings] = attrs.field(default=(), kw_only=True)  # the jobs of submit files 1, 2...
    state: str = attrs.field(default="starter: Running", kw_only=True)
    before: str = attrs.field(default="", kw_only=True)  # a script from second 0
    cpus: int = attrs.field(default=1, kw_only=True)
    gpus: tuple[Ad, ...] = attrs.field(default=(), kw_only=True)
    # The settings of a schedd for these jobs alone, so that its faults spare other bundles.
    schedd: Settings | None = attrs.field(default=None, kw_only=True)


def _steps(script: str, node: str, home: str) -> Iterator[Step]:
    for line in filter(None, map(str.strip, script.split(";"))):
        delay, _, text = line.partition(" ")
        at, (verb, _, rest) = float(delay), text.partition(" ")
        if "=" in verb:
            knob, _, value = text.partition("=")
            yield configure(at, knob, value, node)
        elif verb in _ON_A_JOB:
            yield Run(at, f"condor_{text} {{job}}", home, "root")
        elif verb == "submit":
            user, number = rest.split()
            yield Run(at, f"condor_submit {node}-{number}.sub", home, user)
            yield as_root(at + 1, "condor_reconfig", home)  # which sends a new submitter's ad
        elif verb == "kill":
            yield Inject(
                at, "kill-daemon", {"host": home if rest in ("schedd", "shadow") else node, "daemon": rest}
            )
        elif verb == "cut":
            yield Inject(at, "partition", {"host": node}, float(rest))
        elif verb == "close":
            yield Inject(at, "socket-close", {"host": node, "message": rest})
        elif verb == "late":
            yield Inject(at, "latency", {"host": node, "message": rest, "seconds": 8, "nth": 1}, 40)
        elif verb == "skew":
            yield Inject(at, "clock-skew", {"host": node, "seconds": int(rest)}, 40)
        elif verb == "type":
            yield Inject(at, "owner-returns", {"host": node}, float(rest))
        else:
            yield as_root(
                at, f"condor_{text.replace('@', f'@{node}.{DOMAIN}')}" + f" {node}" * (verb == "drain"), node
            )


def _with_inputs(host: HostSpec, program: str) -> HostSpec:
    """The program's file may not be run where it is, which a transferred one need not be."""
    files = [FileSpec(f"/home/{user}/{name}", size=10) for user in host.users for name in _FOLDER]
    files.append(FileSpec(f"/home/alice/{program}", size=100, mode=0o644))
    return attrs.evolve(host, files=tuple(dict.fromkeys((*host.files, *files))))


def side_by_side(name: str, episodes: Sequence[Episode], everywhere: Settings | None = None) -> Feature:
    """Return a feature that plays each episode on a machine of its own, which is named after the bundle."""
    programs: dict[str, Program] = {}
    submits: dict[str, Submission] = {}
    steps: list[Step] = []
    reactions: list[Reaction] = []
    places = [
        (f"{name}{n}", "submit" if one.schedd is None else f"{name}{n}-ap")
        for n, one in enumerate(episodes, 1)
    ]
    for episode, (node, home) in zip(episodes, places, strict=True):
        programs[f"{node}.sh"], there = (
            episode.program,
            {"requirements": f'TARGET.Machine == "{node}.{DOMAIN}"'},
        )
        for number, jobs in enumerate([episode.jobs, *([job] for job in episode.later)]):
            if jobs:
                submits[f"{node}-{number}.sub"] = tuple(
                    batch(f"{node}.sh", 1, **there | job)[0] for job in jobs
                )
        if episode.jobs:
            steps.append(Run(0, f"condor_submit {node}-0.sub", home, "alice"))
            reactions += [Reaction(episode.state, [*_steps(episode.script, node, home)], node)] * bool(
                episode.script
            )
        steps += _steps(episode.before if episode.jobs else episode.script, node, home)

    def with_hosts(pool: Scenario) -> Scenario:
        submit = next(host for host in pool.hosts if host.name == "submit")
        common = {knob: value for knob, value in submit.settings.items() if knob != "FILESYSTEM_DOMAIN"}
        hosts = [_with_inputs(host, f"{name}1.sh") if host is submit else host for host in pool.hosts]
        for episode, (node, home) in zip(episodes, places, strict=True):
            settings, cpus = common | _QUICK | episode.settings, episode.cpus
            machine = HostSpec(node, ("execute",), users=submit.users, cpus=cpus, memory=1000 * cpus)
            hosts.append(
                attrs.evolve(machine, gpus=len(episode.gpus), gpu_properties=episode.gpus, settings=settings)
            )
            if episode.schedd is not None:
                own = attrs.evolve(
                    submit, name=home, roles=("submit",), address="", settings=common | episode.schedd
                )
                hosts.append(_with_inputs(own, f"{node}.sh"))
        return attrs.evolve(pool, hosts=tuple(hosts))

    return Feature(
        everywhere=everywhere or {},
        programs=programs,
        submits=submits,
        steps=steps,
        reactions=reactions,
        reshape=with_hosts,
    )
