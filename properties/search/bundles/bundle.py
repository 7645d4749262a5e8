"""What a bundle is, and how several are added to one generated pool."""

from collections.abc import Callable, Sequence

import attrs

from ....emulator.spec import DOMAIN, HostSpec, JobGroup, Program, Submission
from ...scenarios.scenario import Configure, Run, Scenario, Step
from ..drawing import Draw, pick
from ..jobs import PLAIN

NODE = "node1"  # every generated pool has this execute host, and the submit host "submit"
ON_NODE = f'TARGET.Machine == "{NODE}.{DOMAIN}"'  # a job's requirement that sends it there


@attrs.frozen(kw_only=True)
class Feature:
    """What one bundle adds to a pool. Name its programs and submit files after the bundle."""

    everywhere: dict[str, str] = attrs.Factory(dict)  # settings of every host, by upper-case knob
    on_node: dict[str, str] = attrs.Factory(dict)  # settings of NODE alone
    programs: dict[str, Program] = attrs.Factory(dict)
    submits: dict[str, Submission] = attrs.Factory(dict)
    steps: Sequence[Step] = ()  # played at their seconds, among the search's own. First matches come at 15 s
    reshape: Callable[[Scenario], Scenario] | None = None  # any other change, such as one more host


Bundle = Callable[[Draw, Scenario], Feature]
BUNDLES: dict[str, Bundle] = {}


def bundle(draw_feature: Bundle) -> Bundle:
    """Register a function that draws a feature for the pool that it is given."""
    BUNDLES[draw_feature.__name__] = draw_feature
    return draw_feature


def node_of(pool: Scenario) -> HostSpec:
    return next(host for host in pool.hosts if host.name == NODE)


def batch(executable: str, count: int = 1, **commands: str) -> Submission:
    """A submit file of plain jobs, with these further commands."""
    return (JobGroup({**PLAIN, "executable": executable, **commands}, count),)


def submit(at: float, file: str, user: str = "alice") -> Run:
    """The users are alice and bob."""
    return Run(at, f"condor_submit {file}", "submit", user)


def reschedule(at: float) -> Run:
    """While other jobs are idle, a new submitter would otherwise wait for the schedd's next update."""
    return Run(at, "condor_reschedule", "submit", "alice")


def as_root(at: float, command: str, host: str = NODE) -> Run:
    return Run(at, command, host, "root")


def configure(at: float, knob: str, value: str, host: str = NODE) -> Configure:
    return Configure(at, f"{knob} = {value}", host, {knob.upper(): value})


def draw_features(draw: Draw, pool: Scenario, count: int) -> Scenario:
    """Return the pool with up to `count` features, and with their steps as its own.

    A feature is left out if it sets a knob that an earlier one has set.
    """
    names, knobs, steps = sorted(BUNDLES), set[str](), list[Step]()
    for _ in range(min(count, len(names))):
        names.remove(name := pick(draw, names))
        feature = BUNDLES[name](draw, pool)
        if knobs.isdisjoint(own := {*feature.everywhere, *feature.on_node}):
            knobs |= own
            steps += feature.steps
            pool = _with(feature, pool)
    return attrs.evolve(pool, steps=tuple(sorted(steps, key=lambda step: step.at)))


def _with(feature: Feature, pool: Scenario) -> Scenario:
    if feature.reshape is not None:
        pool = feature.reshape(pool)
    hosts = tuple(
        attrs.evolve(
            host, settings=host.settings | feature.everywhere | (feature.on_node if host.name == NODE else {})
        )
        for host in pool.hosts
    )
    return attrs.evolve(
        pool, hosts=hosts, programs=pool.programs | feature.programs, submits=pool.submits | feature.submits
    )
