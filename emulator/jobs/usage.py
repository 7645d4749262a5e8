"""Whether any expression could read a running job's use of CPU, which changes at each of its reports."""

import re
from collections.abc import Iterable

from ..config.settings import Config
from ..messages.claims import CPU_USE

_READS = re.compile("|".join((*CPU_USE, r"eval\s*\(")).lower())


def reads_cpu_use(values: Iterable[object]) -> bool:
    return _READS.search(" ".join([value for value in values if type(value) is str]).lower()) is not None


def settings_read_cpu_use(config: Config) -> bool:
    return reads_cpu_use(config.settings.values())
