"""The search says what it reached, aims at the rest, and goes on after an interruption."""

import contextlib
import itertools
from collections import Counter
from pathlib import Path

import attrs
import pytest
from searching import NOBODY_IS_HELD, as_json, in_a_folder_apart, invoke, site, write

from poolemu.emulator.spec import HostSpec
from poolemu.properties.registry import judged
from poolemu.properties.scenarios.scenario import Scenario
from poolemu.properties.search import reach, steering
from poolemu.properties.search.bundles import BUNDLES, dealt_hand, with_features
from poolemu.properties.search.director import Director
from poolemu.properties.search.drawing import Dealer, pick
from poolemu.properties.search.examples import Search, explore
from poolemu.properties.search.pools import USERS
from poolemu.properties.search.scenes import scene
from poolemu.properties.search.scenes.traits import TRAITS

apart = pytest.fixture(autouse=True)(in_a_folder_apart)
MEMORY = "--transport", "memory"


def test_every_bundle_is_dealt_several_times_in_300_examples_and_its_variants_in_turn():
    purposes = [steering.purpose(0, number, ()) for number in range(300)]
    hand = dealt_hand(None, "calm 0", 0, 4 * sum(one.calm and not one.scene for one in purposes))
    times = Counter(name for name, _ in hand)
    assert times.keys() == BUNDLES.keys() and min(times.values()) >= 4
    variants = [pick(draw, range(6)) for name, draw in hand if name == "lost_shadow"]
    assert len(set(variants[:6])) == len(variants[:6])


def test_the_scenes_deal_every_trait_and_are_judged_step_by_step():
    pools = [scene(None, 0, turn) for turn in range(90)]
    written = [file[0].commands.items() for pool in pools for file in pool.submits.values()]
    for trait in TRAITS:
        assert sum(trait.commands.items() <= commands for commands in written) >= 3
    tally, found = explore(Search(transport="memory"), [(5, None)])
    assert not found and tally.properties["cycles-fair"]
    assert "cycles-fair" not in judged(Scenario(hosts=()))


def test_the_bundles_of_interruptions_make_the_rare_transitions():
    node = HostSpec("node1", ("execute",), users=USERS, settings={"UID_DOMAIN": "example.org"})
    hosts = attrs.evolve(node, name="submit", roles=("manager", "submit")), node
    reached = set()
    for name, turn in itertools.product(("interrupted_end", "interrupted_retirement"), range(5)):
        reached |= played(Scenario(hosts=hosts), name, turn)
    reached |= {one for turn in range(3) for one in played(Scenario(hosts=hosts), "hurried_preemption", turn)}
    assert reached >= {
        "job: Idle > Completed",
        "job: Removed > Completed",
        "job: Completed > Removed",
        "slot: Preempting/Killing > Claimed/Idle",
        "slot: Drained/Retiring > Claimed/Idle",
        "starter: Vacating > Holding",
    }


def played(pool, name, turn):
    pool, reactions = with_features(pool, [(name, Dealer(None, name, turn))], apart=True)
    watch = reach.Reach()
    with contextlib.closing(Director(pool, "memory", watch, pool.steps, reactions)) as director:
        assert director.finish().violations == []
    return set(watch.reached)


def test_an_example_that_is_aimed_at_a_pair_reaches_it():
    target = reach.pair("clock-skew", "Claimed/Suspended")
    ways = {steering.way("slot: Claimed/Suspended", "suspension"): 2}
    aims = steering.aims({target: 0, "slot: Drained/Idle > Owner/Idle": 0, "job: Idle > Held": 1}, ways, True)
    assert aims == (steering.Aim(target, "suspension"),)
    search = Search(transport="memory")
    assert explore(search, [(9, None)], aims)[0].reach[target] == 1
    assert explore(search, [(9, None)])[0].reach[target] == 0


def test_a_users_policy_lines_are_aimed_at_and_those_that_never_fired_are_named(capsys):
    config = (
        "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && time() - EnteredCurrentStatus > 5 * 60\n"
        'SYSTEM_PERIODIC_REMOVE = Owner == "carol"\n'
        'PREEMPT = OpSys == "WINDOWS"\n'
        "KILL = False\n"
    )
    scenario = site(config, "on_exit_hold = ExitCode =?= 7")
    _, result, text = as_json(capsys, "check", scenario, "--examples", 21, "--fault", "node-join", *MEMORY)
    lines = result["reach"]["policy_lines"]
    fired = {name.split()[1] for name in lines["reached"]}
    assert fired == {"SYSTEM_PERIODIC_HOLD", "SYSTEM_PERIODIC_REMOVE", "on_exit_hold"}
    assert lines["never"] == ["policy: PREEMPT at pool.conf:4"]
    assert "never fired: PREEMPT at pool.conf:4" in text
    assert "job: Idle > Running" in result["reach"]["transitions"]["reached"]


def test_workers_and_an_interruption_do_not_change_a_steered_campaign(capsys, monkeypatch):
    monkeypatch.setattr(steering, "ROUND", 3)
    check = "check", "--fault", "clock-skew", "--property", "no-job-lost", *MEMORY
    whole = as_json(capsys, *check, "--examples", 6, "--workers", 2)[1]
    as_json(capsys, *check, "--examples", 4, "--out", "out")
    assert '"aims": []' not in Path("out/campaign.json").read_text()
    assert as_json(capsys, *check, "--examples", 6, "--out", "out", "--resume")[1] == whole


def test_a_resumed_campaign_keeps_its_failure_and_another_campaign_is_refused(capsys):
    plugin = "--plugin", write("held.py", NOBODY_IS_HELD), "--property", "nobody-is-held"
    check = "check", site(commands="periodic_hold = true"), *plugin, "--out", "out", "--resume", *MEMORY
    first = as_json(capsys, *check, "--examples", 1)[1]
    status, second, _ = as_json(capsys, *check, "--examples", 2)
    assert (status, second["examples"], second["failures"]) == (1, 2, first["failures"])
    assert invoke([*check, "--seed", "1"]) == 2
    assert "of another campaign" in capsys.readouterr().err
    assert invoke(["check", "--resume"]) == 2
