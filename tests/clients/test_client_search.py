"""The decisions of a client's search. A function of the faults stands in for each run."""

import os

import attrs
import pytest
from commanding import small_pool

from poolemu import BadInput
from poolemu.clients import plans, telling
from poolemu.clients.facts import Effect, Exchanged, Facts, Job
from poolemu.clients.folders import Folder
from poolemu.clients.judging import Baseline
from poolemu.clients.search import Options, search
from poolemu.clients.trials import Client, Runner, Trial
from poolemu.live.short_faults import parse_fault
from poolemu.properties.scenarios.scenario import Scenario

SUBMIT = ["NEW_CLUSTER", "NEW_CLUSTER_REPLY", "COMMIT_TRANSACTION", "COMMIT_TRANSACTION_REPLY"]
LOST_REPLY, LOST_QUERY = (
    f"socket-close:message={name}_REPLY" for name in ("COMMIT_TRANSACTION", "QUERY_JOB_ADS")
)


def trial(*commands, state="completed", status=0, faults=(), speed=1, then=(), **more):
    messages = [
        Exchanged(name, 1, "submit", not name.endswith("REPLY"), name in then) for name in [*SUBMIT, *then]
    ]
    jobs = [
        Job(f"{number}.0", "submit", command, "", False, 30, 0, state, host="node1")
        for number, command in enumerate(commands, 1)
    ]
    effects = [Effect(text.partition(":")[0], "") for text in faults]
    return Trial(
        tuple(faults), speed, 60, status, 1, Facts("submit", 50, messages, jobs, effects), "", **more
    )


@pytest.fixture
def searched(tmp_path, monkeypatch):
    def run(client, verify=None, **options):
        def stand_in(self, faults, speed, limit_s, out=None):
            return attrs.evolve(client(list(faults), speed), faults=tuple(faults), speed=speed)

        monkeypatch.setattr(Runner, "run", stand_in)
        return search(Client(("client",), verify), Options(folder=tmp_path, **options))

    return run


@pytest.mark.parametrize(
    ("calm", "again", "faulty", "broken"),
    [
        (["a"], ["a"], trial("a", "a"), {"no-duplicate-work"}),
        (["a", "a"], ["a", "a"], trial("a", "a"), set()),
        (["a 1", "a 2"], ["a 1", "a 2"], trial("a 1", "a 1"), {"no-duplicate-work"}),
        (["a tmpxy 1"], ["a tmpzw 1"], trial("a tmpq 1", "a tmpr 2"), {"no-duplicate-work"}),
        (["a tmpxy 1"], ["a tmpzw 1"], trial("a tmpr 2"), set()),
        (["a work"], ["a work"], trial("a work", "a cleanup"), set()),
        (["a"], ["a"], trial("a", state="held"), {"no-job-left-behind"}),
        (["a"], ["a"], trial("a", "a", state="idle"), {"no-job-left-behind", "no-duplicate-work"}),
        (["a"], ["a"], trial("a", "a", state="idle", status=1), set()),
        (["a"], ["a"], trial("a", "a", state="removed"), set()),
        (["a"], ["a"], trial("a", state="held", status=None), {"client-ends"}),
        (["a"], ["a"], trial("a", verified=False), {"verify"}),
    ],
)
def test_what_breaks(calm, again, faulty, broken):
    verdicts = Baseline([trial(*calm), trial(*again)]).judge(faulty)
    assert {name for name, lapse in verdicts.items() if lapse} == broken


def test_exec_takes_every_planned_fault_and_the_lost_reply_comes_first():
    planned = plans.singles(trial("a", "b", then=["QUERY_JOB_ADS", "QUERY_JOB_ADS_REPLY"]).facts)
    assert planned[0].text == LOST_REPLY
    assert {parse_fault([one.text], Scenario(hosts=small_pool().hosts)).fault for one in planned} == set(
        plans.KINDS
    )
    assert all("release_after" in one.text for one in planned if one.kind == "force-hold")


@pytest.mark.parametrize("needed", [[LOST_REPLY, LOST_QUERY], [LOST_QUERY]])
def test_a_pair_strikes_the_recovery_and_is_shrunk_to_what_is_needed(searched, needed):
    def client(faults, speed):
        looks = ["QUERY_JOB_ADS", "QUERY_JOB_ADS_REPLY"] if LOST_REPLY in faults else []
        return trial(*"a" * (1 + (set(needed) <= set(faults))), faults=faults, then=looks)

    found = searched(client).findings["no-duplicate-work"].trial
    assert (list(found.faults), found.speed) == (needed, 1)


def test_what_breaks_only_on_a_faster_pool_is_shown_but_is_no_failure(searched):
    result = searched(
        lambda faults, speed: trial(*"a" * (1 + (faults == [LOST_REPLY] and speed > 1)), faults=faults)
    )
    assert not result.findings and "Not confirmed" in telling.summary(result)


def test_a_client_that_a_faster_pool_upsets_runs_in_real_time(searched):
    result = searched(lambda faults, speed: trial("a", status=int(speed > 1), faults=faults))
    assert (result.speed, result.honest_failures) == (1, [])


def test_runs_that_get_in_each_others_way_are_made_again_one_at_a_time(searched):
    locked_out = iter([True])

    def client(faults, speed):
        if faults == [LOST_REPLY] and next(locked_out, False):
            return trial(status=1)
        return trial(*"a" * (1 + (faults == [LOST_REPLY])), faults=faults)

    assert list(searched(client).findings) == ["no-duplicate-work"]


def test_an_honest_failure_is_no_violation(searched):
    result = searched(lambda faults, speed: trial("a", status=len(faults), faults=faults), examples=5)
    assert not result.findings and len(result.honest_failures) == result.examples == 5 and result.untried


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (trial("a", status=3), "exited with 3"),
        (trial("a", status=None), "had not ended"),
        (trial("a", verified=False), "--verify failed"),
        (trial("a"), "no fault took effect"),
    ],
)
def test_a_search_that_tests_nothing_is_no_pass(searched, run, cause):
    with pytest.raises(BadInput, match=f"nothing was tested.*{cause}"):
        searched(lambda faults, speed: run)


def test_paths_into_the_folder_lead_into_the_copy(tmp_path):
    own, scratch = tmp_path / "own", tmp_path / "own/tmp"
    scratch.mkdir(parents=True)
    (own / "job.sub").write_text(f"initialdir = {own}/data\ninput = {own}2/in\n")
    (own / "inside").symlink_to(own / "job.sub")
    (own / "outside").symlink_to("../large")
    os.mkfifo(own / "pipe")
    copy = Folder(own, scratch).copy_into(tmp_path / "run")
    assert sorted(path.name for path in copy.iterdir()) == ["inside", "job.sub", "outside"]
    assert (copy / "job.sub").read_text() == f"initialdir = {copy}/data\ninput = {own}2/in\n"
    assert (copy / "job.sub").stat().st_mtime == (own / "job.sub").stat().st_mtime
    assert [(copy / name).resolve() for name in ("inside", "outside")] == [
        copy / "job.sub",
        tmp_path / "large",
    ]
