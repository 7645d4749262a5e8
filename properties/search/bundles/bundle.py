"""What a bundle is, and how several are added to one generated pool."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs

from ....emulator.spec import DOMAIN, HostSpec, JobGroup, Program, Submission
from ...scenarios.scenario import Configure, Inject, Run, Scenario, Step, is_submit
from ..drawing import Dealer, Draw, pick
from ..jobs import PLAIN

NODE = "node1"  # every generated pool has this execute host, and the submit host "submit"
ON_NODE = f'TARGET.Machine == "{NODE}.{DOMAIN}"'  # a job's requirement that sends it there
WHOLE_MACHINE = {"SLOT_TYPE_1": "100%", "NUM_SLOTS_TYPE_1": "1", "SLOT_TYPE_1_PARTITIONABLE": "True"}


class Reaction(NamedTuple):
    """Steps that are played as soon as a job, a slot or a starter first enters a state.

    Their `at` is a delay from then. In a command, {job} stands for the job concerned.
    """

    state: str  # such as "slot: Claimed/Retiring"
    steps: Sequence[Step]
    host: str = NODE  # where the state is entered; empty for any host


@attrs.frozen(kw_only=True)
class Feature:
    """What one bundle adds to a pool. Name its programs and submit files after the bundle."""

    everywhere: dict[str, str] = attrs.Factory(dict)  # settings of every host, by upper-case knob
    on_node: dict[str, str] = attrs.Factory(dict)  # settings of NODE alone
    programs: dict[str, Program] = attrs.Factory(dict)
    submits: dict[str, Submission] = attrs.Factory(dict)
    steps: Sequence[Step] = ()  # played at their seconds, among the search's own. First matches come at 15 s
    reactions: Sequence[Reaction] = ()
    reshape: Callable[[Scenario], Scenario] | None = None  # any other change, such as one more host


Bundle = Callable[[Draw, Scenario], Feature]
BUNDLES: dict[str, Bundle] = {}
_DECK: list[str] = []


def bundle(draw_feature: Bundle) -> Bundle:
    """Register a function that draws a feature for the pool that it is given."""
    BUNDLES[draw_feature.__name__] = draw_feature
    _DECK.append(draw_feature.__name__)
    return draw_feature


def frequent(draw_feature: Bundle) -> Bundle:
    """Register a bundle that has many variants, or needs luck, and so is dealt twice as often."""
    _DECK.append(draw_feature.__name__)
    return bundle(draw_feature)


def node_of(pool: Scenario) -> HostSpec:
    return next(host for host in pool.hosts if host.name == NODE)


def manager_of(pool: Scenario) -> str:
    return next(host.name for host in pool.hosts if "manager" in host.roles)


def batch(executable: str, count: int = 1, **commands: str) -> Submission:
    """A submit file of plain jobs, with these further commands."""
    return (JobGroup({**PLAIN, "executable": executable, **commands}, count),)


def submit(at: float, file: str, user: str = "alice") -> Run:
    """The users are alice and bob."""
    return Run(at, f"condor_submit {file}", "submit", user)


def as_root(at: float, command: str, host: str = NODE) -> Run:
    return Run(at, command, host, "root")


def configure(at: float, knob: str, value: str, host: str = NODE) -> Configure:
    return Configure(at, f"{knob} = {value}", host, {knob.upper(): value})


Hand = list[tuple[str, Draw]]  # bundles, each with the source of its choices


def drawn_hand(draw: Draw, count: int) -> Hand:
    return [(pick(draw, sorted(_DECK)), draw) for _ in range(count)]


def dealt_hand(draw: Draw, deck_name: str, first: int, count: int) -> Hand:
    """Return the bundles from place `first` of an endless deck, in which each bundle comes in its turn."""
    hand: Hand = []
    for shuffles, place in (divmod(card, len(_DECK)) for card in range(first, first + count)):
        deck = random.Random(f"{deck_name} {shuffles}").sample(sorted(_DECK), len(_DECK))
        turn = shuffles * deck.count(name := deck[place]) + deck[:place].count(name)
        hand.append((name, Dealer(draw, f"{deck_name} {name}", turn)))
    return hand


def with_features(pool: Scenario, hand: Hand, apart: bool) -> tuple[Scenario, list[Reaction]]:
    """Return the pool with the bundles' features, and with their steps as its own.

    With `apart`, each feature after the first gets a copy of NODE to itself. A feature is left out if it sets
    a knob that an earlier one has set for the same host.
    """
    node, knobs, steps, reactions = node_of(pool), set[str](), list[Step](), list[Reaction]()
    for number, (name, draw) in enumerate(dict(hand).items()):
        feature = BUNDLES[name](draw, pool)
        if not knobs.isdisjoint([*feature.everywhere, *(() if apart else feature.on_node)]):
            continue
        knobs |= {*feature.everywhere, *(() if apart else feature.on_node)}
        host = NODE
        if apart and number:
            host = f"node{10 + number}"
            common = {knob: value for knob, value in pool.hosts[0].settings.items() if knob in knobs}
            copy = attrs.evolve(node, name=host, settings=node.settings | common)
            pool = attrs.evolve(pool, hosts=(*pool.hosts, copy))
        feature = _moved(feature, host) if apart else feature
        steps += feature.steps
        reactions += feature.reactions
        pool = _with(feature, pool, host)
    # While other jobs are idle, a new submitter waits for the schedd's next update. A reconfig sends it.
    submitted = sorted({(step.at, step.user) for step in steps if isinstance(step, Run) and is_submit(step)})
    for at in dict.fromkeys(at for at, _ in submitted[1:]):
        steps.append(as_root(at + 1, "condor_reconfig", "submit"))
    return attrs.evolve(pool, steps=tuple(sorted(steps, key=lambda step: step.at))), reactions


def _moved(feature: Feature, host: str) -> Feature:
    """Return the feature with this host in place of NODE. Its jobs all go there."""

    def step_there(step: Step) -> Step:
        if isinstance(step, Run):
            step = attrs.evolve(step, run=step.run.replace(NODE, host))
        if isinstance(step, Run | Configure) and step.host == NODE:
            return attrs.evolve(step, host=host)
        if isinstance(step, Inject) and step.fields.get("host") == NODE:
            return attrs.evolve(step, fields=step.fields | {"host": host})
        return step

    def group_there(group: JobGroup) -> JobGroup:
        pinned = {"requirements": ON_NODE} if "universe" not in group.commands else {}
        commands = {name: text.replace(NODE, host) for name, text in (pinned | group.commands).items()}
        return attrs.evolve(group, commands=commands)

    return attrs.evolve(
        feature,
        submits={name: tuple(map(group_there, file)) for name, file in feature.submits.items()},
        steps=[*map(step_there, feature.steps)],
        reactions=[
            Reaction(one.state, [*map(step_there, one.steps)], one.host.replace(NODE, host))
            for one in feature.reactions
        ],
    )


def _with(feature: Feature, pool: Scenario, node: str) -> Scenario:
    if feature.reshape is not None:
        pool = feature.reshape(pool)
    hosts = tuple(
        attrs.evolve(
            host, settings=host.settings | feature.everywhere | (feature.on_node if host.name == node else {})
        )
        for host in pool.hosts
    )
    return attrs.evolve(
        pool, hosts=hosts, programs=pool.programs | feature.programs, submits=pool.submits | feature.submits
    )
