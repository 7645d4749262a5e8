"""The property that a job's lease carries its run through a short outage."""

import math

import attrs

from ...emulator import codes, journal
from ...emulator.classads.evaluation import attribute, number
from ...emulator.journal.subscriptions import only
from ...emulator.messages import claims
from ...emulator.world.network import Sent
from ...faults import FaultBegan, FaultHealed, FaultTookEffect
from ...faults.network import Sides
from ..base import Property
from ..running.observer import host_of, schedd_of, short_name
from ..running.placements import ProgramOusted

# An outage ends "well within" the lease if it takes this share of it. The lease was last renewed up to a
# third of its length before, and the shadow's attempts to reconnect come further and further apart.
WELL_WITHIN = 0.4
_FIRST_PAUSE_S = 8
_RESTART = "a schedd restart"
_COSTLY = frozenset({"network", "speed", "clock"})
_OF_ONE_MESSAGE = ("socket-close", "message-loss", "latency")
_ENDINGS = (
    codes.EVICTED, codes.TERMINATED, codes.SHADOW_EXCEPTION, codes.ABORTED, codes.JOB_HELD,
    codes.RECONNECT_FAILED,
)  # fmt: skip


@attrs.define
class _Trouble:
    """A fault, or a daemon's death, that touched these hosts, or every host if none is named.

    `outage` describes the trouble if it is of a kind that a lease should cover, and is otherwise empty.
    """

    start: float
    hosts: tuple[str, ...]
    outage: str = ""
    end: float = math.inf
    cut: Sides | None = None  # for a partition, the hosts that it separates
    on_one_line: bool = False  # it struck one message, between `hosts`
    clock_only: bool = False  # it set a clock, and only the schedd dates a lease by its clock

    def touches(self, node: str, submit: str) -> bool:
        if self.cut is not None:
            return self.cut.separate(node, submit)
        if self.on_one_line:
            return set(self.hosts) <= {node, submit}
        if self.clock_only:
            return submit in self.hosts
        return not self.hosts or node in self.hosts or submit in self.hosts


@attrs.define
class _Stay:
    """One run of a job on a slot, from its event 001 to the event that ends it."""

    start: journal.JobEvent
    end: float = math.inf
    lost: str = ""  # how the run was lost, if it was
    evicted: bool = False  # a user or the machine ended the run, and not because its lease ran out
    checkpointing: bool = False  # the program exited to checkpoint, and has not been restarted
    expired: bool = False  # the machine ended the claim because its lease ran out
    exit: journal.ProgramExited | None = None
    reported: bool = False  # its shadow has answered the starter's report of the exit
    throttled: bool = False  # it waits for a new shadow, from a restarted schedd that paces its starts
    throttled_until: float = -math.inf
    broken: bool = False  # its own starter or shadow was killed, or the starter gave up on the job


class LeaseHonoured(Property, name="lease-honoured"):
    """A cut or a schedd restart that ends well within the lease costs a running job no restart."""

    def __init__(self) -> None:
        self._stays: dict[str, _Stay] = {}
        self._by_slot: dict[str, _Stay] = {}  # the run on each slot, while its starter lives
        self._troubled: list[_Stay] = []
        self._troubles: list[_Trouble] = []
        self._open: dict[int | str, _Trouble] = {}  # by a fault's number, or a dead schedd's host
        self._faults: dict[int, FaultBegan] = {}

    @only(code=(codes.EXECUTE, *_ENDINGS))
    def on_event(self, event: journal.JobEvent) -> None:
        if event.code == codes.EXECUTE:
            self._end(event, "it was started anew")
            # The event is logged also where the program then fails to start.
            if self.observer.placements.find(event.job, event.data["slot"]):
                self._stays[event.job] = self._by_slot[event.data["slot"]] = _Stay(event)
        else:
            # A shadow that is to stop its job, and cannot tell the startd, waits the lease out on purpose.
            failed = event.code == codes.RECONNECT_FAILED and not self.observer.orders.of_job(event.job)
            self._end(event, f"the shadow gave it up ({event.data['reason']})" if failed else "")

    def _end(self, event: journal.JobEvent | journal.JobStatusChanged, lost: str) -> None:
        stay = self._stays.pop(event.job, None)
        if stay is not None and any(
            trouble.outage and trouble.end >= stay.start.at for trouble in self._troubles
        ):
            stay.end, stay.lost = event.at, lost
            self._troubled.append(stay)

    @only(new=(codes.HELD, codes.REMOVED))
    def on_status(self, event: journal.JobStatusChanged) -> None:
        self._end(event, "")

    def on_exit(self, event: journal.ProgramExited) -> None:
        if (stay := self._stays.get(event.job)) and stay.exit is None:
            stay.checkpointing = event.checkpoint
            stay.exit = None if event.checkpoint else event

    def on_restart(self, event: journal.ProgramStarted) -> None:
        if event.restart and (stay := self._stays.get(event.job)):
            stay.checkpointing = False

    @only(state=("Preempting/Vacating", "Preempting/Killing"))
    def on_slot(self, event: journal.SlotChanged) -> None:
        if stay := self._stays.get(event.job):
            stay.evicted |= not stay.expired

    def on_ousted(self, event: ProgramOusted) -> None:
        """A run that a user has asked to vacate is lost with or without an outage."""
        if stay := self._stays.get(event.run.job):
            stay.evicted |= any(one.haste != "optional" for one in self.observer.orders.of_job(event.run.job))

    def on_expiry(self, event: journal.ClaimExpired) -> None:
        if stay := self._stays.get(event.job):
            stay.expired = True

    def on_fault(self, event: FaultBegan) -> None:
        self._faults[event.number] = event

    def on_effect(self, event: FaultTookEffect) -> None:
        began = self._faults[event.number]
        hosts, struck = event.hosts, len(event.hosts) == 2 and event.fault in _OF_ONE_MESSAGE
        if event.cut_from:
            sides = Sides(frozenset(hosts), frozenset(event.cut_from))
            trouble = _Trouble(began.at, hosts, "a cut", cut=sides)
        elif event.fault == "socket-close":
            trouble = _Trouble(event.at, hosts, "a closed connection", on_one_line=struck)
        elif _COSTLY.isdisjoint(event.harms):
            return  # a daemon's death is seen by its exit, and no other harm can cost a run
        else:
            trouble = _Trouble(event.at, hosts, on_one_line=struck, clock_only=event.harms == ("clock",))
        self._troubles.append(trouble)
        if any(fault.name == event.fault for fault in self.observer.faults.in_force()):
            self._open[event.number] = trouble
        else:
            trouble.end = event.at

    def on_healed(self, event: FaultHealed) -> None:
        if trouble := self._open.pop(event.number, None):
            trouble.end = event.at

    @only(daemon=("schedd", "starter", "shadow", "startd"))
    def on_daemon(self, event: journal.DaemonExited) -> None:
        if event.daemon == "schedd" and event.host not in self._open:
            self._open[event.host] = _Trouble(event.at, (event.host,), _RESTART)
            self._troubles.append(self._open[event.host])
        elif event.daemon == "starter":
            if stay := self._by_slot.pop(f"{event.label}@{self.pool.hosts[event.host].fqdn}", None):
                stay.broken |= event.status < 0 and stay.end == math.inf
        elif event.daemon == "shadow" and event.status < 0 and event.host not in self._open:
            if stay := self._stays.get(journal.JobName.text(event.host, event.label)):
                stay.broken = True
        elif event.daemon == "startd":
            self._troubles.append(_Trouble(event.at, (event.host,), end=event.at))

    def on_exit_answered(self, sent: Sent[claims.JobExitReply]) -> None:
        if stay := self._stays.get(journal.JobName.text(sent.source, sent.label)):
            stay.reported = True

    def on_starter_error(self, sent: Sent[claims.StarterError]) -> None:
        if stay := self._by_slot.get(f"{sent.label}@{self.pool.hosts[sent.source].fqdn}"):
            stay.broken |= stay.end == math.inf

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        if trouble := self._open.pop(event.host, None):
            trouble.end = event.at
        jobs = [journal.JobName.text(event.host, id_) for id_ in event.statuses]
        running = [job for job in jobs if "ClaimId" in self.observer.ad(job)]
        delays = self.pool.hosts[event.host].config("schedd").int("JOB_START_DELAY") > 0 or any(
            "NextJobStartDelay" in self.observer.ad(job) for job in running
        )
        for job in running if delays and len(running) > 1 else ():
            if stay := self._stays.get(job):
                stay.throttled = True

    @only(daemon="shadow")
    def on_shadow(self, event: journal.DaemonStarted) -> None:
        if (stay := self._stays.get(journal.JobName.text(event.host, event.label))) and stay.throttled:
            stay.throttled, stay.throttled_until = False, event.at

    def finish(self) -> None:
        for stay in (*self._troubled, *self._stays.values()) if self._troubles else ():
            self._judge(stay)

    def _judge(self, stay: _Stay) -> None:
        job, pool = stay.start.job, self.pool
        hosts = host_of(stay.start.data["slot"], pool).name, schedd_of(job, pool).name
        troubles = [
            trouble
            for trouble in self._troubles
            if trouble.start <= stay.end and trouble.end >= stay.start.at and trouble.touches(*hosts)
        ]
        others = [trouble for trouble in troubles if not trouble.outage]
        if len(others) == len(troubles) or stay.evicted:
            return
        if others or stay.broken:
            self.exempt(stay.lost)
            return
        if stay.exit and stay.exit.status < 0 and stay.exit.at <= min(trouble.start for trouble in troubles):
            return  # the program had been killed before the outage began
        if stay.exit and stay.exit.out_of_memory:
            return
        if stay.checkpointing:
            return  # the starter gave the job up at a checkpoint, as it does when the claim is closing
        lease_s = number(attribute(self.observer.ad(job), "JobLeaseDuration"))
        # Outages less than a lease apart count as one, since the lease may not have been renewed between.
        start = end = -math.inf
        for trouble in sorted(troubles, key=lambda trouble: trouble.start):
            start = trouble.start if trouble.start > end + lease_s else start
            end = max(end, trouble.end)
            if not 0 <= end - start <= WELL_WITHIN * lease_s or not lease_s:
                return
        self.checked()
        if stay.lost:
            self._lost(stay, hosts, troubles, start, end, lease_s)

    def _lost(
        self,
        stay: _Stay,
        hosts: tuple[str, str],
        troubles: list[_Trouble],
        start: float,
        end: float,
        lease_s: float,
    ) -> None:
        job, known = stay.start.job, ""
        gone_at = stay.exit.at if stay.exit and stay.reported else math.inf
        unrecorded = any(trouble.outage == _RESTART and gone_at <= trouble.end for trouble in troubles)
        outage = _RESTART if unrecorded else troubles[-1].outage
        message = (
            f"Job {short_name(job, self.pool)} lost its run on {hosts[0]} to {outage} that lasted "
            f"{end - start:.0f} s, though its lease is {lease_s:g} s: {stay.lost}."
        )
        advice = "A longer job_lease_duration gives the shadow more time."
        config = self.pool.hosts[hosts[0]].config("starter")
        interval_s = config.interval("STARTER_UPDATE_INTERVAL")
        ran_s = start - stay.start.at
        first_s = min(interval_s, config.int("STARTER_INITIAL_UPDATE_INTERVAL"))
        silent_s = ran_s if ran_s <= first_s + 1 else (ran_s - first_s - 1) % interval_s + 1
        if unrecorded:
            known = "exit-not-recorded"
            message += " The starter had reported its exit and gone, but the queue had not been told."
            advice = "Nothing in a config closes this gap: make the job safe to run twice."
        elif stay.throttled_until - start > WELL_WITHIN * lease_s:
            known = "reconnect-delayed"
            message += " Its new shadow had to wait for its turn to start."
            advice = (
                "Lower JOB_START_DELAY or next_job_start_delay, raise JOB_START_COUNT, or lengthen the lease."
            )
        # The shadow doubles its pause between attempts, so the one that succeeds can take twice the outage.
        elif interval_s > lease_s / 3 and silent_s + 2 * (end - start) + _FIRST_PAUSE_S >= lease_s:
            known = "lease-not-renewed"
            message += f" Only the starter's updates renew it, and the last was {silent_s:.0f} s before."
            advice = f"Set job_lease_duration to at least {3 * interval_s}, or lower STARTER_UPDATE_INTERVAL."
        self.fail(message, [job], hosts, advice, known, stay.end)
