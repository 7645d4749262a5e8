"""The gateway against clients that send what no real one does."""

import contextlib
import itertools
import random
import struct
from pathlib import Path

import pytest
import trio
import trio.testing

from poolemu.emulator.config.languages.sandbox import Sandbox
from poolemu.emulator.live.clock import PacedClock
from poolemu.emulator.live.gateway import Backend, Gateway, cedar, server
from poolemu.emulator.live.gateway.cedar import Hangup, Reader, Refusal, Wire, encode, packets
from poolemu.emulator.live.gateway.relay import address_for
from poolemu.emulator.spec import HostSpec, Program
from poolemu.properties.running.player import open_player
from poolemu.properties.scenarios.scenario import Scenario

AD = {
    "Text": 'é "q" \\ \\" \n end\\',
    "LikeAnExpression": '/Expr("/Expr(1)/")/',
    "Count": -7,
    "Share": 0.25,
    "Flag": True,
    "Rule": '/Expr(Count > 1 && Text == "a")/',
    "Nested": "/Expr([ a = { 1,2 } ])/",
}
JOB = {"Cmd": '"/home/alice/job.sh"', "Iwd": '"/home/alice"', "ShouldTransferFiles": '"YES"'}


def mutated(data, dice):
    data = bytearray(data)
    for _ in range(dice.randint(1, 4)):
        start = dice.randrange(len(data) + 1)
        stuff = dice.choice([dice.randbytes(1), b"", b"\0", b"\xff" * 8, b'"', b"\\", b"([{", b"=", b"\n"])
        data[start : start + dice.choice([0, 1, 1, 8])] = stuff
    return bytes(data)


async def wire_holding(data):
    ours, theirs = trio.testing.memory_stream_pair()
    await theirs.send_all(data)
    await theirs.aclose()
    return Wire(ours)


async def test_an_ad_survives_the_wire_also_when_it_straddles_packets():
    payload = encode(AD)
    bytewise = b"".join(struct.pack(">BI", 0, 1) + bytes([byte]) for byte in payload) + packets(b"")
    for data in packets(payload), bytewise:
        assert await (await wire_holding(data)).receive_ad() == AD


async def test_damaged_frames_and_ads_are_read_or_refused():
    dice, outcomes = random.Random(1), set()
    for number in range(1500):
        data = packets(mutated(encode(AD), dice)) if number % 3 else mutated(packets(encode(AD)), dice)
        try:
            ad = await (await wire_holding(data)).receive_ad()
        except (Refusal, Hangup) as error:
            outcomes.add(type(error))
        else:
            outcomes.add(dict)
            assert Reader(encode(ad)).ad().keys() == ad.keys()
    assert outcomes == {dict, Refusal, Hangup}


class Site:
    """A pool with its gateway, and raw clients of it."""

    def __init__(self, pool, gateway, refusals):
        self.pool, self.port, self.refusals = pool, gateway.port, refusals

    @contextlib.asynccontextmanager
    async def dial(self):
        async with await trio.open_tcp_stream("127.0.0.1", self.port) as stream:
            yield Wire(stream)

    @contextlib.asynccontextmanager
    async def command(self, number, prove=lambda path: path.mkdir(0o700), alias="submit"):
        async with self.dial() as wire:
            await wire.send(60010, {"Command": number, "ConnectSinful": address_for(alias, self.port)})
            await wire.receive_ad()
            await wire.send(4)
            await wire.receive()
            prove(Path((await wire.receive()).string()))
            await wire.send(0)
            if await wire.receive_integer() < 0:
                await wire.send(0)
            await wire.receive()
            await wire.receive_ad()
            yield wire

    async def jobs(self):
        async with self.command(516) as wire:
            await wire.send({"SummaryOnly": True})
            return (await wire.receive_ad())["Jobs"]


async def call(wire, *items):
    await wire.send(*items)
    return (await wire.receive()).integer()


async def new_job(wire, attributes):
    cluster = await call(wire, 10002)
    proc = await call(wire, 10003, cluster)
    for name, text in attributes.items():
        await call(wire, 10006, cluster, proc, text, name)
    return cluster


@pytest.fixture
async def site(tmp_path, nursery):
    hosts = (
        HostSpec("submit", ("manager", "submit", "execute"), users={"alice": 2001}, cpus=64),
        HostSpec("second", ("submit",), users={"alice": 2001}),
    )
    refusals = []

    async def run(task_status):
        async with (
            open_player(Scenario(hosts=hosts, programs={"job.sh": Program(seconds=10)}), "memory") as player,
            trio.open_nursery() as tasks,
        ):
            clock = PacedClock(player.pool.kernel, player.advance, 1000)
            backend = Backend(
                player.pool.submit_hosts[0], "alice", clock, Sandbox(), itertools.count(),
                lambda *_: None, lambda *_: None, refusals.append,
            )  # fmt: skip
            with Gateway(backend, tmp_path) as gateway:
                tasks.start_soon(gateway.serve)
                task_status.started(Site(player.pool, gateway, refusals))
                await clock.run()

    return await nursery.start(run)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "not in HTCondor's protocol"),
        (struct.pack(">BI", 1, 1 << 31), "too large"),
        (packets(encode(60010, 1 << 62)), "no end"),
        (packets(encode(516, {})), "skipped authentication"),
        (struct.pack(">BI", 1, 100) + b"half", "stalled"),
    ],
)
async def test_a_bad_request_ends_its_own_connection_and_no_other(site, monkeypatch, data, reason):
    async with site.command(1112) as bystander:
        assert await call(bystander, 10023) == 0
        with monkeypatch.context() as patch:
            patch.setattr(cedar, "STALL_S", 0.01 if reason == "stalled" else 20)
            async with site.dial() as wire:
                await wire.send_raw(data)
                with pytest.raises(Hangup):
                    await wire.receive(patience_s=60)
        assert reason in site.refusals[0]
        await new_job(bystander, JOB | {"JobStatus": "5"})
        assert await call(bystander, 10007) == 0
    assert await site.jobs() == 1


@pytest.mark.parametrize("prove", [lambda path: None, Path.touch, lambda path: path.symlink_to(path.parent)])
async def test_a_client_that_only_claims_to_have_made_the_folder_is_refused(site, prove):
    with pytest.raises(Hangup):
        async with site.command(516, prove):
            pass
    assert "failed FS authentication" in site.refusals[0]


async def test_idle_strangers_do_not_lock_the_owner_out(site, monkeypatch):
    monkeypatch.setattr(server, "MAX_STRANGERS", 2)
    async with site.dial() as oldest, site.dial():
        assert await site.jobs() == 0
        with pytest.raises(Hangup):
            await oldest.receive()


async def test_a_transaction_of_several_clusters_is_queued_whole_or_not_at_all(site):
    for ending, queued in (10028, 0), (10007, 2):
        async with site.command(1112) as wire:
            clusters = [await new_job(wire, JOB | {"JobStatus": "5"}) for _ in range(2)]
            await (call(wire, ending) if queued else wire.send(ending))
        assert await site.jobs() == queued
    assert list(site.pool.queue(site.pool.submit_hosts[0])) == [f"{cluster}.0" for cluster in clusters]


async def test_dagmans_calls_read_and_write_its_own_ad(site):
    async with site.command(1112) as wire:
        cluster = await new_job(wire, JOB | {"JobStatus": "5", "Twice": "2 * Done"})
        await call(wire, 10007)
        assert await call(wire, 10009, cluster, 0, "Done") == -1
        assert await call(wire, 10006, cluster, 0, "4", "Done") == 0
        await call(wire, 10007)
        for number, name, value in (
            (10009, "twice", 8),
            (10010, "Owner", "alice"),
            (10011, "Twice", "2 * Done"),
        ):
            await wire.send(number, cluster, 0, name)
            assert (await wire.receive()).rest() == encode(0, value).decode()


async def test_no_job_ad_that_a_client_can_send_stops_the_pool(site):
    dice, results = random.Random(2), set()
    names = """
        JobStatus Cmd Iwd In Out UserLog QDate JobPrio Requirements RequestCpus RequestMemory LeaveJobInQueue
        HoldReasonCode JobLeaseDuration ShouldTransferFiles ImageSize NumJobStarts AccountingGroup KillSig
    """.split()
    texts = ["undefined", "error", '"text"', '""', "-1", "5", "1e300", "{1}", "[a=1]", "x+", "true"]
    for _ in range(60):
        async with site.command(1112) as wire:
            await new_job(wire, JOB | {dice.choice(names): dice.choice(texts) for _ in range(2)})
            results.add(await call(wire, 10007))
    async with site.command(1112) as wire:
        await new_job(wire, JOB | {"RequestCpus": "1e300"})
        assert await call(wire, 10007) == 0
    assert results == {0, -1}
    while site.pool.now < 120:
        await trio.sleep(0.01)
    ended = site.pool.history(site.pool.submit_hosts[0]).values()
    assert any(ad.get("ExitCode") == 0 for ad in ended)


CONVERSATIONS = [
    (5, [({"Requirements": "/Expr(Cpus > 0)/", "Projection": "Name", "LimitResults": 1},)]),
    (53, [({"TargetType": "Machine,Scheduler", "MachineRequirements": True},)]),
    (516, [({"Requirements": '/Expr(Owner == "alice")/', "MyJobs": "(Owner == Me)", "LimitResults": 5},)]),
    (515, [({"Since": "/Expr(ClusterId == 1)/", "NumJobMatches": -1, "Projection": '/Expr({"Cmd"})/'},)]),
    (478, [({"JobAction": 1, "ActionIds": "1.0", "HoldReason": "why", "HoldReasonSubCode": 3},), (1,)]),
    (478, [({"JobAction": 2, "ActionConstraint": "/Expr(ProcId == 0)/", "ActionResultType": 1},), (1,)]),
    (
        1112,
        [(10006, 1, 0, '"x"', "Note"), (10021, "true", "7", "JobPrio"), (10009, 1, 0, "JobPrio"), (10007,)],
    ),
    (1112, [(10002,), (10003, 2), (10006, 2, -1, '"/tmp"', "Iwd"), (10018, 2, 0), (10004, 2), (10007,)]),
    (488, [("version", 1), (1, 0), (0, {}), (6,), ("folder",), (300,), ({"Result": 2},), (0o755,), (0,)]),
    (489, [("version", "ClusterId == 1"), ({"Result": 0},), (1,)]),
]


async def test_a_constraint_whose_value_python_cannot_hold_selects_nothing(site):
    async with site.command(5) as wire:
        await wire.send({"Requirements": '/Expr(substr("é", 0, 1))/'})
        assert await wire.receive_integer() == 0


async def test_no_damaged_conversation_stops_the_pool(site):
    dice = random.Random(3)
    async with site.command(1112) as wire:
        await new_job(wire, JOB | {"JobStatus": "5", "Requirements": "false"})
        await call(wire, 10007)
    for number, messages in CONVERSATIONS * 8:
        payloads = [encode(*items) for items in messages]
        damaged = dice.randrange(len(payloads))
        payloads[damaged] = mutated(payloads[damaged], dice)
        async with site.command(number) as wire:
            await wire.send_raw(b"".join(map(packets, payloads)))
            with trio.move_on_after(0.01), contextlib.suppress(Hangup):
                await wire.watch()
    assert len(set(site.refusals)) > 10
    assert await site.jobs() == 1


async def test_a_fast_clock_waits_for_a_client_in_a_transaction(site):
    async with site.command(1112) as wire:
        await new_job(wire, JOB)
        await trio.sleep(0.05)  # 50 s at this pool's speed, and the schedd gives up after 20
        assert await call(wire, 10007) == 0


async def test_an_address_names_which_schedd_is_meant(site):
    async with site.command(1112, alias="second.example.org") as wire:
        await new_job(wire, JOB | {"JobStatus": "5"})
        await call(wire, 10007)
    assert [list(site.pool.queue(host)) for host in site.pool.submit_hosts] == [[], ["1.0"]]
