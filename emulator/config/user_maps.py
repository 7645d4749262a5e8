"""The user maps that a daemon's config gives it."""

import re

from ..classads.user_maps import UserMap
from .settings import Config

FILE_KNOB, DATA_KNOB = "CLASSAD_USER_MAPFILE_", "CLASSAD_USER_MAPDATA_"


def maps_of(config: Config) -> tuple[UserMap, ...]:
    """Loading has put the text of each CLASSAD_USER_MAPFILE_* into CLASSAD_USER_MAPDATA_*."""
    return tuple(
        UserMap(name, config.text(DATA_KNOB + name), config.bool(f"CLASSAD_USER_MAP_PREFIX_{name}"))
        for name in config.list(f"{config.subsystem}_CLASSAD_USER_MAP_NAMES")
        if re.fullmatch(r"\w+", name, re.A)
    )
