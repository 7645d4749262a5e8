"""A run that skips messages ends exactly as the same run does when it is played in full."""

import json
import random

import pytest
from conformance import CASES
from small_pools import fault, jobs, scenario

from poolemu.emulator import journal
from poolemu.emulator.messages import directory
from poolemu.emulator.spec import Variant
from poolemu.loading import load_scenario, site_scenario
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading.sites import Nodes, Site
from poolemu.properties.scenarios.scenario import Configure, Look, Run
from poolemu.properties.scenarios.workloads.plan import WorkloadPlan

SLOW_CYCLES = {"NEGOTIATOR_INTERVAL": "600"}
LONG = {"seconds": 7200}
ASK = "condor_q -af RemoteUserCpu CumulativeRemoteUserCpu CpusUsage LastJobLeaseRenewal"


def _in_full(pool):
    pool.kernel.in_full = True


def _all_that_shows(outcome):
    shown = outcome.to_json()
    del shown["coverage"]["properties"]  # a message that is not sent is not checked
    pool = outcome.pool
    return shown, pool.advertised_slots(), [pool.stored_queue(host) for host in pool.submit_hosts]


def saved_messages(played):
    """Play the scenario both ways, and return how many messages the silences saved."""
    quiet, full = play(played, "memory"), play(played, "memory", prepare=_in_full)
    assert _all_that_shows(quiet) == _all_that_shows(full)
    return full.pool.network.delivered - quiet.pool.network.delivered


def long_job(*steps, program=LONG, settings=(), **more):
    return scenario(*steps, program=program, settings=SLOW_CYCLES | dict(settings), **more)


# The starter reports 8 s into the run and then every 300 s, and the shadow updates the queue every 900 s.
@pytest.mark.parametrize("seconds", [3600, 3608, 3608 + 1 / 2048, 3608 + 1 / 1024, 3600 + 12 / 1024, 3333.3])
def test_a_job_may_end_while_a_skipped_message_would_be_on_its_way(seconds):
    assert saved_messages(long_job(program={"seconds": seconds, "cpu": 0.895})) >= 10


@pytest.mark.parametrize(
    "played",
    [
        long_job(Run(5000, ASK), Run(5001, "condor_status -l")),
        long_job(until=5000),
        long_job(fault(3635, "kill-daemon", host="submit", daemon="master"), until=9000,
                 settings={"STARTER_UPDATE_INTERVAL": "20", "SHADOW_QUEUE_UPDATE_INTERVAL": "50"}),
        long_job(program=LONG | {"memory": 100, "memory_ramp": 3924, "memory_steps": 4}),
        long_job(fault(5000, "partition", 3000, host="node1")),
        long_job(fault(5000, "node-crash", 600, host="submit"), Run(5700, ASK)),
        long_job(Run(5000, "condor_qedit 1.0 PeriodicHold 'RemoteUserCpu > 6000'")),
        long_job(Configure(5000, "DENY_WRITE = *", "submit", {"DENY_WRITE": "*"})),
        long_job(job=jobs(periodic_vacate="time() - JobCurrentStartDate > 4500 && NumJobStarts == 1")),
        long_job(job=jobs(transfer_output_files="missing")),
        long_job(settings={"PREEMPT": "TotalJobRunTime > 4000", "WANT_HOLD": "True"}),
        long_job(program=LONG | {"memory": 100, "memory_ramp": 2000, "checkpoint_every": 4000},
                 job=jobs(checkpoint_exit_code="85")),
    ],
)  # fmt: skip
def test_a_silence_is_made_up_for_when_anything_could_tell(played):
    assert saved_messages(played) > 0


@pytest.mark.parametrize(
    "played",
    [
        long_job(job=jobs(periodic_hold="RemoteUserCpu > 4000")),
        long_job(settings={"PREEMPT": "TARGET.RemoteUserCpu > 4000", "WANT_HOLD": "True"}),
        long_job(fault(0, "latency", 8000, host="node1", seconds=2)),
    ],
)
def test_nothing_is_skipped_that_a_policy_or_a_fault_could_notice(played):
    assert saved_messages(played) == 0


def _slot_ads(played, in_full):
    """Return the ads seen at each cycle and in each match, and how many the startds sent."""
    seen, sent = [], []

    def prepare(pool):
        pool.kernel.in_full = in_full
        pool.journal.subscribe(journal.CycleEnded, lambda event: seen.append(pool.advertised_slots()))
        pool.network.overhear(directory.Permission, lambda one: seen.append(dict(one.message.slot)))
        pool.network.overhear(directory.UpdateStartdAd, lambda one: sent.extend(one.message.slots))

    outcome = play(played, "memory", prepare=prepare)
    return (outcome.digest, seen), len(sent), outcome


def contested(settings, **bobs):
    """Alice has the machine's only core when Bob submits."""
    preempts = {"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > SubmitterUserPrio", "NUM_SLOTS": "1"}
    return long_job(
        Run(1000, "condor_submit bob.sub", user="bob"),
        submits={"bob.sub": jobs(**bobs)},
        settings=preempts | settings,
        nodes=[{"cpus": 1}],
        until=5000,
    )


@pytest.mark.parametrize(
    ("played", "preempted_after"),
    [
        (contested({"MAXJOBRETIREMENTTIME": "2500"}), 2500),
        (contested({"PREEMPTION_REQUIREMENTS": "TotalJobRunTime > 3000 && RemoteUserPrio > 0"}), 3000),
        (contested({}, requirements="MyCurrentTime - DaemonStartTime > 2000"), 2000),
        (contested({}, requirements="LastHeardFrom - DaemonStartTime > 3500"), 3500),
        (long_job(program=LONG | {"memory": 100, "memory_ramp": 3000, "memory_steps": 4}, until=4000), None),
        (long_job(fault(1000, "owner-returns", 1500, host="node1", load=2.0), until=4000), None),
        (long_job(fault(1000, "clock-skew", 1500, host="node1", seconds=600), until=4000), None),
        (long_job(fault(1000, "kill-daemon", host="cm", daemon="collector"), until=4000), None),
        (long_job(fault(1000, "kill-daemon", host="cm", daemon="negotiator"), until=4000), None),
        (long_job(fault(1000, "pause", 2000, host="node1"), until=5000), None),
        (long_job(Run(1000, "condor_suspend 1"), Run(2000, "condor_continue 1"), until=4000), None),
        (long_job(Run(1000, "condor_drain node1", user="root"), settings={"MAXJOBRETIREMENTTIME": "3000"},
                  until=4000), None),
    ],
)  # fmt: skip
def test_ticks_give_the_ads_that_whole_updates_would(played, preempted_after):
    (quiet, fewer, outcome), (full, more, _) = _slot_ads(played, False), _slot_ads(played, True)
    assert quiet == full and fewer < more
    preemptions = [match.at for match in outcome.pool.journal.of(journal.Matched) if match.preempts]
    assert preempted_after < preemptions[0] < preempted_after + 1000 if preempted_after else not preemptions


def generated(seed):
    draw = random.Random(seed)
    lengths = tuple(Variant(proc=proc, seconds=draw.uniform(2000, 9000)) for proc in range(3))
    steps = [
        lambda at: fault(at, "partition", draw.choice([100, 3000]), host="node1"),
        lambda at: fault(at, "node-crash", 300, host=draw.choice(["submit", "node1", "cm"])),
        lambda at: fault(at, "kill-daemon", host="submit", daemon=draw.choice(["schedd", "shadow"])),
        lambda at: Run(
            at, draw.choice([ASK, "condor_hold 1.1", "condor_suspend 1.2", "condor_vacate_job 1"])
        ),
        Look,
    ]
    return long_job(
        *(draw.choice(steps)(at) for at in sorted(draw.sample(range(3000, 9000), 2))),
        job=jobs(3),
        program={"variants": lengths, "memory_ramp": draw.choice([0, 1000])},
        nodes=[{"cpus": 4}],
        seed=seed,
        jitter=True,
        until=12_000,
    )


@pytest.mark.parametrize("seed", range(5))
def test_generated_runs_with_faults_play_alike(seed):
    assert saved_messages(generated(seed)) > 0


@pytest.mark.parametrize("case", CASES[::25], ids=lambda case: case.name)
def test_recordings_play_alike(case):
    saved_messages(load_scenario(case / "scenario.toml"))


def test_a_day_of_a_small_site_plays_alike(tmp_path):
    draw = random.Random(0)
    records = [
        {
            "ClusterId": 1 + number // 4, "ProcId": number % 4, "Owner": f"user{number // 4 % 2}",
            "QDate": 1767571200 + 3000 * (number // 4), "JobStatus": 4, "JobUniverse": 5, "ExitCode": 0,
            "RequestCpus": 1, "RequestMemory": 1000, "MemoryUsage": draw.choice([300, 700, 900, 1500]),
            "RemoteWallClockTime": (seconds := draw.randrange(2000, 12_000)), "RemoteUserCpu": 0.9 * seconds,
        }
        for number in range(12)
    ]  # fmt: skip
    (tmp_path / "history.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    (tmp_path / "site.conf").write_text(
        "NEGOTIATOR_INTERVAL = 600\nMAXJOBRETIREMENTTIME = 5000\n"
        "SYSTEM_PERIODIC_HOLD = JobStatus == 2 && time() - JobCurrentStartDate > 9000\n"
    )
    site = Site(workload=WorkloadPlan(history=[tmp_path / "history.jsonl"]))
    assert (
        saved_messages(site_scenario([tmp_path / "site.conf"], nodes=[Nodes.parse("1x8x32G")], site=site))
        > 50
    )


def _requests(played, in_full):
    """Return all that shows of the run, with each advert of the schedd, and the bytes of its requests."""
    adverts = []

    def prepare(pool):
        pool.kernel.in_full = in_full
        pool.network.overhear(directory.UpdateScheddAd, lambda one: adverts.append(repr(one.message)))

    outcome = play(played, "memory", detailed=True, prepare=prepare)
    sent = outcome.pool.journal.of(journal.MessageSent)
    size = sum(one.size for one in sent if one.name == "RESOURCE_REQUEST_LIST")
    return (_all_that_shows(outcome), outcome.pool.journal.of(journal.MatchRejected), adverts), size, outcome


def waiting(*steps, **commands):
    return scenario(*steps, job=jobs(**{"request_memory": "900000"} | commands), until=1500)


@pytest.mark.parametrize(
    ("played", "starts"),
    [
        (waiting(), False),
        (waiting(Run(400, "condor_qedit 1.0 RequestMemory 1")), True),
        (waiting(request_memory="ifThenElse(LastRejMatchTime > QDate + 400 =?= true, 1, 900000)"), True),
        (waiting(request_memory="1", requirements="LastRejMatchTime > QDate + 400"), True),
        (waiting(fault(400, "kill-daemon", host="submit", daemon="schedd")), False),
        (waiting(fault(400, "kill-daemon", host="cm", daemon="negotiator")), False),
        (waiting(fault(400, "pause", 200, host="submit")), False),
        (waiting(fault(400, "latency", 300, host="submit", seconds=40)), False),
    ],
)
def test_a_request_that_gives_only_its_news_is_judged_as_a_whole_one(played, starts):
    (brief, fewer, outcome), (whole, more, _) = _requests(played, False), _requests(played, True)
    assert brief == whole and fewer < more
    assert bool(outcome.pool.journal.of(journal.ProgramStarted)) == starts
