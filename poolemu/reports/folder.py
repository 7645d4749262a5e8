"""The folder that `--out` fills: the journal, the logs, the jobs' files and the final ads."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import msgspec

from ..emulator import codes, journal
from ..emulator.atomic import remove_output, write_atomically
from ..emulator.classads.ads import long_form
from ..emulator.codes import MODEL_VERSION
from ..emulator.jobs.userlog import format_event
from ..emulator.text import plain
from ..emulator.world.files import ROOT, ModelFiles
from ..properties.running.outcome import Outcome
from ..properties.scenarios.loading import save_trace
from ..properties.scenarios.scenario import Trace
from .logs import daemon_logs
from .out_folder import INVENTORY, earlier_files
from .record import Record, headline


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


def _place(kind: str, host: str, path: str) -> str:
    """Return the path within the folder for a host's file. No name in a trace can lead out of the folder."""
    inside = plain(posixpath.normpath(f"/{path}").lstrip("/").replace("\0", "%00"))
    return f"{kind}/{quote(host, safe='').replace('..', '%2E%2E')}/{inside}"


def _contents(record: Record) -> Iterator[tuple[str, bytes]]:
    pool = record.pool
    yield "journal.jsonl", msgspec.json.Encoder().encode_lines(pool.journal.events)
    yield "jobs.ads", plain("".join(f"{long_form(ad)}\n" for ad in record.jobs.values())).encode()
    yield "slots.ads", plain("".join(f"{long_form(ad)}\n" for ad in pool.live_slots())).encode()
    for (name, file), text in daemon_logs(pool).items():
        yield _place("logs", name, file), text.encode()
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
    logs: defaultdict[str, list[str]] = defaultdict(list)
    events: list[journal.JobEvent | journal.ClusterEvent] = [
        *record.of(journal.ClusterEvent),
        *record.of(journal.JobEvent),
    ]
    for event in sorted(events, key=lambda event: (event.at, event.code == codes.CLUSTER_REMOVE)):
        name, text = journal.JobName.parse(event.job).host, format_event(event)
        logs[_place("logs", name, "EventLog")].append(text)
        if event.log:
            logs[_place("files", name, event.log)].append(text)
    for name, texts in logs.items():
        yield name, "".join(texts).encode()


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
