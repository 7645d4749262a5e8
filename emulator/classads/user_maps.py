"""The maps that the ClassAd function userMap() reads. HTCondor's library parses and applies them.

Each daemon has its own maps, and the library holds one set for the whole of this process. So each task says
which maps are its own, and they are loaded just before it evaluates an expression that calls userMap().
"""

import contextvars
import re
from collections.abc import Callable
from typing import NamedTuple

from .bindings import htcondor2

INCLUDE = re.compile(r'^[ \t]*"?@include\b"?[ \t]*(.*)$', re.M)
_SUBSYSTEM = "TOOL"  # what the library takes this process for


class UserMap(NamedTuple):
    name: str
    text: str
    by_prefix: bool


_of_task: contextvars.ContextVar[Callable[[], tuple[UserMap, ...]]] = contextvars.ContextVar("user_maps")
_loaded: list[UserMap] = []


def use(maps: Callable[[], tuple[UserMap, ...]]) -> None:
    """Say where the calling task gets its maps from."""
    _of_task.set(maps)


def load() -> None:
    """Give the library the calling task's maps."""
    maps, library = list(_of_task.get(tuple)()), htcondor2()
    if maps == _loaded:
        return
    library.param[f"{_SUBSYSTEM}_CLASSAD_USER_MAP_NAMES"] = " ".join(one.name for one in maps)
    for name, text, by_prefix in maps:
        # Includes were put in when the config was loaded, and a run reads no file. Macros are expanded too.
        library.param[f"CLASSAD_USER_MAPDATA_{name}"] = (
            INCLUDE.sub("", text).replace("$", "$(DOLLAR)") + "\n#"
        )
        library.param[f"CLASSAD_USER_MAP_PREFIX_{name}"] = str(by_prefix)
    library.reload_config_usermaps()
    _loaded[:] = maps
