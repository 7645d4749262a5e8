"""What only large runs meet, with each threshold lowered to a small pool's size."""

import gc
import io
import math
import random
from collections import Counter

import pytest
from small_pools import jobs, play, scenario

from poolemu import reports
from poolemu.cli.progress_line import ProgressLine
from poolemu.emulator import journal
from poolemu.emulator.daemons.schedd import lineup
from poolemu.emulator.daemons.schedd.idle import IdleJobs
from poolemu.emulator.errors import BadInput
from poolemu.emulator.jobs import sizes
from poolemu.emulator.storage import event_store, shelf
from poolemu.properties.running import headroom, pace, player
from poolemu.reports import record, texts

DIFFERING = jobs(12, request_memory="3000 - 240 * $(Process)")


def written(folder):
    outcome = player.play(scenario(job=jobs(5, periodic_hold="ProcId == 3")), "memory", detailed=True)
    report = reports.Report(outcome)
    report.write(folder)
    files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return outcome.to_json(), report.summary(), report.why("1.3"), files


def test_a_run_whose_past_is_in_temporary_files_gives_the_same_reports(monkeypatch, tmp_path):
    in_memory = written(tmp_path / "a")
    monkeypatch.setattr(event_store, "BATCH", 7)
    monkeypatch.setattr(shelf, "_BUFFER_BYTES", 100)
    monkeypatch.setattr(texts, "_PIECE_BYTES", 100)
    assert written(tmp_path / "b") == in_memory


def test_a_plugins_event_keeps_its_place_though_it_cannot_be_pickled(monkeypatch):
    class Own(journal.Event):
        job: str
        what: object

    monkeypatch.setattr(event_store, "BATCH", 2)
    events = [Own(at, "j", lambda: 0) if at % 3 else journal.LeaseExpired(at, "j") for at in range(41)]
    store = event_store.EventStore()
    for event in events:
        store.append(event)
    assert list(store) == list(store.of(journal.Event)) == store.by_job()["j"] == events
    assert all(list(store.since(count)) == events[count:] for count in range(42))


def test_a_queue_log_that_was_compacted_in_pieces_holds_the_whole_queue(monkeypatch):
    monkeypatch.setattr("poolemu.emulator.daemons.schedd.queue._SPARE_RECORDS", -20)
    monkeypatch.setattr("poolemu.emulator.daemons.schedd.queue._JOBS_A_RECORD", 2)
    pool = player.play(scenario(job=jobs(5), until=30), "memory").pool
    [host] = pool.submit_hosts
    assert len(host.records("job_queue.log")) == 4  # three pieces, and the last change
    assert len(pool.queue(host)) == 5
    assert pool.stored_queue(host) == pool.queue(host)


async def test_a_job_that_has_ended_is_freed_without_a_search_for_garbage():
    def held():
        kinds = Counter(type(one).__name__ for one in gc.get_objects())
        return [kinds[name] for name in ("Shadow", "Starter", "Connection")]

    one_by_one = scenario(job=jobs(12), nodes=({"cpus": 1},), program={"seconds": 100})
    async with player.open_player(one_by_one, "memory") as playing:
        await playing.play(one_by_one.steps[0])
        gc.disable()
        try:
            await playing.advance(250)
            before = held()
            await playing.advance(850)
            assert held() == before
        finally:
            gc.enable()


def test_a_detailed_journal_says_when_it_stopped_keeping_messages(monkeypatch):
    monkeypatch.setattr("poolemu.emulator.journal.recorder.MOST_MESSAGES", 20)
    kept = player.play(scenario(), "memory", detailed=True).pool.journal
    delivered = [message for message in kept.of(journal.MessageSent) if message.fate == "delivered"]
    assert (len(delivered), delivered[-1].at) == (20, kept.messages_until)


def test_the_summary_of_a_large_run_does_not_play_it_again_and_why_does(monkeypatch):
    monkeypatch.setattr(record, "_MOST_MESSAGES_REPLAYED", 0)
    report = reports.Report(play(job=jobs(1, request_memory="1 TB")))
    assert "Memory" in report.why("1.0")
    monkeypatch.delattr(record.Record, "revisit")
    assert "`poolemu why` on job 1.0" in " ".join(report.summary().split())


def test_ruling_out_slots_by_size_changes_no_run(monkeypatch):
    indexed = play(job=DIFFERING)
    assert all(math.inf not in sizes.room_of(slot) for slot in indexed.pool.live_slots())
    monkeypatch.setattr(sizes, "_REQUIREMENTS", "no slot has this")
    assert play(job=DIFFERING).digest == indexed.digest


def test_idle_jobs_come_by_priority_and_age_and_only_those_that_fit(monkeypatch):
    monkeypatch.setattr(lineup, "_BLOCK", 2)
    slot = play(until=1).pool.live_slots()[0] | {"Memory": 20}
    draw, ads, waiting = random.Random(0), {}, set()
    idle = IdleJobs(ads)
    for _ in range(500):
        job = f"1.{(proc := draw.randrange(40))}"
        idle.discard(job)
        waiting.discard(job)
        if draw.random() < 0.7:
            wants = {"JobPrio": draw.randrange(3), "RequestMemory": draw.randrange(60)}
            ads[job] = {"ClusterId": 1, "ProcId": proc, "User": "a@b"} | wants
            idle.put(job)
            waiting.add(job)
        firsts = {}
        for job in sorted(waiting, key=lambda job: (-ads[job]["JobPrio"], ads[job]["ProcId"])):
            firsts.setdefault((ads[job]["JobPrio"], ads[job]["RequestMemory"]), job)
        assert [group.first()[2] for group in idle.of("a@b")] == list(firsts.values())
        fitting = [job for (_, memory), job in firsts.items() if memory <= 20]
        assert [group.first()[2] for group in idle.small_enough("a@b", slot)] == fitting


def test_a_submit_that_cannot_fit_in_memory_is_refused_with_the_figures(monkeypatch):
    assert 2**20 < headroom.free_bytes() < math.inf
    monkeypatch.setattr(headroom, "free_bytes", lambda: 200 * 2**20)
    with pytest.raises(BadInput, match=r"20,000 more jobs need about \d+ MiB, and 200 MiB are free"):
        play(job=jobs(20_000))


def test_progress_gives_the_time_left_is_erased_and_changes_no_run():
    terminal, ticks = io.StringIO(), iter(range(10**6))
    token = pace.LISTENER.set(ProgressLine(terminal, lambda: next(ticks)))
    try:
        watched = play(job=jobs(4))
    finally:
        pace.LISTENER.reset(token)
    *lines, last = terminal.getvalue().split("\r\x1b[K")
    assert any("50%, about" in line and line.endswith("2 of 4 jobs ended") for line in lines)
    assert (last, watched.digest) == ("", play(job=jobs(4)).digest)
