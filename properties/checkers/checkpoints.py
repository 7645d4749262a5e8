"""The property that a job never goes back behind a checkpoint that the submit host has committed."""

import posixpath

from ...emulator import journal
from ...emulator.jobs.checkpoints import transfers_at_eviction
from ...emulator.messages import claims
from ...emulator.world.network import Sent
from ...emulator.world.programs import PROGRESS_FILE
from ...emulator.world.rules import FileAltered, fingerprint
from ..base import Property
from ..running.observer import schedd_of, short_name


class CheckpointsKept(Property, name="checkpoints-kept"):
    """Each new start of a job goes on from its last committed checkpoint."""

    def __init__(self) -> None:
        # Seconds of work, by job and host. Only a declared program tells how much work it has done.
        self._aims: dict[tuple[str, str], float] = {}  # done when the running program next exits
        self._saved: dict[tuple[str, str], float] = {}  # recorded in the sandbox's progress file
        self._committed: dict[str, tuple[float, journal.CheckpointCommitted]] = {}  # by job
        self._progress: dict[tuple[str, str], str] = {}  # the fingerprint of the last progress file written
        self._uploaded: dict[tuple[str, str], tuple[float, str]] = {}  # those two, as they were last sent
        self._written: dict[str, str] = {}  # by job: that of its committed progress file, as it was written
        self._damaged: set[str] = set()  # those of the progress files that a fault changed in transfer

    def on_altered(self, event: FileAltered) -> None:
        if event.name == PROGRESS_FILE:
            self._damaged.add(event.before)

    def on_start(self, event: journal.ProgramStarted) -> None:
        if event.seconds is None:
            return
        run = event.job, event.host
        self._aims[run] = event.resumed_s + event.seconds
        if event.restart:
            return
        self._saved.pop(run, None)
        self._uploaded.pop(run, None)
        if event.job in self._committed and event.seconds:
            self.checked()
            kept_s, commit = self._committed[event.job]
            if event.resumed_s < kept_s - 1e-6:
                del self._committed[event.job]
                self._lost(event, kept_s, commit)

    def on_exit(self, event: journal.ProgramExited) -> None:
        run = event.job, event.host
        aim_s = self._aims.pop(run, None)
        progress = event.written.get(posixpath.join(event.cwd, PROGRESS_FILE))
        if aim_s is not None and event.checkpoint and progress is not None:
            self._saved[run], self._progress[run] = aim_s, fingerprint(progress)

    def on_upload(self, sent: Sent[claims.OutputFiles]) -> None:
        """An upload may arrive late, when the program has gone on and saved more."""
        if self._saved:
            slot = self.observer.placements.slots.get(f"{sent.label}@{self.pool.hosts[sent.source].fqdn}")
            if slot and (run := (slot.job, sent.source)) in self._saved:
                self._uploaded[run] = self._saved[run], self._progress[run]

    def on_commit(self, event: journal.CheckpointCommitted) -> None:
        saved_s, written = self._uploaded.get((event.job, event.host), (None, ""))
        _, earlier = self._committed.get(event.job, (0, event))
        # A transfer at an eviction may leave out the file that the checkpoints carry, and promises no more.
        ad = self.observer.ad(event.job)
        named = PROGRESS_FILE in str(ad.get("TransferCheckpoint", PROGRESS_FILE))
        carried = PROGRESS_FILE in earlier.files or (named and transfers_at_eviction(ad))
        if saved_s is not None and (PROGRESS_FILE in event.files or not carried):
            self._committed[event.job] = saved_s, event
            self._written[event.job] = written

    def on_left(self, event: journal.JobLeft) -> None:
        self._committed.pop(event.job, None)
        self._written.pop(event.job, None)

    def _lost(
        self, start: journal.ProgramStarted, kept_s: float, commit: journal.CheckpointCommitted
    ) -> None:
        home = schedd_of(start.job, self.pool).name
        message = (
            f"Job {short_name(start.job, self.pool)} committed a checkpoint after {kept_s:,.0f} s of work, "
            f"but went on from {start.resumed_s:,.0f} s when it next started, on {start.host}."
        )
        known = ""
        if PROGRESS_FILE in commit.files and self._written[start.job] in self._damaged:
            known = "checkpoint-corrupted"
            message += " The checkpoint was damaged on its way, and nothing noticed."
            advice = "Have the program keep a checksum in each checkpoint, and the checkpoint before it."
        elif PROGRESS_FILE in commit.files:
            advice = f"Check that nothing on {home} cleans the spool while a job is in the queue."
        else:
            message += f" The checkpoint did not include the program's file {PROGRESS_FILE}."
            advice = f"Name {PROGRESS_FILE} in transfer_checkpoint_files."
        self.fail(message, [start.job], [start.host, home], advice, known)
