"""Cron jobs of the startd that will give nothing, in HTCondor or here."""

import re
from collections.abc import Iterator, Mapping

from .. import cron
from ..config import Config
from ..languages.config import HostConfig
from ..languages.findings import Finding
from ..spec import Program

_EXECUTABLE = re.compile(r"(?:STARTD\.)?STARTD_CRON_(\w+)_EXECUTABLE")
_AUTOPUBLISH = "STARTD_CRON_AUTOPUBLISH"


def attributes_of(read: HostConfig, programs: Mapping[str, Program]) -> Iterator[str]:
    for job in cron.declared(Config(read.settings, read.origins, "startd"), programs):
        yield from cron.attributes_of(job, programs[job.program])


def findings(read: HostConfig, programs: Mapping[str, Program]) -> Iterator[Finding]:
    config = Config(read.settings, read.origins, "startd")
    for name, knob, why in cron.skipped(config):
        at = knob if config.origin(knob) else cron.JOBLIST
        message = f"the startd skips the cron job {name}: {'this' if at == knob else knob} {why}"
        yield Finding(
            "error", "wrong-type" if at == knob else "undefined-macro", config.origin(at), at, message
        )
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
            yield Finding("warning", "unused", config.origin(knob), knob, message)
    if config.text(_AUTOPUBLISH).lower() not in ("", "never", "always", "if_changed"):
        message = "is not Never, Always or If_Changed, so the startd takes it as Never"
        yield Finding("error", "wrong-type", config.origin(_AUTOPUBLISH), _AUTOPUBLISH, message)
