"""The property that the submitter of a completed job finds what its program wrote."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeGuard

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.jobs.expansion import expanded
from ...emulator.jobs.jobad.transfer import URL, listed, remaps
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.world.files import Content
from ...emulator.world.programs import NULL
from ..base import Property
from ..running.observer import peek, schedd_of, short_name, stream_path


def _cluster(job: str) -> str:
    return job.rpartition(".")[0]


def _in_sandbox(ad: Ad, run: journal.ProgramExited) -> bool:
    iwd: str = ad["Iwd"]
    return posixpath.normpath(run.cwd) != posixpath.normpath(iwd)


def _promised(ad: Ad, run: journal.ProgramExited) -> Iterator[tuple[str, bytes]]:
    """Yield each path on the submit host that should hold output of the run, with the bytes."""
    sandboxed = _in_sandbox(ad, run)
    renamed = remaps(ad["TransferOutputRemaps"]) if sandboxed and "TransferOutputRemaps" in ad else {}
    for attribute, source in ("Out", run.stdout), ("Err", run.stderr):
        path = stream_path(ad, attribute)
        if path and source in run.written and (not sandboxed or ad.get(f"Transfer{attribute}", True)):
            target = renamed.get(ad[attribute], path)
            if not URL.match(target):
                yield posixpath.join(ad["Iwd"], target), run.written[source]
    if sandboxed and run.status != ad.get("JobSuccessExitCode", run.status):
        return
    for source, data in run.written.items():
        if source in (run.stdout, run.stderr) or not source.startswith(run.cwd + "/"):
            continue
        if not sandboxed:
            yield source, data
        elif name := _name_at_home(ad, posixpath.relpath(source, run.cwd), renamed):
            yield posixpath.join(ad["Iwd"], name), data


def _name_at_home(ad: Ad, name: str, renamed: dict[str, str]) -> str | None:
    """Return a sandbox file's name on the submit host, or None if the file is not to come back."""
    if "TransferOutput" in ad:
        wanted = name in map(posixpath.normpath, listed(ad["TransferOutput"]))
    else:
        wanted = "/" not in name
    base = name if ad.get("PreserveRelativePaths") else posixpath.basename(name)
    target = renamed.get(base, base)
    return target if wanted and not URL.match(target) else None


def _tells_of_a_writer(event: journal.Event) -> TypeGuard[journal.JobStatusChanged | journal.ProgramExited]:
    if isinstance(event, journal.ProgramExited):
        return not event.checkpoint
    return isinstance(event, journal.JobStatusChanged) and event.new == codes.RUNNING


class OutputReturned(Property, name="output-returned"):
    """When a job completes, its output is on the submit host, byte for byte."""

    def __init__(self) -> None:
        # A cut can leave one job running in two places, and either run may be the one that counts.
        self._runs: dict[str, list[journal.ProgramExited]] = {}
        self._read = 0  # how many of the journal's events the next index covers
        self._writers: defaultdict[tuple[str, str], defaultdict[str, dict[str, None]]]
        self._writers = defaultdict(lambda: defaultdict(dict))  # by submit host and path, then by cluster

    def on_exit(self, event: journal.ProgramExited) -> None:
        if event.checkpoint:
            return
        runs = self._runs.get(event.job)
        self._runs[event.job] = [event, *(run for run in runs if run.host != event.host)] if runs else [event]

    @only(new=codes.COMPLETED)
    def on_status(self, event: journal.JobStatusChanged) -> None:
        self._judge(event.job, self.observer.ad(event.job))

    def on_left(self, event: journal.JobLeft) -> None:
        if event.ad["JobStatus"] == codes.COMPLETED:
            self._judge(event.job, event.ad)
        self._runs.pop(event.job, None)

    def _judge(self, job: str, ad: Ad) -> None:
        runs = self._runs.pop(job, None)
        if not runs or "OutputDestination" in ad:
            return
        home = schedd_of(job, self.pool)
        if filled := expanded(ad):
            ad = ad | filled
        for name, source in ("Out", runs[0].stdout), ("Err", runs[0].stderr):
            if source == NULL and (path := stream_path(ad, name)) and posixpath.normpath(path) != NULL:
                message = f"Job {short_name(job, self.pool)} completed, but its {name} went to {NULL}."
                self.fail(message, [job], [runs[0].host, home.name], "Run the job again.")
        first = None
        for run in [run for run in runs if run.written] or runs:
            promised, corrupted = list(_promised(ad, run)), None
            for path, data in promised:
                found = peek(home, path)
                if (found.data if found else b"") == data:
                    continue
                if found and self.observer.troubles.corruption(data, found.data):
                    corrupted = path
                elif not self._resubmitted(job, path, run, found):
                    first = first or (run, path, data)
                    break
            else:
                self.checked(bool(promised))
                if corrupted:
                    self._corrupted(job, corrupted, run)
                return
        assert first is not None
        self._lost(job, ad, *first)

    def _corrupted(self, job: str, path: str, run: journal.ProgramExited) -> None:
        home = schedd_of(job, self.pool).name
        message = (
            f"Job {short_name(job, self.pool)} completed, but {path} on {home} is not what it wrote on "
            f"{run.host}: the file was damaged on its way, and nothing noticed."
        )
        advice = "Have the job write a checksum of its output, and compare it before you use the output."
        self.fail(message, [job], [run.host, home], advice, "output-corrupted")

    def _resubmitted(self, job: str, path: str, run: journal.ProgramExited, found: Content | None) -> bool:
        """Whether a job of another cluster writes the same path, as when a submit file is used twice."""
        # Only a job that writes in place empties the file when it starts.
        if found is None or (not found.data and _in_sandbox(self.observer.ads[job], run)):
            return False
        return any(_cluster(other) != _cluster(job) for other in self._sharers(job, path))

    def _lost(self, job: str, ad: Ad, run: journal.ProgramExited, path: str, data: bytes) -> None:
        home, node = schedd_of(job, self.pool), self.pool.host(run.host)
        found = peek(home, path)
        state = "does not exist" if found is None else "has other bytes" if found.data else "is empty"
        message = (
            f"Job {short_name(job, self.pool)} completed, and wrote {len(data):,} bytes on {node.name}, "
            f"but {path} on {home.name} {state}."
        )
        known = ""
        left = peek(node, path)
        if not _in_sandbox(ad, run) and left is not None and left is not found and left.data == data:
            known = "unshared-path"
            message += f" The output is at that path on {node.name}, which does not share it."
            advice = "Set should_transfer_files = YES, or write to a folder that both hosts mount."
        elif others := self._sharers(job, path):
            message += f" Job {short_name(others[0], self.pool)} writes to the same file."
            advice = "Put $(Cluster) and $(Process) into the file's name."
        else:
            advice = "Do not trust the exit code alone: check the file, and run the job again."
        self.fail(message, [job], [node.name, home.name], advice, known)

    def _sharers(self, job: str, path: str) -> list[str]:
        """Return the other jobs that were sent out to write that path, one of each cluster.

        The index of writers is brought up to date here, so a run with no mismatch never builds it.
        """
        events = self.pool.journal.events
        for event in filter(_tells_of_a_writer, events.since(self._read)):
            ad = self.observer.ads[event.job]
            ad = ad | expanded(ad)
            paths = [stream_path(ad, "Out"), stream_path(ad, "Err")]
            if isinstance(event, journal.ProgramExited):
                paths = [target for target, _ in _promised(ad, event)]
            for target in filter(None, paths):
                writers = self._writers[JobName.parse(event.job).host, posixpath.normpath(target)]
                writers[_cluster(event.job)][event.job] = None
        self._read = len(events)
        clusters = self._writers[JobName.parse(job).host, posixpath.normpath(path)].values()
        others = (next((other for other in jobs if other != job), "") for jobs in clusters)
        return list(filter(None, others))
