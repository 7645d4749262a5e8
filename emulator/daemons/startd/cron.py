"""Running the startd's cron jobs on time, and merging what they print into the slots' ads."""

import math

from ... import journal
from ...classads import ads
from ...classads.ads import Ad
from ...classads.evaluation import evaluate, is_true
from ...config import cron
from ...config.cron import CronJob
from ...spec import Program
from ...world.timers import Timer
from .machine import Machine
from .slot import Slot
from .slots import Slots

# The startd writes these itself, over whatever a cron job says.
_STARTDS_OWN = (
    "machine",
    "state",
    "activity",
    "requirements",
    "enteredcurrentstate",
    "enteredcurrentactivity",
)


class Cron:
    def __init__(self, machine: Machine, slots: Slots) -> None:
        self._machine, self._startd, self._host, self._slots = machine, machine.startd, machine.host, slots
        self._jobs: dict[str, CronJob] = {}
        self._ads: dict[str, dict[str, Ad]] = {}  # by job and tag
        self._updated: dict[str, int] = {}
        self._prints_at: dict[str, float] = {}  # when each job next prints something that may be new
        self._next_runs: dict[str, Timer] = {}

    def configure(self) -> None:
        """Read the list of jobs and start those that are due. Called at the start and at each reconfig."""
        before, startd = self._jobs, self._startd
        self._jobs = {job.name: job for job in cron.declared(startd.config, self._host.world.spec.programs)}
        self._ads = {name: self._ads.get(name, {}) for name in self._jobs}
        # A run that would only renew LastUpdate is skipped, unless the config could notice that.
        self._may_skip = self._autopublish() != "always" and not (
            self._jobs and any("lastupdate" in text.lower() for text in startd.config.settings.values())
        )
        for name in before.keys() - self._jobs.keys():
            if name in self._next_runs:
                self._next_runs.pop(name).cancel()
        for name, job in self._jobs.items():
            if name not in before or job.reruns or (job != before[name] and job.mode != cron.ONE_SHOT):
                self._run(name)
        for slot in self._slots if before else ():
            self.merge_into(slot)

    def _autopublish(self) -> str:
        return self._startd.config.text("STARTD_CRON_AUTOPUBLISH").lower()

    def _run(self, name: str) -> None:
        startd, host, job = self._startd, self._host, self._jobs[name]
        declared, counter = host.world.spec.programs[job.program], self._counter(name)
        wanted = is_true(evaluate(job.condition, self._machine.ad, now=startd.time()))
        host.world.attempts[counter] += wanted
        run = host.world.attempts[counter]
        program = cron.program_at(declared, host.name, run)
        if name in self._next_runs:
            self._next_runs.pop(name).cancel()
        if job.mode != cron.ONE_SHOT:
            wait_s = cron.cycle_s(job, program)
            if self._may_skip and wanted and run >= cron.last_change(declared, host.name):
                wait_s *= math.ceil(startd.config.interval("UPDATE_INTERVAL") / wait_s)
            self._next_runs[name] = startd.after(wait_s, self._run, name)
        if wanted and program.format == "script" and not cron.is_killed(job, program):
            # A WaitForExit job is one that prints as it goes.
            if program.seconds and job.mode != cron.WAIT_FOR_EXIT:
                due = startd.after(program.seconds, self._publish, job, program).due
                if run <= cron.last_change(declared, host.name) or not self._ads[name]:
                    self._prints_at[name] = due
            else:
                self._publish(job, program)

    def _counter(self, name: str) -> str:
        """The key under which the pool counts the job's runs, through restarts of the startd."""
        return f"{self._host.name} cron {name}"

    def settles_in_s(self) -> float:
        """The seconds until no cron job has anything new left to print."""
        host, waits = self._host, [0.0]
        for name, job in self._jobs.items():
            declared, run = host.world.spec.programs[job.program], host.world.attempts[self._counter(name)]
            longest_s = max([declared.seconds, *(variant.seconds or 0 for variant in declared.variants)])
            if job.mode != cron.ONE_SHOT and (left := cron.last_change(declared, host.name) - run) > 0:
                waits.append(left * (job.period_s + longest_s + 1) + longest_s)
            waits.append(self._prints_at.get(name, 0) - self._startd.now)
        return max(waits)

    def _publish(self, job: CronJob, program: Program) -> None:
        startd, host = self._startd, self._host
        if (known := self._ads.get(job.name)) is None:
            return
        first, autopublish, tell = not known, self._autopublish(), False
        for tag, ad, update in cron.outputs(program.stdout.replace("{host}", host.name), job.prefix):
            changed = known.get(tag) != ad
            known[tag], self._updated[job.name] = ad, startd.time()
            if update is None:
                update = autopublish == "always" or (changed and autopublish == "if_changed")
            # A real startd sends its ads again soon after its start, when its benchmarks end.
            tell |= update or first
            if changed:
                values = {name: ads.unparse(value) for name, value in ad.items()}
                host.journal.add(journal.CronPublished(startd.now, host.name, job.name, job.program, values))
        for slot in self._slots:
            self.merge_into(slot)
            slot.watch()
            if tell:
                slot.changed()

    def merge_into(self, slot: Slot) -> None:
        layer: Ad = {}
        for name, job in self._jobs.items():
            for ad in self._ads[name].values() if not job.slots or slot.ad["SlotID"] in job.slots else ():
                if cron.is_for(ad, slot.ad, self._startd.time()):
                    for key, value in (ad | {f"{job.prefix}LastUpdate": self._updated[name]}).items():
                        ads.put(layer, ads.spell(slot.ad, key), value)
        kept = {
            key: value
            for key, value in layer.items()
            if key.lower() not in (*cron.SELECTORS, *_STARTDS_OWN) and key not in slot.resources
        }
        slot.advert.set_layer("cron", kept)
