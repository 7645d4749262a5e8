"""The folder that `--out` fills: the journal, the logs, the jobs' files and the final ads."""

import functools
import heapq
import itertools
import json
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

import msgspec

from ..emulator import codes, journal
from ..emulator.classads.ads import long_form
from ..emulator.codes import MODEL_VERSION
from ..emulator.jobs.userlog import format_event
from ..emulator.storage.atomic import remove_output, write_atomically
from ..emulator.text import plain
from ..emulator.world.files import ROOT, ModelFiles
from ..properties.running.outcome import Outcome
from ..properties.scenarios.loading import save_trace
from ..properties.scenarios.scenario import Trace
from .logs import daemon_logs
from .out_folder import INVENTORY, earlier_files
from .record import Record, headline
from .texts import Texts


def save_run(outcome: Outcome, folder: Path, about: str = "") -> Path:
    """Write the run's trace into the folder, and return the file's path."""
    violation = headline(outcome, about)
    trace = Trace(outcome.scenario, MODEL_VERSION, outcome.digest, violation)
    return save_trace(trace, folder, violation.property if violation else "trace")


def write_files(record: Record, folder: Path) -> None:
    """Write the run's journal, logs and ads, and remove those of an earlier run into the same folder."""
    files = dict(_contents(record))
    for name in earlier_files(folder):
        if name not in files:
            remove_output(folder / name)
    write_atomically(folder / INVENTORY, json.dumps(list(files)).encode())
    for name, data in files.items():
        write_atomically(folder / name, data)


@functools.lru_cache(maxsize=256)
def _place(kind: str, host: str, path: str) -> str:
    """Return the path within the folder for a host's file. No name in a trace can lead out of the folder."""
    inside = plain(posixpath.normpath(f"/{path}").lstrip("/").replace("\0", "%00"))
    return f"{kind}/{quote(host, safe='').replace('..', '%2E%2E')}/{inside}"


def _journal_lines(record: Record) -> Iterator[bytes]:
    encoder, events = msgspec.json.Encoder(), iter(record.pool.journal.events)
    while some := list(itertools.islice(events, 1024)):
        yield encoder.encode_lines(some)


def _contents(record: Record) -> Iterator[tuple[str, bytes | Iterable[bytes]]]:
    """Yield each file's name and its data. The large ones come in pieces, which are made as they are read."""
    pool = record.pool
    yield "journal.jsonl", _journal_lines(record)
    yield "jobs.ads", (plain(f"{long_form(ad)}\n").encode() for ad in record.jobs.values())
    yield "slots.ads", (plain(f"{long_form(ad)}\n").encode() for ad in pool.live_slots())
    for (name, file), log in daemon_logs(pool).items():
        yield _place("logs", name, file), log
    for host in pool.hosts.values():
        assert isinstance(host.files, ModelFiles)
        for path, data in _written(host.files, "/", host.spec.mounts):
            yield _place("files", host.name, path), data
    for job in record.jobs:
        host = record.submit_host(job)
        assert isinstance(host.files, ModelFiles)
        for path in record.path(job, "Out"), record.path(job, "Err"):
            if content := host.files.peek(path):
                yield _place("files", host.name, path), content.data
    logs = Texts[str]()
    of_clusters = sorted(record.of(journal.ClusterEvent), key=_logging_order)
    streams: list[Iterable[journal.JobEvent | journal.ClusterEvent]]
    streams = [of_clusters, record.stream(journal.JobEvent)]
    for event in heapq.merge(*streams, key=_logging_order):
        name, text = journal.JobName.parse(event.job).host, format_event(event)
        logs[_place("logs", name, "EventLog")].write(text)
        if event.log:
            logs[_place("files", name, event.log)].write(text)
    yield from logs.items()


def _logging_order(event: journal.JobEvent | journal.ClusterEvent) -> tuple[float, bool]:
    return event.at, event.code == codes.CLUSTER_REMOVE


def _written(files: ModelFiles, folder: str, mounts: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
    """Yield the files that programs wrote on this host's own disks. A file that a scenario only declares has
    no data, and is left out.
    """
    for name in files.listdir(folder, ROOT):
        path = posixpath.join(folder, name)
        if content := files.peek(path):
            if content.data:
                yield path, content.data
        elif path not in mounts:
            yield from _written(files, path, mounts)
