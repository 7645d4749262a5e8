"""Times, sizes, rates and distributions, as people write them in options and scenarios.

Each function raises ValueError with a phrase that completes "must be".
"""

import datetime
import math
import random
import re
from collections.abc import Callable

from .history import Moment

Draw = Callable[[random.Random], float]
Quantity = Callable[[str], float]

_NUMBER = r"\d{1,12}(?:\.\d+)?|\.\d+"
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_MOST_SIGMA = 5
_SHAPES = "A, A..B, A,B,C, exp:MEAN or lognormal:MEDIAN:SIGMA"


def number(text: str) -> float:
    if not re.fullmatch(_NUMBER, text):
        raise ValueError("a number")
    return float(text)


def share(text: str) -> float:
    found = re.fullmatch(f"({_NUMBER})(%?)", text)
    if not found or (value := float(found[1]) / (100 if found[2] else 1)) > 1:
        raise ValueError("a share from 0 to 1, such as 0.05 or 5%")
    return value


def seconds(text: str) -> float:
    part = rf"({_NUMBER})\s*(min|[smhdw])\s*"
    if not re.fullmatch(f"{_NUMBER}|({part})+", text.lower()):
        raise ValueError("a time such as 90s, 20m, 1h30m or 2d")
    parts = re.findall(part, text.lower()) or [(text, "")]
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def mebibytes(text: str) -> float:
    if not (found := re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])i?b?)?", text.lower())):
        raise ValueError("a size such as 500M or 4G")
    return float(found[1]) * 1024.0 ** ("kmgt".index(found[2] or "m") - 1)


def rate(text: str) -> float:
    """Return a rate such as 20/h as a number a second."""
    found = re.fullmatch(rf"({_NUMBER})\s*/\s*(min|[smhdw])", text.lower())
    if not found or not float(found[1]):
        raise ValueError("a rate above 0, such as 2/m, 20/h or 500/d")
    return float(found[1]) / _SECONDS[found[2]]


def moment(text: str) -> Moment:
    """Read a date, which is in UTC unless it names a zone, or a time after the first submission."""
    if re.fullmatch(r"\d{9,10}", text):
        return Moment(int(text), is_date=True)
    try:
        if not re.match(r"\d{4}-", text):
            return Moment(seconds(text), is_date=False)
        date = datetime.datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            "a date such as 2026-01-05 or 2026-01-05T08:00, or a time after the first submission such as 2d"
        ) from None
    return Moment(date.replace(tzinfo=date.tzinfo or datetime.UTC).timestamp(), is_date=True)


def distribution(text: str, quantity: Quantity, whole: bool = False) -> Draw:
    """Read a constant, a uniform range, a list to choose from, or an exponential or lognormal distribution.

    With `whole`, each whole number of a range is as likely as any other.
    """
    shape, *parts = (part.strip() for part in text.split(":"))
    try:
        if shape.lower() == "exp" and len(parts) == 1:
            mean = quantity(parts[0])
            return lambda source: mean * source.expovariate(1)
        if shape.lower() == "lognormal" and len(parts) == 2 and number(parts[1]) <= _MOST_SIGMA:
            median, sigma = quantity(parts[0]), number(parts[1])
            return lambda source: median * math.exp(source.gauss(0, sigma))
        if ".." in text:
            low, high = sorted(quantity(part.strip()) for part in text.split("..", 1))
            if whole:
                return lambda source: source.randint(round(low), round(high))
            return lambda source: source.uniform(low, high)
        if re.search(r",\s*0\d", text):  # 1,024 is not a choice of two
            raise ValueError("a number without separators")
        choices = [quantity(part.strip()) for part in text.split(",")]
    except ValueError as error:
        raise ValueError(f"{error}, or a distribution of those: {_SHAPES}") from None
    return lambda source: source.choice(choices)
