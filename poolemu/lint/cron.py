"""Cron jobs and job statistics of the startd that will give nothing, in HTCondor or here."""

import re
from collections.abc import Iterator, Mapping

from ..emulator.config import cron
from ..emulator.config.languages.config import HostConfig
from ..emulator.config.languages.findings import Finding
from ..emulator.config.settings import Config
from ..emulator.daemons.startd.gauges import Statistics
from ..emulator.spec import Program
from .verdicts import SLOT_POLICY

_EXECUTABLE = re.compile(r"(?:STARTD\.)?STARTD_CRON_(\w+)_EXECUTABLE")
_STATISTIC = re.compile(r"\b(?:Recent)?(JobBusyTime|JobDuration)(?:Count|Avg|Min|Max)\b", re.I)
_POLICY = re.compile(rf"(STARTD\.|SLOT_TYPE_\d+_)?({'|'.join(SLOT_POLICY)})")
_AUTOPUBLISH = "STARTD_CRON_AUTOPUBLISH"


def attributes_of(read: HostConfig, programs: Mapping[str, Program]) -> Iterator[str]:
    for job in cron.declared(Config(read.settings, read.origins, "startd"), programs):
        yield from cron.attributes_of(job, programs[job.program])


def _unpublished(config: Config) -> Iterator[Finding]:
    published = [name.lower() for name in Statistics(config, 0).names]
    for knob, value in config.settings.items():
        for found in _STATISTIC.finditer(value) if _POLICY.fullmatch(knob) else ():
            if found[1].lower() not in published:
                message = (
                    f"{found[0]} is always undefined, unless STATISTICS_TO_PUBLISH_LIST names {found[1]}"
                )
                yield Finding("warning", "undefined-attribute", config.origin(knob), knob, message)


def findings(read: HostConfig, programs: Mapping[str, Program]) -> Iterator[Finding]:
    config = Config(read.settings, read.origins, "startd")
    yield from _unpublished(config)
    for name, knob, why in cron.skipped(config):
        at = knob if config.origin(knob) else cron.JOBLIST
        message = f"the startd skips the cron job {name}: {'this' if at == knob else knob} {why}"
        if at == knob:
            yield Finding("error", "wrong-type", config.origin(at), at, message)
        else:
            yield Finding("warning", "not-defined", config.origin(at), at, message)
    for job in cron.undeclared(config, programs):
        message = (
            f"the cron job {job.name} is never run, and gives no attributes here. Say what it prints in a "
            f'scenario\'s [programs."{job.program}"], or give its attributes with --attribute'
        )
        yield Finding(
            "warning", "not-modelled", job.origin, f"STARTD_CRON_{job.name.upper()}_EXECUTABLE", message
        )
    listed = config.list(cron.JOBLIST)
    for knob, value in read.settings.items():
        if value and (found := _EXECUTABLE.fullmatch(knob)) and found[1] not in map(str.upper, listed):
            message = f"has no effect: {cron.JOBLIST} does not list {found[1]}"
            yield Finding("warning", "not-listed", config.origin(knob), knob, message)
    if config.text(_AUTOPUBLISH).lower() not in ("", "never", "always", "if_changed"):
        message = "is not Never, Always or If_Changed, so the startd takes it as Never"
        yield Finding("warning", "out-of-range", config.origin(_AUTOPUBLISH), _AUTOPUBLISH, message)
