"""Running the startd's cron jobs on time, and merging what they print into the slots' ads."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ... import journal
from ...classads import ads
from ...classads.ads import Ad
from ...classads.evaluation import evaluate, is_true
from ...config import cron
from ...config.cron import CronJob
from ...spec import Program
from ...world.process import Timer

if TYPE_CHECKING:
    from .machine import Machine
    from .slot import Slot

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
    def __init__(self, machine: Machine) -> None:
        self._machine, self._host = machine, machine.host
        self._jobs: dict[str, CronJob] = {}
        self._ads: dict[str, dict[str, Ad]] = {}  # by job and tag
        self._updated: dict[str, int] = {}
        self._prints_at: dict[str, float] = {}  # what may be news
        self._next_runs: dict[str, Timer] = {}

    def configure(self) -> None:
        """At the start and at each reconfig."""
        before, machine = self._jobs, self._machine
        self._jobs = {job.name: job for job in cron.declared(machine.config, self._host.world.spec.programs)}
        self._ads = {name: self._ads.get(name, {}) for name in self._jobs}
        # Runs that would only renew LastUpdate are left out, if nothing can tell.
        self._may_skip = self._autopublish() != "always" and not (
            self._jobs and any("lastupdate" in text.lower() for text in machine.config.settings.values())
        )
        for name in before.keys() - self._jobs.keys():
            if name in self._next_runs:
                self._next_runs.pop(name).cancel()
        for name, job in self._jobs.items():
            if name not in before or job.reruns or (job != before[name] and job.mode != cron.ONE_SHOT):
                self._run(name)
        for slot in machine.slots.values() if before else ():
            self.merge_into(slot)

    def _autopublish(self) -> str:
        return self._machine.config.text("STARTD_CRON_AUTOPUBLISH").lower()

    def _run(self, name: str) -> None:
        machine, host, job = self._machine, self._host, self._jobs[name]
        declared, counter = host.world.spec.programs[job.program], self._counter(name)
        wanted = is_true(evaluate(job.condition, machine.ad, now=machine.time()))
        host.world.attempts[counter] += wanted
        run = host.world.attempts[counter]
        program = cron.program_at(declared, host.name, run)
        if name in self._next_runs:
            self._next_runs.pop(name).cancel()
        if job.mode != cron.ONE_SHOT:
            wait_s = cron.cycle_s(job, program)
            if self._may_skip and wanted and run >= cron.last_change(declared, host.name):
                wait_s *= math.ceil(machine.config.interval("UPDATE_INTERVAL") / wait_s)
            self._next_runs[name] = machine.after(wait_s, self._run, name)
        if wanted and program.format == "script" and not cron.is_killed(job, program):
            # A WaitForExit job is one that prints as it goes.
            if program.seconds and job.mode != cron.WAIT_FOR_EXIT:
                due = machine.after(program.seconds, self._publish, job, program).due
                if run <= cron.last_change(declared, host.name) or not self._ads[name]:
                    self._prints_at[name] = due
            else:
                self._publish(job, program)

    def _counter(self, name: str) -> str:
        """The key under which the pool counts the job's runs, through restarts of the startd."""
        return f"{self._host.name} cron {name}"

    def settles_in_s(self) -> float:
        """The time within which every job will have printed all that it ever will."""
        host, waits = self._host, [0.0]
        for name, job in self._jobs.items():
            declared, run = host.world.spec.programs[job.program], host.world.attempts[self._counter(name)]
            longest_s = max([declared.seconds, *(variant.seconds or 0 for variant in declared.variants)])
            if job.mode != cron.ONE_SHOT and (left := cron.last_change(declared, host.name) - run) > 0:
                waits.append(left * (job.period_s + longest_s + 1) + longest_s)
            waits.append(self._prints_at.get(name, 0) - self._machine.now)
        return max(waits)

    def _publish(self, job: CronJob, program: Program) -> None:
        machine, host = self._machine, self._host
        if (known := self._ads.get(job.name)) is None:
            return
        first, autopublish, tell = not known, self._autopublish(), False
        for tag, ad, update in cron.outputs(program.stdout.replace("{host}", host.name), job.prefix):
            changed = known.get(tag) != ad
            known[tag], self._updated[job.name] = ad, machine.time()
            if update is None:
                update = autopublish == "always" or (changed and autopublish == "if_changed")
            # A real startd sends its ads again soon after its start, when its benchmarks end.
            tell |= update or first
            if changed:
                values = {name: ads.unparse(value) for name, value in ad.items()}
                host.journal.add(journal.CronPublished(machine.now, host.name, job.name, job.program, values))
        for slot in machine.slots.values():
            self.merge_into(slot)
            slot.watch()
            if tell:
                machine.changed(slot)

    def merge_into(self, slot: Slot) -> None:
        layer: Ad = {}
        for name, job in self._jobs.items():
            for ad in self._ads[name].values() if not job.slots or slot.ad["SlotID"] in job.slots else ():
                if cron.is_for(ad, slot.ad, self._machine.time()):
                    for key, value in (ad | {f"{job.prefix}LastUpdate": self._updated[name]}).items():
                        ads.put(layer, ads.spell(slot.ad, key), value)
        kept = {
            key: value
            for key, value in layer.items()
            if key.lower() not in (*cron.SELECTORS, *_STARTDS_OWN) and key not in slot.resources
        }
        slot.advert.set_layer("cron", kept)
