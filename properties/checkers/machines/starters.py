"""The property that a starter signals, restarts and reports its program as it should, and keeps its lease."""

import math
import posixpath
import signal

import attrs

from ....emulator import codes, journal
from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import attribute, evaluate, number, reads_clock
from ....emulator.codes import Hold
from ....emulator.config.settings import Config
from ....emulator.messages import claims
from ....emulator.spec import Program
from ...base import Property
from ...running.placements import Placement, ProgramOusted, RunBegan, RunEnded
from ...running.troubles import DELAYS
from ..lapses import lapse
from . import policy
from .moves import HAMPERS
from .records import VACATING, Job, Machine, Slot, SlotMoves, StartdAnswers, StartdAsked, StarterTalks
from .tracker import Startds

_IN_FLIGHT_S = 0.01  # a message that was sent so shortly before its shadow went may not have arrived


@attrs.define
class _Run:
    """What has become of one starter's program. It is launched again after each checkpoint."""

    machine: Machine
    slot: Slot
    job: Job
    heard_at: float  # when the starter last had to do with its shadow
    heard_before: float = -math.inf  # the time before that
    launches: list[Placement] = attrs.Factory(list)
    worked_s: float = 0  # by the launches that have ended
    ended: RunEnded | None = None  # of the last launch
    killed_at: float = math.inf
    asked_to_hold: bool = False  # the program got the signal for a hold
    reported_at: float = -math.inf  # the last periodic report
    lost_at: float | None = None  # since when it has had no shadow
    was_alone: bool = False
    reconnecting: bool = False
    closing: bool | None = None  # what the startd said after the last checkpoint
    gave_up: bool = False


def _soft_signal(ad: Ad, held: bool) -> int | None:
    """hold_kill_sig serves a hold by the startd. Other evictions use remove_kill_sig, or else kill_sig."""
    names = ("HoldKillSig",) if held else ("RemoveKillSig", "KillSig")
    value = next((ad[name] for name in names if name in ad), "SIGTERM")
    return value if type(value) is int else signal.Signals.__members__.get(str(value).upper())


def _memory_limit_mib(config: Config, launch: journal.ProgramLaunched) -> float | None:
    kind, rule = (
        config.text("CGROUP_MEMORY_LIMIT_POLICY") or "hard",
        config.expr("CGROUP_HARD_MEMORY_LIMIT_EXPR"),
    )
    if (
        not config.text("BASE_CGROUP")
        or kind not in ("hard", "custom")
        or (kind == "custom" and rule is None)
    ):
        return math.inf
    if kind == "hard" or rule is None:
        return number(launch.slot_ad["Memory"])
    if reads_clock(rule, launch.slot_ad, launch.ad) or "random" in str(rule).lower():
        return None
    return max(0, int(number(evaluate(rule, launch.slot_ad, launch.ad)))) or math.inf


class StarterDutiesDone(Property, name="starter-duties-done", small=True):
    """A starter signals and restarts its program on time, reports it truly, and waits out just its lease."""

    _needs = (Startds,)

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}  # by slot
        self._visited: dict[str, list[str]] = {}  # by job: the hosts on which it has run
        self._checks_by_line: dict[int, _Run] = {}  # the starters that have asked whether to restart

    def _run(self, host: str, slot: str) -> _Run | None:
        """Return the record of the slot's starter, if that is followed."""
        if (found := self.observer.shared(Startds).slot(host, slot)) is None or (job := found[1].job) is None:
            return None
        if slot not in self._runs or self._runs[slot].job is not job:
            self._runs[slot] = _Run(*found, job, job.began_at)
        return self._runs[slot]

    def on_launch(self, event: RunBegan) -> None:
        launch = event.run.launch
        if (run := self._run(launch.host, launch.slot)) is None:
            return
        self.checked()
        if run.launches and run.closing:
            self._broken(run, "restarted its program after a checkpoint, though its claim is closing", DELAYS)
        elif (
            run.launches and run.closing is None and run.job.config.bool("CHECK_REACTIVATE_AFTER_CHECKPOINT")
        ):
            self._broken(run, "restarted its program without asking the startd", DELAYS)
        if _memory_limit_mib(run.job.config, launch) not in (None, launch.memory_limit_mib):
            self._broken(run, f"gave its program a memory limit of {launch.memory_limit_mib:g} MiB")
        run.launches.append(event.run)
        run.ended = run.closing = None

    def on_asked(self, event: StartdAsked) -> None:
        if isinstance(event.message, claims.ReactivateClaimCheck):
            slot = event.machine.by_claim_id.get(event.message.claim_id)
            if slot and (run := self._run(event.machine.host.name, slot.name)):
                run.closing, self._checks_by_line[event.line] = False, run

    def on_answer(self, event: StartdAnswers) -> None:
        if (run := self._checks_by_line.pop(event.line, None)) and isinstance(
            event.message, claims.DeactivateReply
        ):
            run.closing = event.message.closing
            if self.observer.troubles.find([run.machine.host.name], event.at - 60, DELAYS):
                run.closing, run.gave_up = False, True  # the answer may be lost

    def on_ousted(self, event: ProgramOusted) -> None:
        if (run := self._run(event.run.hosts[0], event.run.launch.slot)) is None:
            return
        job = run.job
        self.checked()
        if event.signal == signal.SIGKILL:
            run.killed_at = min(run.killed_at, event.at)
        elif event.at < job.soft_at:
            self._broken(run, f"sent signal {event.signal}, though its job was not to vacate")
        elif job.held and event.first and (job.deactivated or event.at == event.run.launch.at):
            pass  # the order to vacate may have come just before the order to hold
        elif (due := _soft_signal(job.ad, job.held)) and event.signal != due:
            self._broken(run, f"sent signal {event.signal} in place of {due}")
        elif not event.first and not job.held:
            self._broken(run, "sent its soft signal twice")
        run.asked_to_hold |= job.held and event.signal != signal.SIGKILL

    def on_end(self, event: RunEnded) -> None:
        placement, at = event.run, event.at
        if (run := self._run(placement.hosts[0], placement.launch.slot)) is None:
            return
        job, began_at = run.job, placement.launch.at
        run.ended, run.worked_s = event, run.worked_s + placement.worked_s(at)
        if (placement.told_to_leave_at or at) > max(job.soft_at, began_at) + 0.5:
            self._broken(run, "did not ask its program to leave when the job was to vacate")
        elif (
            job.held
            and not run.asked_to_hold
            and at > max(run.slot.since, began_at) + 0.5
            and run.slot.state == VACATING
        ):
            self._broken(run, "did not send its program the signal for a hold")
        elif at > max(min(job.kill_due, job.hard_at), began_at) + 0.5 and placement.due < math.inf:
            self._broken(run, "did not kill its program when the job's time was up")

    def on_talk(self, event: StarterTalks) -> None:
        run = self._run(event.machine.host.name, event.slot.name)
        if run is None or run.job is not event.job:
            return
        match event.message:
            case claims.ReconnectJob():
                run.reconnecting = bool(run.launches) and not run.gave_up and run.ended is None
            case claims.Reconnected():
                run.reconnecting, run.lost_at = False, None
            case claims.JobUpdate():
                self._judge_report(run, event.message, event.at)
            case claims.JobExit():
                self._judge_exit(run, event.message, event.at)
            case claims.StarterError():
                self._judge_error(run, event.message.reason, event.at)
        if run.lost_at is None and not isinstance(event.message, claims.ReconnectJob):
            if event.at > run.heard_at + _IN_FLIGHT_S:
                run.heard_before = run.heard_at
            run.heard_at = event.at

    def _judge_report(self, run: _Run, report: claims.JobUpdate, at: float) -> None:
        if not run.launches:
            return
        self.checked()
        if report.suspended != (run.launches[-1].stopped_at is not None) and run.ended is None:
            self._broken(run, f"reported its program as {'suspended' if report.suspended else 'running'}")
        run.reported_at = at
        self._judge_usage(run, report.attributes, at)

    def _declared(self, run: _Run) -> Program | None:
        """Return the job's program, if it is known to use the same on every run."""
        program = self.scenario.programs.get(posixpath.basename(str(run.job.ad["Cmd"])))
        same = program and all(one.cpu is None and one.memory is None for one in program.variants)
        declared = same and run.launches[-1].due < math.inf and not self.scenario.workload
        # A fault that changed the program on one host may follow the job to the next.
        hosts = [*run.launches[0].hosts, *self._visited.get(run.job.name, ())]
        return program if declared and not self.observer.troubles.find(hosts, -1, ["programs"]) else None

    def on_visit(self, event: journal.ProgramStarted) -> None:
        self._visited.setdefault(event.job, []).append(event.host)

    def _judge_usage(self, run: _Run, usage: Ad, at: float) -> None:
        if (program := self._declared(run)) is None or (run.ended and run.ended.exit.out_of_memory):
            return
        last, slot_ad = run.launches[-1], run.launches[-1].launch.slot_ad
        cores = run.job.ad.get("RequestCpus") if program.cpu is None else program.cpu
        until = min(at, run.ended.at) if run.ended else at  # a skipped report is sent late, with its own time
        this_s = until - run.ended.at if run.ended else last.worked_s(at)
        if isinstance(cores, int | float) and cores <= slot_ad["TotalCpus"]:
            cpu_s = cores * (run.worked_s + this_s)
            wall_s = until - run.launches[0].launch.at
            if abs(number(usage.get("RemoteUserCpu")) - cpu_s) > 1.01:
                self._broken(
                    run, f"reported RemoteUserCpu = {usage.get('RemoteUserCpu')}, and not {cpu_s:.0f}"
                )
            elif wall_s > 5 and abs(number(usage.get("CpusUsage")) - cpu_s / wall_s) > 0.06 * max(1, cores):
                self._broken(
                    run, f"reported CpusUsage = {usage.get('CpusUsage')}, and not {cpu_s / wall_s:.2f}"
                )
        grown = last.start.resumed_s + last.worked_s(until) >= program.memory_ramp
        if grown and usage.get("ResidentSetSize") != program.memory * 1024:
            self._broken(
                run, f"reported ResidentSetSize = {usage.get('ResidentSetSize')} for {program.memory} MiB"
            )

    def _judge_exit(self, run: _Run, report: claims.JobExit, at: float) -> None:
        job, ended, config = run.job, run.ended, run.job.config
        self.checked()
        told_at = min(job.soft_at, job.hard_at)
        early = (
            run.killed_at < min(job.hard_at, job.kill_due if job.kill_due < math.inf else job.soft_at) - 0.5
        )
        if report.evicted and told_at > (ended.at if ended else at):
            self._broken(run, "reported an eviction, though its program had ended by itself")
        elif not report.evicted and (ended is None or not ended.by_itself or ended.exit.checkpoint):
            self._broken(run, "reported that its program had run to its end")
        elif report.evicted and job.codes and report.reason and report.reason.code not in job.codes:
            self._broken(run, f"gave {report.reason.text!r} as the reason of an eviction that had another")
        elif report.evicted and job.told_why and report.reason is None:
            self._broken(run, "gave no reason for an eviction")
        elif early and _soft_signal(job.ad, job.held) != signal.SIGKILL and run.launches[-1].due < math.inf:
            self._broken(run, "killed its program before the job's time was up")
        if ended is None:
            return
        self._judge_usage(run, report.attributes, at)
        interval_s, began_at = config.interval("STARTER_UPDATE_INTERVAL"), run.launches[0].launch.at
        first_s = min(interval_s, config.int("STARTER_INITIAL_UPDATE_INTERVAL"))
        due = run.reported_at + interval_s if run.reported_at > began_at else began_at + first_s
        if ended.at > due + 1 and not run.was_alone:
            self._broken(run, f"sent no report for {ended.at - max(run.reported_at, began_at):.0f} s", DELAYS)

    def _judge_error(self, run: _Run, reason: claims.Reason, at: float) -> None:
        run.gave_up, machine, slot = True, run.machine, run.slot
        if reason.code == Hold.SuccessfulCheckpoint and run.closing is not True:
            self._broken(run, "gave its job up at a checkpoint, though its claim is not closing", DELAYS)
        if reason.code == Hold.JobOutOfResources and run.ended and run.job.soft_at < run.ended.at - 0.5:
            self._broken(run, "held a job for its memory, though that was already being evicted")
        if reason.code != Hold.StartdHeldJob:
            return
        if not run.job.held:
            self._broken(run, "held its job, though WANT_HOLD had not acted")
        for knob, given in ("WANT_HOLD_REASON", reason.text), ("WANT_HOLD_SUBCODE", reason.subcode):
            value = policy.setting(machine, slot, knob)
            steady = machine.config.raw(knob) == run.job.config.raw(knob) and not ads.is_expr(value)
            if value and steady and type(value) is type(given) and given != value:
                self._broken(run, f"held its job with {given!r}, though {knob} is {value!r}")

    # The lease

    def on_event(self, event: journal.JobEvent) -> None:
        if event.code == codes.DISCONNECTED:
            self._lose_shadow(event.job)

    def on_daemon(self, event: journal.DaemonExited) -> None:
        if event.daemon == "shadow" and self._runs:
            self._lose_shadow(str(journal.JobName(event.host, event.label)))

    def _lose_shadow(self, job: str) -> None:
        for run in self._runs.values():
            if run.job.name == job and run.lost_at is None:
                run.lost_at, run.was_alone = self.pool.now, True

    def on_move(self, event: SlotMoves) -> None:
        """The slot moves on once its starter has exited."""
        run = self._runs.get(event.slot.name)
        if run is None or run.machine is not event.machine or (status := run.job.starter_status) is None:
            return
        del self._runs[event.slot.name]
        job, at = run.job, event.at
        lease_s = number(attribute(job.ad, "JobLeaseDuration"))
        if run.reconnecting:
            self._broken(run, "turned away a shadow that came to reconnect")
        timeout_s = event.machine.config.int("KILLING_TIMEOUT")
        killed_by = (job.hard_at if job.hard_at < math.inf else job.kill_due) + timeout_s
        earliest = min(job.hard_at, job.kill_due) + timeout_s  # a later order to kill does not put it off
        if at > killed_by + 1 and event.machine.changed_at < job.began_at:
            self._broken(run, "outlived KILLING_TIMEOUT")
        elif status < 0 and at < earliest - 1 and (job.soft_at == math.inf or job.kill_due < math.inf):
            self._broken(run, "was killed, though no time of its had run out", ("starter", *HAMPERS))
        elif status == codes.STARTER_LOST_SHADOW and run.launches:
            self.checked()
            arrived = run.lost_at is not None and run.lost_at > run.heard_at + _IN_FLIGHT_S
            if run.lost_at is None or at < (run.heard_at if arrived else run.heard_before) + lease_s - 1:
                self._broken(run, f"gave up {at - run.heard_at:.0f} s into a lease of {lease_s:g} s", DELAYS)
            elif at > max(run.heard_at + lease_s, run.lost_at) + 2:
                self._broken(run, f"waited {at - run.heard_at:.0f} s, with a lease of {lease_s:g} s", DELAYS)

    def _broken(self, run: _Run, what: str, harms: tuple[str, ...] | frozenset[str] = HAMPERS) -> None:
        hosts = [run.machine.host.name, *[run.job.submit_host] * (harms is DELAYS)]
        message = f"The starter of job {self.observer.name(run.job.name)} on {run.slot.name} {what}."
        lapse(self, message, hosts, run.job.began_at, run.job.name, harms)
