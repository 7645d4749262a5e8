"""Each property breaks where the manual says, and not on what HTCondor does right."""

import functools
import math
import re
from pathlib import Path

import attrs
import pytest
from planted_bugs import BUGS
from small_pools import SHARED, ad, broken, events, fault, jobs, log, play, replay, scenario

from poolemu.emulator import journal
from poolemu.emulator.quirks import QUIRKS
from poolemu.emulator.world.files import Content
from poolemu.loading import load_scenario
from poolemu.properties import PROPERTIES
from poolemu.properties.known import KNOWN
from poolemu.properties.registry import judged
from poolemu.properties.running import player
from poolemu.properties.scenarios.loading import load_trace
from poolemu.properties.scenarios.scenario import Bounds, Configure, Run

ROOT = Path(__file__).parents[3]
MANUAL = (ROOT / "docs/properties.md").read_text()
JOB = "submit#1.0"


def table(heading):
    section = MANUAL.partition(f"## {heading}")[2].partition("\n## ")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("| `")]
    return [[re.sub("[` ]", "", cell) for cell in row] for row in rows]


BREAKERS = table("What breaks")


@functools.cache
def run_of(source, without=""):
    loaded = load_scenario(ROOT / source if "/" in source else source)
    quirks = tuple(quirk for quirk in loaded.quirks if quirk != without)
    return player.play(attrs.evolve(loaded, quirks=quirks), "memory")


def test_the_manual_describes_each_property_and_has_a_row_for_each_property_and_quirk():
    bundled = {
        name: kind.liveness for name, kind in PROPERTIES.items() if kind.__module__.startswith("poolemu.")
    }
    described = {
        row[0]: heading == "Liveness" for heading in ("Safety", "Liveness") for row in table(heading)
    }
    assert described == bundled
    assert {row[0] for row in BREAKERS + BUGS} == set(bundled)
    assert {quirk for row in BREAKERS for quirk in row[2].split(",") if quirk} == set(QUIRKS)


@pytest.mark.parametrize(("name", "source", "quirks"), BREAKERS)
def test_each_row_of_the_manuals_table_breaks_its_property_by_its_quirks(name, source, quirks):
    outcome = run_of(source)
    violation = next(violation for violation in outcome.violations if violation.property == name)
    assert violation.message and violation.advice and violation.hosts
    assert bool(quirks) == bool(outcome.scenario.quirks)
    for quirk in filter(None, quirks.split(",")):
        assert name not in broken(run_of(source, quirk))


def test_the_manual_lists_each_known_kind():
    listed = {row[0]: (row[1], row[2] == "yes") for row in table("Known")}
    assert listed == {name: (kind.property, kind.mendable) for name, kind in KNOWN.items()}


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_kinds_trace_shows_it_and_it_is_a_violation_only_where_it_can_be_mended(name):
    stored = load_trace(ROOT / f"docs/known/{name}.toml").scenario
    generated = player.play(attrs.evolve(stored, generated=True), "memory")
    assert generated.violations == []
    assert {(found.known, found.property) for found in generated.known} == {(name, KNOWN[name].property)}
    own = replay(generated, generated=False)
    assert (own.violations if KNOWN[name].mendable else own.known) == generated.known


@pytest.mark.parametrize(("name", "source", "quirks"), [row for row in BREAKERS if row[2]])
def test_no_quirk_passes_for_a_known_kind(name, source, quirks):
    assert {found.known for found in run_of(source).violations if found.property == name} == {""}


def test_a_property_with_nothing_to_check_is_not_counted():
    counted = set(play().coverage.properties)
    assert counted < set(judged(None)) and {"output-returned", "exit-status-true"} < counted
    assert counted.isdisjoint({"bulk-action-atomic", "holds-explained", "lease-honoured", "grace-given"})


def test_until_judges_safety_only():
    outcome = play(nodes=[{"users": {}}], until=3000, bounds=Bounds(retries=2))
    assert (outcome.violations, outcome.coverage.properties["bounded-retries"]) == ([], 0)
    assert broken(replay(outcome, until=None)) == ["bounded-retries"]


@pytest.mark.parametrize(
    "commands",
    [
        {},
        {"error": "out.$(Cluster).$(Process)"},
        {"error": "/tmp/errors"},
        {"transfer_output_files": "b"},
        {"transfer_output_remaps": '"a = /tmp/elsewhere"'},
        {"when_to_transfer_output": "ON_SUCCESS"},
        {"initialdir": "/tmp"},
        {"should_transfer_files": "NO"},
        {"should_transfer_files": "NO", "initialdir": "/home/alice/"},
    ],
)
def test_output_that_goes_where_the_submit_file_says_is_returned(commands):
    outcome = play(
        job=jobs(**commands),
        program={"stderr": "oops", "creates": ("a", "b"), "exit_code": 1},
        settings=SHARED,
        nodes=[{"mounts": ("/home",)}],
    )
    assert (outcome.violations, outcome.coverage.properties["output-returned"]) == ([], 1)


def test_jobs_that_overwrite_one_output_file_are_told_so():
    outcome = play(job=jobs(2, output="out"), program={"stdout": "{job}"}, nodes=[{"cpus": 2}])
    assert broken(outcome) == ["output-returned"]
    assert "writes to the same file" in outcome.violations[0].message


def test_submitting_a_file_again_replaces_its_output_as_asked():
    again = Run(0, "condor_submit job.sub")
    outcome = play(again, job=jobs(output="out"), program={"stdout": "{job}"}, nodes=[{"cpus": 2}])
    assert (outcome.violations, outcome.coverage.properties["output-returned"]) == ([], 2)
    assert len({job["output"] for job in outcome.to_json()["jobs"]}) == 1


def test_an_error_after_the_commit_is_atomic():
    lost = fault(5, "socket-close", message="ACT_ON_JOBS_DONE")
    restart = fault(7, "kill-daemon", host="submit", daemon="schedd")
    outcome = play(lost, Run(6, "condor_hold 1"), restart, job=jobs(3))
    assert (outcome.steps[2].exit, len(outcome.waiting), outcome.violations) == (1, 3, [])
    assert outcome.coverage.properties["bulk-action-atomic"] == 2


def test_a_partial_release_is_seen_after_the_restart_too():
    kill = fault(5, "kill-daemon", host="submit", daemon="schedd", message="ACT_ON_JOBS_RESULT")
    outcome = play(kill, Run(6, "condor_release 1"), job=jobs(3, hold="true"), quirks=("partial-release",))
    assert "after the schedd's restart" in outcome.violations[0].message
    assert "on the dead schedd's disk" in replay(outcome, until=7).violations[0].message


def test_an_outage_past_the_lease_is_not_the_leases_to_cover():
    cut = fault(40, "partition", 200, host="node1")
    pool = {"settings": {"TCP_KEEPALIVE_INTERVAL": "5"}, "program": {"seconds": 500}}
    past, within = (play(cut, job=jobs(job_lease_duration=lease), **pool) for lease in ("100", "1000"))
    assert ("024" in log(past), past.violations, past.coverage.properties["lease-honoured"]) == (True, [], 0)
    assert (log(within), within.coverage.properties["lease-honoured"]) == ("000 001 022 023 005", 1)


def test_a_job_held_as_its_schedd_dies_did_not_lose_its_run_to_the_restart():
    kill = fault(5, "kill-daemon", host="submit", daemon="schedd", message="DEACTIVATE_CLAIM_REPLY")
    for command in "condor_hold 1", "condor_vacate_job 1":
        outcome = play(kill, Run(50, command), Run(100, "condor_release 1"))
        assert (outcome.violations, outcome.known, ad(outcome)["JobStatus"]) == ([], [], 4)


def test_a_program_that_failed_to_start_has_no_run_to_lose():
    outcome = play(fault(20, "kill-daemon", host="submit", daemon="schedd"), program={"format": "no-shebang"})
    assert (outcome.violations, outcome.known, ad(outcome)["HoldReasonCode"]) == ([], [], 6)


def test_stale_ads_are_no_leak_of_usage():
    outcome = play(fault(40, "partition", math.inf, host="node1", peers=["cm"]), job=jobs(1))
    assert (outcome.violations, outcome.coverage.properties["usage-conserved"] > 3) == ([], True)


@pytest.mark.parametrize(
    "before",
    [
        (Run(30, "condor_off -schedd", user="root")),
        (fault(39, "kill-daemon", host="submit", daemon="schedd")),
        (fault(39, "permission-denied", host="submit", command="QUERY_JOB_ADS")),
        (Configure(30, "DENY_READ = alice@*", "submit", {"DENY_READ": "alice@*"})),
    ],
)
def test_a_command_that_fails_for_a_proper_or_passing_reason_is_no_violation(before):
    outcome = play(before, *(Run(at, "condor_q") for at in (40, 42, 44)))
    assert ([step.exit for step in outcome.steps[2:]], outcome.violations) == ([1, 1, 1], [])


def held(code, reason="why", action=0):
    return journal.JobStatusChanged(50, JOB, 2, 5, (code, 0, reason), action)


def logged(code):
    return journal.JobEvent(50, JOB, code, 0, "", {"slot": "slot1@node1.example.org"})


def divided(*shares):
    slots = {f"slot{number}": {"Cpus": share} for number, share in enumerate(shares)}
    return journal.SlotsDivided(50, "node1", {"Cpus": 4}, {"Cpus": 1}, slots)


def obeyed(command, level, user):
    return journal.CommandReceived(
        50, "submit", "schedd", command, level, "node1", f"{user}@example.org", False, ""
    )


@pytest.mark.parametrize(
    ("lies", "name", "words"),
    [
        ([held(1)], "holds-explained", "no user held it"),
        ([held(3, action=7)], "holds-explained", "a user held it"),
        ([held(26)], "holds-explained", "no policy fired"),
        ([held(6)], "holds-explained", "its program did start"),
        ([held(12, " ")], "holds-explained", "no reason"),
        ([held(777)], "holds-explained", "has that code"),
        ([logged(5), logged(5), logged(1)], "one-terminal-event", "started again"),
        ([divided(1, 1)], "slots-conserved", "hold 3 of Cpus, of 4"),
        ([divided(4, -1)], "slots-conserved", "Cpus = -1"),
        ([obeyed("NEGOTIATE", "NEGOTIATOR", "bob")], "authorization-enforced", "deny level NEGOTIATOR"),
        (
            [obeyed("ACT_ON_JOBS", "WRITE", "bob"), journal.ActionBegun(50, "submit", 9, "hold", [JOB])],
            "authorization-enforced",
            "of another owner",
        ),
        (
            [journal.CommandRun(50, 49, "submit", "bob", "condor_submit -terse a", 0, "7.0 - 7.0", True)],
            "no-job-lost",
            "no schedd ever queued",
        ),
    ],
)
async def test_what_no_bundled_quirk_does_would_be_caught(lies, name, words):
    small = scenario(properties=(name,))
    async with player.open_player(small, "memory") as playing:
        await playing.play(small.steps[0])
        await playing.advance(50)
        for event in lies:
            playing.pool.journal.add(event)
        violation = playing.violations[-1]
    assert (violation.property, words in violation.message) == (name, True)


async def test_one_wrong_byte_of_a_created_file_is_lost_output():
    small = scenario(program={"creates": ("result",)})
    async with player.open_player(small, "memory") as playing:
        files = playing.pool.host("submit").files

        def corrupt(event):
            if event.code == 5:
                files.write("/home/alice/result", Content.of(b"resulT\n"), 0)

        playing.pool.journal.subscribe(journal.JobEvent, corrupt)
        await playing.play(small.steps[0])
        [violation] = (await playing.finish(None)).violations
    assert "/home/alice/result on submit has other bytes" in violation.message


@pytest.mark.parametrize(
    "abort",
    [
        fault(0, "socket-close", message="ACT_ON_JOBS_OK"),
        fault(0, "kill-daemon", daemon="schedd", host="submit", message="ACT_ON_JOBS_OK"),
    ],
)
def test_an_abandoned_hold_is_not_partial_because_one_job_was_held_already(abort):
    steps = abort, Run(0, "condor_submit held.sub"), Run(5, "condor_hold -all")
    outcome = play(*steps, submits={"held.sub": jobs(hold="true")}, until=60)
    assert len(outcome.pool.journal.of(journal.ActionBegun)[0].jobs) == 2
    assert (ad(outcome, "1.0")["HoldReasonCode"], ad(outcome, "2.0")["JobStatus"]) == (15, 2)
    assert broken(outcome) == []


@pytest.mark.parametrize(
    "earlier",
    [
        [],
        [fault(50, "partition", 5, host="node1")],
        [fault(50, "kill-daemon", daemon="schedd", host="submit")],
    ],
)
def test_a_run_that_outgrew_its_memory_was_not_lost_to_the_outage_that_hid_it(earlier):
    outcome = play(
        *earlier, fault(250, "socket-close", message="REGISTER_JOB_INFO"),
        job=jobs(request_memory="128"), program={"seconds": 999, "memory": 256, "memory_ramp": 500},
    )  # fmt: skip
    assert events(outcome, code=24)
    assert broken(outcome) == []


@pytest.mark.parametrize(
    ("cut", "checks"),
    [({"host": "submit", "peers": ["cm"]}, 0), ({"host": ["submit", "node1"]}, 0),
     ({"host": "submit", "peers": ["node1"]}, 1), ({"host": "node1"}, 1)],
)  # fmt: skip
def test_only_a_cut_between_a_jobs_two_hosts_tries_its_lease(cut, checks):
    outcome = play(fault(50, "partition", 400, **cut), program={"seconds": 900})
    assert outcome.coverage.faults["partition"] == 1
    assert outcome.coverage.properties["lease-honoured"] == checks


def test_an_exit_that_a_restart_lost_is_known_though_another_outage_follows():
    outcome = play(
        fault(0, "kill-daemon", daemon="schedd", host="submit", message="JOB_EXIT_REPLY"),
        fault(105, "socket-close", message="QMGMT_WRITE_CMD"),
    )
    assert outcome.coverage.faults["socket-close"] == 1
    assert broken(outcome) == []
    assert [violation.known for violation in outcome.known] == ["exit-not-recorded"]
