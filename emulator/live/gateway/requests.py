"""Reading the ad in which a client states its request. Any attribute may be missing or of a wrong type."""

import re

from ...classads import ads
from ...classads.ads import Ad, Value
from ...classads.evaluation import attribute, is_true


def text(request: Ad, name: str) -> str:
    value = attribute(request, name)
    return value if isinstance(value, str) else ""


def integer(request: Ad, name: str, unset: int) -> int:
    value = attribute(request, name)
    return value if type(value) is int else unset


def flag(request: Ad, name: str) -> bool:
    return is_true(attribute(request, name))


def expression(request: Ad, name: str, unset: Value) -> Value:
    key = ads.find(request, name)
    return unset if key is None else request[key]


def limit(request: Ad, name: str) -> int | None:
    """Return the most results wanted, or None for all."""
    return most if (most := integer(request, name, -1)) >= 0 else None


def projected(found: list[Ad], request: Ad, name: str = "Projection") -> list[Ad]:
    """Return the ads with only the attributes that the request lists, if it lists any.

    The list may hold expressions, which stand for the attributes that they name.
    """
    value = attribute(request, name)
    listed = " ".join(map(str, value)) if isinstance(value, tuple) else text(request, name)
    wanted = set(re.findall(r"\w+", listed.lower()))
    if not wanted:
        return found
    return [{key: ad[key] for key in ad if key.lower() in wanted} for ad in found]


def constraint_option(constraint: Value) -> list[str]:
    """Return the arguments that give a command this constraint."""
    return [] if constraint is True else ["-constraint", ads.unparse(constraint)]
