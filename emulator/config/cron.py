"""The startd's cron jobs, as the config defines them, and the ads in their output.

A cron job's executable is never run. It is a declared program, found by its base name.
"""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import attrs

from ..classads import ads
from ..classads.ads import Ad, Value
from ..classads.evaluation import attribute, is_true
from ..spec import Program
from .settings import Config

JOBLIST = "STARTD_CRON_JOBLIST"
PERIODIC, WAIT_FOR_EXIT, ONE_SHOT, ON_DEMAND = MODES = ("periodic", "waitforexit", "oneshot", "ondemand")
_PERIOD = re.compile(r"\+?(\d{1,12})([smh]|$)", re.I)
_UNIT_S = {"": 1, "s": 1, "m": 60, "h": 3600}
_LINE = re.compile(r"\s*([A-Za-z_]\w*)\s*=(.*)", re.A)
SELECTORS = ("slotmergeconstraint", "slotname", "name", "slottypeid", "slotid")


class CronJob(NamedTuple):
    name: str
    program: str  # the executable's base name
    origin: str  # the file and line that name the executable
    mode: str
    period_s: int
    prefix: str
    slots: tuple[int, ...]  # empty for all
    reruns: bool  # whether it runs again at each reconfig
    kills: bool  # whether a run is killed when the next is due
    condition: Value


class Skipped(NamedTuple):
    """A listed cron job that the startd skips, because its settings are incomplete or invalid."""

    name: str
    knob: str  # the knob that is missing or invalid
    why: str


class Output(NamedTuple):
    tag: str  # an ad replaces the job's earlier one of the same tag
    ad: Ad
    update: bool | None  # whether its separator asks that the collector be told; None if it does not say


def _read(config: Config, name: str) -> CronJob | Skipped:
    def knob(part: str) -> str:
        return f"STARTD_CRON_{name}_{part}".upper()

    def text(part: str) -> str:
        return config.text(knob(part)).strip()

    if not text("EXECUTABLE"):
        return Skipped(name, knob("EXECUTABLE"), "is not set")
    if (mode := text("MODE").lower() or PERIODIC) not in MODES:
        return Skipped(name, knob("MODE"), "is not Periodic, WaitForExit, OneShot or OnDemand")
    period_s = 0
    if mode in (PERIODIC, WAIT_FOR_EXIT):
        if not (period := _PERIOD.match(text("PERIOD"))):
            why = "is not seconds, or a whole number with s, m or h" if text("PERIOD") else "is not set"
            return Skipped(name, knob("PERIOD"), why)
        if not (period_s := int(period[1]) * _UNIT_S[period[2].lower()]) and mode == PERIODIC:
            return Skipped(name, knob("PERIOD"), "is 0, which a periodic job does not allow")
    try:
        condition = ads.expr(text("CONDITION") or "true")
    except ads.ExpressionError:
        return Skipped(name, knob("CONDITION"), "does not parse")
    numbers = [re.match(r"\d{1,9}", word) for word in config.list(knob("SLOTS"))]
    return CronJob(
        name,
        posixpath.basename(text("EXECUTABLE")),
        config.origin(knob("EXECUTABLE")),
        mode,
        period_s,
        text("PREFIX"),
        tuple(int(found[0]) for found in numbers if found) if all(numbers) else (),
        text("RECONFIG_RERUN").lower().startswith("t"),
        text("KILL").lower().startswith("t"),
        condition,
    )


def _listed(config: Config) -> list[CronJob | Skipped]:
    """Read each job of the job list. Resource monitors are left out: they report usage, not attributes."""
    names = {name.upper(): name for name in config.list(JOBLIST)}.values()
    return [_read(config, name) for name in names if not config.raw(f"STARTD_CRON_{name}_METRICS")]


def cron_jobs(config: Config) -> list[CronJob]:
    """The cron jobs that the startd runs. It never runs an OnDemand job."""
    return [job for job in config.derived(_listed) if isinstance(job, CronJob) and job.mode != ON_DEMAND]


def skipped(config: Config) -> list[Skipped]:
    return [job for job in config.derived(_listed) if isinstance(job, Skipped)]


def undeclared(config: Config, programs: Mapping[str, Program]) -> list[CronJob]:
    """The cron jobs that publish nothing, because the scenario does not declare what they print."""
    return [job for job in cron_jobs(config) if job.program == "*" or job.program not in programs]


def declared(config: Config, programs: Mapping[str, Program]) -> list[CronJob]:
    missing = undeclared(config, programs)
    return [job for job in cron_jobs(config) if job not in missing]


def program_at(program: Program, host: str, run: int) -> Program:
    """What the program does at its run of this number. A variant holds from its `attempt` on."""
    for variant in program.variants:
        if variant.host in (None, host) and (variant.attempt or 0) <= run:
            given = {name: getattr(variant, name) for name in ("stdout", "seconds", "format")}
            program = attrs.evolve(program, **{name: one for name, one in given.items() if one is not None})
    return program


def last_change(program: Program, host: str) -> int:
    """The number of the run after which the program's behaviour no longer changes."""
    return max([1, *(variant.attempt or 0 for variant in program.variants if variant.host in (None, host))])


def is_killed(job: CronJob, program: Program) -> bool:
    """Whether the startd kills each run of the job for the next, before the run has printed anything."""
    return job.kills and job.mode == PERIODIC and program.seconds > job.period_s


def cycle_s(job: CronJob, program: Program) -> float:
    """The seconds between two starts of the job. A periodic job that is still running skips a period."""
    if job.mode == WAIT_FOR_EXIT:
        return max(1, program.seconds + job.period_s)
    if job.kills:
        return job.period_s
    return (program.seconds // job.period_s + 1) * job.period_s


def outputs(text: str, prefix: str) -> Iterator[Output]:
    """The ads that a job printed. A line that is not `Name = expression` is passed over."""
    ad: Ad = {}
    for line in (*text.split("\n"), "-"):
        if line.startswith("-"):
            words = line[1:].replace(",", " ").split()
            tag = words.pop(0) if words and ":" not in words[0] else ""
            asked = [word.lower() for word in words if word.lower().partition(":")[0] == "update"]
            if ad:
                yield Output(tag, ad, asked[-1] not in ("update:false", "update:0") if asked else None)
            ad = {}
        elif line.strip() and (found := _LINE.fullmatch(prefix + line.rstrip())):
            with contextlib.suppress(ads.ExpressionError):
                ads.put(ad, found[1], ads.expr(found[2]))


def attributes_of(job: CronJob, program: Program) -> Iterator[str]:
    """The names of the attributes that the job can publish, on any host and at any run."""
    yield f"{job.prefix}LastUpdate"
    for text in program.stdout, *(variant.stdout or "" for variant in program.variants):
        for output in outputs(text, job.prefix):
            yield from output.ad


def is_for(ad: Ad, slot: Ad, now: int) -> bool:
    """Whether a cron job's ad is merged into this slot's ad. The first of SELECTORS that it has decides."""
    if ads.find(ad, "SlotMergeConstraint"):
        return is_true(attribute(ad, "SlotMergeConstraint", slot, now))
    for name in "SlotName", "Name":
        if isinstance(start := attribute(ad, name), str) and start:
            return str(slot["Name"]).startswith(start)
    for name in "SlotTypeID", "SlotID":
        if type(wanted := attribute(ad, name)) is int:
            return bool(wanted == slot[name])
    return True
