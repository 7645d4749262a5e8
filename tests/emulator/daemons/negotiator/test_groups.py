"""Group quotas, floors, ceilings and user maps, where no recording shows them."""

from collections import Counter

import pytest
from small_pools import broken, jobs, log, play, scenario
from watching import QUICK, STATIC, admin, slots

from poolemu.emulator.config.groups import Groups
from poolemu.emulator.config.languages import read_config
from poolemu.emulator.config.settings import Config
from poolemu.emulator.daemons.negotiator import quotas, sharing
from poolemu.emulator.daemons.negotiator.events import GroupsShared
from poolemu.emulator.errors import BadInput
from poolemu.properties.running import player
from poolemu.properties.scenarios.scenario import Run
from poolemu.reports.causes.quotas import restraint
from poolemu.reports.record import Record

LONG = {"seconds": 10_000}
SIX = {"cpus": 6, "memory": 6144, "settings": STATIC | {"NUM_SLOTS_TYPE_1": "6"}}
TWO_GROUPS = {"GROUP_NAMES": "a, b", "GROUP_QUOTA_A": "4", "GROUP_QUOTA_B": "2", "SCHEDD_INTERVAL": "5"}
BOB = Run(0, "condor_submit bob.sub", user="bob")


def tree(**settings):
    return Groups(
        Config({name.upper().replace("__", "."): v for name, v in settings.items()}, {}, "negotiator")
    )


def allocated(groups, pool, demand, oversubscribe=True):
    root = quotas.grow(groups.root)
    quotas.assign_quotas(root, pool, oversubscribe)
    for share in root.subtree():
        share.unmet = demand.get(share.group.name, 0)
    quotas.allocate(root)
    return root, {share.group.name: share.allocated for share in root.subtree() if share.allocated}


def running(outcome):
    return Counter(job["ad"]["Owner"] for job in outcome.to_json()["jobs"] if job["ad"]["JobStatus"] == 2)


def two_groups(*steps, settings, bobs=None, until=25, **more):
    submits = {"bob.sub": bobs or jobs(6, accounting_group="b")}
    more = {"nodes": (SIX,), "program": LONG, "until": until} | more
    return play(
        *steps, job=jobs(6, accounting_group="a"), submits=submits, settings=TWO_GROUPS | settings, **more
    )


def test_a_submitter_belongs_to_the_deepest_listed_group_whatever_its_case():
    groups = tree(group_names="a, a.x, orphan.y")
    names = "A.X.ann@d", "a.z.ann@d", "a.x@d", "a@d", "orphan.y.ann@d"
    assert [groups.of(name).name for name in names] == ["a.x", "a", "a", "<none>", "<none>"]


def test_a_dynamic_quota_above_one_is_refused():
    with pytest.raises(BadInput, match="GROUP_QUOTA_DYNAMIC_a: 70 is not between 0 and 1"):
        tree(group_names="a", group_quota_dynamic_a="70")


def test_dynamic_quotas_divide_what_the_static_ones_leave():
    groups = tree(
        group_names="a b c", group_quota_a="20", group_quota_dynamic_b="1", group_quota_dynamic_c="0.25"
    )
    assert allocated(groups, 120, dict.fromkeys("abc", 500))[1] == {"a": 20, "b": 80, "c": 20}


def test_surplus_goes_to_siblings_first_by_quota_and_last_to_groups_without_one():
    quota = {"group_quota_a": "40", "group_quota_a__x": "10", "group_quota_a__y": "30", "group_quota_b": "20"}
    groups = tree(group_names="a a.x a.y b c z", group_accept_surplus="true", group_quota_c="30", **quota)
    assert allocated(groups, 90, {"a.x": 99, "b": 99, "z": 99}, False)[1] == {"a.x": 60, "b": 30}
    assert allocated(groups, 90, {"a.x": 45, "b": 25, "z": 99}, False)[1] == {"a.x": 45, "b": 25, "z": 20}


def test_without_weights_the_fractions_go_to_the_group_served_longest_ago():
    halves = {"group_quota_dynamic_a": "0.5", "group_quota_dynamic_b": "0.5"}
    root, _ = allocated(tree(group_names="a b", group_accept_surplus="true", **halves), 5, {"a": 9, "b": 9})
    root.children[0].served_at = 100
    quotas.recover_remainders(root)
    assert [share.allocated for share in root.children] == [2, 3]


@pytest.mark.parametrize(("rounds", "expected"), [("1", 4), ("3", 6)])
def test_a_later_round_gives_away_what_a_group_could_not_use(rounds, expected):
    settings = {"GROUP_ACCEPT_SURPLUS": "True", "GROUP_QUOTA_MAX_ALLOCATION_ROUNDS": rounds}
    outcome = two_groups(BOB, settings=settings, bobs=jobs(6, accounting_group="b", requirements="False"))
    assert running(outcome) == {"alice": expected}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"alice": 6}),
        ({"GROUP_SORT_EXPR": 'AccountingGroup != "b"'}, {"bob": 6}),
        ({"GROUP_QUOTA_ROUND_ROBIN_RATE": "1"}, {"alice": 3, "bob": 3}),
    ],
)
def test_oversubscribed_groups_are_served_in_sort_order_or_round_robin(settings, expected):
    late = {"SCHEDD_SEND_RESCHEDULE": "False", "GROUP_QUOTA_A": "6", "GROUP_QUOTA_B": "6"}
    assert running(two_groups(BOB, settings=late | settings, until=60)) == expected


def test_demand_is_counted_in_cores_and_the_journal_has_each_groups_share():
    ask = Run(70, "condor_userprio -allusers -quotas")
    wide = jobs(3, accounting_group="b", request_cpus="2")
    outcome = two_groups(BOB, ask, settings={}, bobs=wide, until=80)
    last = outcome.pool.journal.of(GroupsShared)[-1].groups
    assert (tuple(last["a"]), tuple(last["b"])) == ((4, 4, 6, 4, 4), (2, 2, 6, 2, 0))
    assert "a 4.00 4.00 no 4.00 6" in " ".join(outcome.steps[-1].output.split())
    assert slots(outcome)["slot1"]["RemoteGroup"] == "a"


def test_a_groups_priority_factor_goes_to_its_submitters():
    ask = Run(20, "condor_userprio -af PriorityFactor - a.alice")
    assert two_groups(ask, settings={"GROUP_PRIO_FACTOR_A": "7"}).steps[-1].output.split() == ["7.0"]


def test_a_floor_is_served_before_a_better_priority():
    steps = [
        admin(0, f"condor_userprio -{what} bob@example.org {n}", "cm")
        for what, n in (("setfactor", 1e9), ("setfloor", 3))
    ]
    more = {"submits": {"bob.sub": jobs(6)}, "settings": {"SCHEDD_INTERVAL": "5"}}
    outcome = play(*steps, BOB, job=jobs(6), nodes=(SIX,), program=LONG, until=60, **more)
    assert running(outcome) == {"alice": 3, "bob": 3}


def test_a_job_behind_a_quota_of_nothing_is_explained_and_is_no_failure():
    settings = {"GROUP_NAMES": "a", "GROUP_QUOTA_DYNAMIC_A": "0.1"}
    outcome = play(job=jobs(accounting_group="a"), settings=settings, nodes=(SIX,))
    assert (log(outcome), outcome.violations) == ("000", [])
    assert "comes to 0.6" in restraint(Record(outcome), "a.alice@example.org", 100).cause


@pytest.mark.parametrize("bound", ["quota", "ceiling"])
def test_a_negotiator_that_ignores_a_bound_breaks_quotas_kept(monkeypatch, bound):
    ceiling = admin(0, "condor_userprio -setceiling a.alice@example.org 2", "cm")
    steps = [ceiling] * (bound == "ceiling")

    def go():
        return two_groups(*steps, settings=QUICK, until=25)

    assert broken(go()) == []
    if bound == "ceiling":
        monkeypatch.setattr(sharing, "below_ceiling", lambda *_: 1)
    else:
        monkeypatch.setattr(sharing.Turn, "permits_unclaimed", lambda turn, _: not turn.used)
        monkeypatch.setattr(sharing, "fair_shares", lambda priorities, _: dict.fromkeys(priorities, 6))
    assert "quotas-kept" in broken(go())


def test_a_map_file_assigns_groups_and_is_needed_only_for_loading(tmp_path):
    (tmp_path / "site.conf").write_text("use FEATURE : AssignAccountingGroup(/etc/condor/groups.map)\n")
    (tmp_path / "groups.map").write_text("# who is where\r\n@include more.map\r\n", encoding="utf-8-sig")
    (tmp_path / "more.map").write_text("* /^al.*$/ a,b\n")
    config = read_config(tmp_path / "site.conf")
    for path in tmp_path.glob("*.map"):
        path.unlink()
    other = Run(0, "condor_submit other.sub")
    submits = {"bob.sub": jobs(), "other.sub": jobs(accounting_group="B")}
    one = scenario(BOB, other, submits=submits, settings=config.settings, until=1)
    result = player.play(one, "memory").to_json()
    assert [job["ad"]["AccountingGroup"] for job in result["jobs"]] == ["b.alice", "a.alice"]
    assert [step["exit"] for step in result["steps"]] == [1, 0, 0]
    assert "not among your files" in read_config(tmp_path / "site.conf").findings[0].message


@pytest.mark.parametrize(
    ("daemons", "expected"), [("STARTD NEGOTIATOR SCHEDD", "000 001"), ("STARTD", "000")]
)
def test_each_daemon_has_only_the_maps_that_it_is_given(daemons, expected):
    settings = {f"{daemon}_CLASSAD_USER_MAP_NAMES": "vip" for daemon in daemons.split()}
    settings |= {"CLASSAD_USER_MAPDATA_VIP": "* alice yes", "START": 'userMap("vip", Owner) =?= "yes"'}
    assert log(play(settings=settings, until=30)) == expected
