"""The properties that a program's end is recorded truly, and has the consequence that its job asks for."""

import math
from typing import NamedTuple

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import evaluate, is_true, number, reads_clock, references
from ...emulator.jobs import queue_log
from ...emulator.journal.subscriptions import only
from ...emulator.messages import queue
from ...emulator.world.network import Sent
from ..base import Property
from ..running.observer import schedd_of
from ..running.placements import Placement, RunEnded
from ..running.troubles import BLOCKED_S, OF_A_RUN
from .expressions import A_DAEMONS_BUG, MOVES_IN_A_RUN

_OF_EXIT = ("ExitBySignal", "ExitSignal", "ExitCode")


def _status_in(ad: Ad) -> float | None:
    """Return the exit code that the ad records, or minus the signal."""
    if ad.get("ExitBySignal") is True:
        return -number(ad["ExitSignal"]) if "ExitSignal" in ad else None
    return ad.get("ExitCode")


def _runs_on_a_slot(ad: Ad) -> bool:
    return ad["JobUniverse"] == 5 and not ad.get("IsNoopJob")


def _words(status: float | None) -> str:
    return "no status" if status is None else f"signal {-status}" if status < 0 else f"exit code {status}"


class ExitStatusTrue(Property, name="exit-status-true"):
    """A job completes only if its program ended by itself, and the log, queue and history have its status."""

    def __init__(self) -> None:
        # By job: how its programs ended by themselves since it was last sent out. A partition allows two.
        self._statuses: dict[str, list[int]] = {}
        # The programs that have ended while their starters live: the job by slot, and the statuses by both.
        self._job_on: dict[str, str] = {}
        self._with_starter: dict[str, dict[str, int]] = {}

    @only(daemon="starter")
    def on_daemon(self, event: journal.DaemonExited) -> None:
        self._forget(f"{event.label}@{self.pool.hosts[event.host].fqdn}")

    def _forget(self, slot: str) -> None:
        if (job := self._job_on.pop(slot, None)) is not None:
            del self._with_starter[job][slot]
            if not self._with_starter[job]:
                del self._with_starter[job]

    def on_end(self, event: RunEnded) -> None:
        # A real program may end by itself in the instant in which it is signalled.
        if not event.exit.out_of_memory and (event.by_itself or event.exit.status >= 0):
            job, slot = event.exit.job, event.exit.slot
            self._statuses.setdefault(job, []).append(event.exit.status)
            self._forget(slot)
            self._job_on[slot] = job
            self._with_starter.setdefault(job, {})[slot] = event.exit.status

    @only(code=(codes.TERMINATED, codes.EVICTED))
    def on_event(self, event: journal.JobEvent) -> None:
        if event.data.get("status") is not None:
            self._judge(event.job, event.data["status"], f"event {event.code:03} of its log")

    def on_status(self, event: journal.JobStatusChanged) -> None:
        ad = self.observer.queued(event.job)
        if event.new == codes.COMPLETED and ad is not None:
            self._judge(event.job, _status_in(ad), "the queue")
        elif (
            event.new == codes.RUNNING
            and event.old == codes.IDLE
            and (ad is not None)
            and ad.get("TerminationPending") is not True
        ):
            # A restarted schedd may yet reconnect to the starter of an earlier run, and take its result.
            if waiting := self._with_starter.get(event.job):
                self._statuses[event.job] = list(waiting.values())
            else:
                self._statuses.pop(event.job, None)

    def on_left(self, event: journal.JobLeft) -> None:
        record = schedd_of(event.job, self.pool).records(queue_log.HISTORY).last("GlobalJobId", *_OF_EXIT)
        if (
            event.ad["JobStatus"] == codes.COMPLETED
            and record
            and record["GlobalJobId"] == event.ad["GlobalJobId"]
        ):
            self._judge(event.job, _status_in(record), "the history")
        self._statuses.pop(event.job, None)

    def _judge(self, job: str, recorded: float | None, where: str) -> None:
        self.checked()
        statuses = self._statuses.get(job, [])
        if recorded not in statuses and _runs_on_a_slot(self.observer.ad(job)):
            truth = f"ended with {_words(statuses[-1])}" if statuses else "did not run to its end"
            message = (
                f"The program of job {self.observer.name(job)} {truth}, but {where} has {_words(recorded)}."
            )
            self.fail(message, [job], [schedd_of(job, self.pool).name], A_DAEMONS_BUG)


class _Due(NamedTuple):
    run: Placement
    status: int  # that the job should take next
    why: str
    hold_code: int = 0


class ExitPolicyObeyed(Property, name="exit-policy-obeyed"):
    """A job that ends is completed, held or run again, as on_exit_*, max_retries and its memory say."""

    def __init__(self) -> None:
        self._due: dict[str, _Due] = {}
        self._edited_at: dict[str, float] = {}  # by submit host

    def on_edit(self, sent: Sent[queue.JobsEdited]) -> None:
        self._edited_at[sent.source] = sent.at

    def on_end(self, event: RunEnded) -> None:
        run, ad, status = event.run, event.run.launch.ad, event.exit.status
        if event.exit.out_of_memory:
            # A starter that is evicting its job takes the kill for its own.
            slot = self.observer.placements.slots.get(run.launch.slot)
            if event.by_itself and not (slot and slot.state.startswith("Preempting")):
                self._due[run.job] = _Due(
                    run, codes.HELD, "it ran out of memory", codes.Hold.JobOutOfResources
                )
        elif (
            event.by_itself
            and "SuccessCheckpointExitCode" not in ad
            and (due := self._verdict(run, status)) is not None
        ):
            self._due[run.job] = due

    def on_transformed(self, event: journal.JobTransformed) -> None:
        if any(name.lower().startswith("request") for name in event.changed):
            self._spare_the_hold(event.job)

    def on_cool_down(self, event: journal.CoolDownBegan) -> None:
        self._spare_the_hold(event.job)

    def _spare_the_hold(self, job: str) -> None:
        """A job that ran out of memory becomes idle if it gets a larger request, or cools down."""
        if (due := self._due.get(job)) and due.hold_code == codes.Hold.JobOutOfResources:
            self._due[job] = _Due(due.run, codes.IDLE, "it was to be tried again after it ran out of memory")

    def _verdict(self, run: Placement, status: int) -> _Due | None:
        """Return what the job's own expressions say, or None if they read what only the shadow knows."""
        ad = run.launch.ad
        hold, remove = ad.get("OnExitHold", False), ad.get("OnExitRemove", True)
        if hold is not False or remove is not True:
            if self._edited_at.get(run.hosts[1], -math.inf) >= run.activated_at - BLOCKED_S:
                return None
            known: Ad = {"ExitBySignal": status < 0, "ExitSignal" if status < 0 else "ExitCode": abs(status)}
            known |= {name: number(ad.get(name)) + 1 for name in ("NumJobStarts", "NumJobCompletions")}
            ad = ad | known
            for value in hold, remove:
                names = [found.name for found in references(value, ad) if "exit" not in found.name.lower()]
                if reads_clock(value, ad) or any(MOVES_IN_A_RUN.search(n) for n in names if n not in known):
                    return None
        ended = f"its program ended with {_words(status)}"
        if is_true(evaluate(hold, ad)):
            return _Due(run, codes.HELD, f"{ended} and OnExitHold is true", codes.Hold.JobPolicy)
        if not number(evaluate(remove, ad), 1):
            return _Due(run, codes.IDLE, f"{ended} and OnExitRemove is false")
        return _Due(run, codes.COMPLETED, ended)

    def on_status(self, event: journal.JobStatusChanged) -> None:
        if event.new in (codes.RUNNING, codes.SUSPENDED, codes.TRANSFERRING_OUTPUT):
            if event.old == codes.IDLE:
                self._due.pop(event.job, None)
            return
        if (due := self._due.pop(event.job, None)) is None:
            return
        observer, code = self.observer, event.hold[0] if event.hold else 0
        self.checked()
        if (event.new, code) == (due.status, due.hold_code):
            return
        orders = observer.orders.of_job(event.job)
        if due.hold_code == codes.Hold.JobOutOfResources:
            orders = [order for order in orders if order.haste != "optional"]
        if orders or event.old == codes.IDLE:
            return
        if not self.exempt(observer.troubles.find(due.run.hosts, due.run.activated_at - BLOCKED_S, OF_A_RUN)):
            became, should = (codes.STATUS_NAMES[status].lower() for status in (event.new, due.status))
            message = (
                f"Job {observer.name(event.job)} became {became}{f' with code {code}' * bool(code)}, and not "
                f"{should}{f' with code {due.hold_code:d}' * bool(due.hold_code)}, though {due.why}."
            )
            self.fail(message, [event.job], due.run.hosts, A_DAEMONS_BUG)

    def on_left(self, event: journal.JobLeft) -> None:
        self._due.pop(event.job, None)
