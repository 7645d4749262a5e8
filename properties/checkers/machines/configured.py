"""The property that a startd's slots, its cron jobs and its own shutdown follow its config."""

import re
from fractions import Fraction

from ....emulator import journal
from ....emulator.classads import ads
from ....emulator.classads.evaluation import evaluate, is_true
from ....emulator.config import cron
from ....emulator.config.settings import Config
from ....emulator.daemons.core import events
from ....emulator.spec import Program
from ...base import Property
from ..lapses import lapse
from .moves import HAMPERS
from .records import AdsSent, Machine, MachineStirs
from .tracker import Startds

_SIZED = ("Cpus", "Memory")
_SHARE = re.compile(r"(?:(cpus|memory|mem|ram)=)?(\d+%|\d+/[1-9]\d*|\d+|auto)")


def _totals(machine: Machine) -> dict[str, int]:
    config, spec = machine.config, machine.host.spec
    memory = (config.int("MEMORY") or spec.memory) - config.int("RESERVED_MEMORY")
    return {"Cpus": config.int("NUM_CPUS") or spec.cpus, "Memory": memory}


def _wishes(text: str, totals: dict[str, int]) -> dict[str, int | None] | None:
    """Read a slot type that has only the plainest shares of cores and memory. None stands for `auto`."""
    shares = {"": "auto"}
    for part in text.lower().replace(" ", "").split(","):
        if (found := _SHARE.fullmatch(part)) is None:
            return None
        shares[{None: "", "cpus": "Cpus"}.get(found[1], "Memory")] = found[2]

    def amount(share: str, total: int) -> int | None:
        if share == "auto" or share.isdigit():
            return None if share == "auto" else max(1, int(share))
        exact = total * Fraction(share.replace("%", "/100"))
        return max(1, int(exact))

    return {name: amount(shares.get(name, shares[""]), totals[name]) for name in _SIZED}


def _layout(config: Config, totals: dict[str, int]) -> list[dict[str, int]] | None:
    """Return the cores and memory of each slot, if the slot types are plain enough."""
    types = sorted(
        {int(found[1]) for knob in config.settings if (found := re.search(r"SLOTS_TYPE_(\d+)$", knob))}
    )
    wished = []
    for kind in types:
        if (wishes := _wishes(config.text(f"SLOT_TYPE_{kind}"), totals)) is None:
            return None
        wished += [wishes] * config.int(f"NUM_SLOTS_TYPE_{kind}")
    if not wished:
        whole = config.bool("SLOT_TYPE_0_PARTITIONABLE", unset=True)
        wished = [dict.fromkeys(_SIZED)] * config.int("NUM_SLOTS", 1 if whole else totals["Cpus"])
    left = {name: totals[name] - sum(one[name] or 0 for one in wished) for name in _SIZED}
    sharers = {name: sum(one[name] is None for one in wished) for name in _SIZED}
    return [{name: one[name] or left[name] // sharers[name] for name in _SIZED} for one in wished]


def _printed_by(job: cron.CronJob, program: Program, age_s: float) -> dict[str, str] | None:
    """Return what a cron job has last printed at this age of its startd, if that can be known."""
    variants = program.variants
    plain = all(one.host is None and one.seconds is None and one.format is None for one in variants)
    if not plain or job.condition is not True or program.format != "script" or job.kills:
        return None
    waits = job.mode == cron.WAIT_FOR_EXIT
    cycle_s = program.seconds + job.period_s if waits else job.period_s
    if job.mode != cron.ONE_SHOT and (cycle_s < 1 or (not waits and program.seconds >= cycle_s)):
        return None
    since_first_s = age_s - (0 if waits else program.seconds)
    if abs(since_first_s if job.mode == cron.ONE_SHOT else (since_first_s + 0.5) % cycle_s - 0.5) < 0.1:
        return None  # it prints in this very instant
    runs = 0 if since_first_s < 0 else 1 if job.mode == cron.ONE_SHOT else int(since_first_s // cycle_s) + 1
    texts = [one.stdout for one in variants if one.stdout is not None and (one.attempt or 0) <= runs]
    lines = [program.stdout, *texts][-1].splitlines() if runs else []
    if not all(re.fullmatch(r"\w+ = (\d+|True|False)", line) for line in lines) or (runs and not lines):
        return None
    return {job.prefix + name: value for name, _, value in (line.split() for line in lines)}


class MachineConfigObeyed(Property, name="machine-config-obeyed", small=True):
    """A startd divides its machine, runs its cron jobs and shuts itself down as its config says."""

    _needs = (Startds,)

    def __init__(self) -> None:
        self._first_jobs: dict[Machine, list[cron.CronJob]] = {}  # those that it began with
        self._starts: dict[str, int] = {}  # of startds, by host
        self._fired: dict[str, set[str]] = {}  # by host: the knobs that have shut its present startd down
        self._reported: set[Machine] = set()

    def on_start(self, event: journal.DaemonStarted) -> None:
        if event.daemon == "startd":
            self._starts[event.host], self._fired[event.host] = self._starts.get(event.host, 0) + 1, set()

    def on_shutdown(self, event: events.ShutdownPolicyFired) -> None:
        if event.daemon == "startd":
            self._fired[event.host].add(event.knob)

    def on_update(self, event: AdsSent) -> None:
        machine, fired = event.machine, self._fired[event.machine.host.name]
        if machine not in self._first_jobs:
            self._first_jobs[machine] = cron.cron_jobs(machine.config)
            self._judge_layout(machine)
        for knob in "DAEMON_SHUTDOWN", "DAEMON_SHUTDOWN_FAST":
            if (rule := machine.config.expr(knob)) is None or fired or machine.stopping:
                continue
            if not re.search("random|DaemonStartTime", str(machine.config.settings), re.I):
                self.checked()
                if any(
                    is_true(evaluate(rule, machine.slots[name].ad, now=machine.host.time()))
                    for name in event.named
                ):
                    self._broken(machine, f"has not shut down, though {knob} is true")

    def _judge_layout(self, machine: Machine) -> None:
        sizes = [{name: slot.size[name] for name in _SIZED} for slot in machine.slots.values()]
        if (due := _layout(machine.config, _totals(machine))) is not None:
            self.checked()
            if sizes != due:
                self._broken(machine, f"has the slots {sizes}, where its config gives {due}")

    def on_stir(self, event: MachineStirs) -> None:
        machine, config, host = event.machine, event.machine.config, event.machine.host
        if limit_s := config.int("STARTD_NOCLAIM_SHUTDOWN"):
            used_at = max(machine.changed_at, machine.moved_at)
            late = event.at > used_at + limit_s + config.interval("UPDATE_INTERVAL") + 2
            if late and not (machine.claims or self._fired[host.name]) and host.running("master"):
                self._broken(
                    machine, "has not shut down, though it has had no claim for STARTD_NOCLAIM_SHUTDOWN"
                )
        # A cron job's runs are counted through restarts, and a reconfig may add one.
        for job in cron.cron_jobs(config) if self._starts[host.name] == 1 else ():
            as_at_first = job in self._first_jobs.get(machine, ()) and job.program in self.pool.spec.programs
            if job.reruns or not as_at_first:
                self._first_jobs[machine] = [one for one in self._first_jobs.get(machine, ()) if one != job]
                continue
            due = _printed_by(job, self.pool.spec.programs[job.program], event.at - machine.started_at)
            if due is not None and (printed := machine.printed.get(job.name, {})) != {
                n: ads.expr(v) for n, v in due.items()
            }:
                self._broken(
                    machine, f"has {printed} from its cron job {job.name}, which by now has printed {due}"
                )

    def _broken(self, machine: Machine, what: str) -> None:
        if machine not in self._reported:
            self._reported.add(machine)
            host = machine.host.name
            lapse(self, f"The startd on {host} {what}.", [host], machine.started_at, harms=HAMPERS)
