"""Whether any expression could read a running job's use of CPU, which changes at each of its reports."""

import re
from collections.abc import Iterable

from ..classads.ads import all_text
from ..config.settings import Config
from ..messages.claims import CPU_USE

_NAMES = tuple(name.lower() for name in CPU_USE)
_EVAL = re.compile(r"eval\s*\(")


def reads_cpu_use(values: Iterable[object]) -> bool:
    text = all_text(values).lower()
    return any(map(text.__contains__, _NAMES)) or _EVAL.search(text) is not None


def settings_read_cpu_use(config: Config) -> bool:
    return reads_cpu_use(config.settings.values())
