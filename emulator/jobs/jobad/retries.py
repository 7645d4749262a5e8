"""Retries with larger requests: retry_request_memory and its kin, and on_evict_checks.

condor_submit turns each into a transform in the job's ad, which the schedd applies in place of a hold.
"""

import re

from ...classads import ads
from ...classads.ads import Ad
from ...classads.evaluation import evaluate, references
from ...config.settings import Config
from .commands import Commands, SubmitError, expression, size_in

_LINE_END = "\x1e"
# For each resource: the unit of its request in bytes, and the subcode of a job that outgrows it.
_RESOURCES = {"Disk": (1024, 104), "Memory": (1024 * 1024, 102)}


def on_evict(commands: Commands, ad: Ad, config: Config) -> Ad:
    """Return TransformOnEvict and the attributes that its transforms need."""
    added: Ad = {}
    bodies = _written_bodies(commands)
    for resource, (unit, subcode) in _RESOURCES.items():
        name, command = f"Request{resource}", f"request_{resource.lower()}"
        if type(ad.get(name)) is not int:
            continue
        sizes = commands.text(command).partition(",")[2].strip() or commands.text(f"retry_{command}")
        increase = "" if sizes else commands.text(f"retry_{command}_increase")
        sizes = sizes or commands.text(f"retry_{command}_max")
        values = _values(sizes, unit, f"retry_{command}")
        if not values and not increase:
            continue
        rules = _increasing(name, increase, values, ad, added) if increase else _listed(name, values, added)
        when = config.text(f"ON_EVICT_CHECK_{name.upper()}_REQUIREMENTS") or (
            f"(VacateReasonCode==21 || VacateReasonCode == 34) && VacateReasonSubCode == {subcode}"
        )
        bodies[name] = [f"REQUIREMENTS {when}", *rules]
    for tag, lines in bodies.items():
        added[f"TransformBody_{tag}"] = ads.string(_LINE_END.join(lines))
    return added | {"TransformOnEvict": " ".join(bodies)} if bodies else {}


def _written_bodies(commands: Commands) -> dict[str, list[str]]:
    bodies = {}
    for tag in re.findall(r"[^\s,]+", commands.text("on_evict_checks")):
        if body := commands.written.get(f"transform_body_{tag.lower()}"):
            lines = map(str.strip, body.splitlines())
            bodies[tag] = [line for line in lines if line and not line.startswith("#")]
    return bodies


def _values(text: str, unit: int, command: str) -> list[ads.Value]:
    """Read a list of sizes, of which the last may be an expression."""
    values: list[ads.Value] = []
    while text:
        first, _, rest = text.partition(",")
        if (size := size_in(first.strip(), unit)) is None:
            return [*values, expression(command, text, command)]
        values.append(size)
        text = rest.strip()
    return values


def _listed(name: str, values: list[ads.Value], added: Ad) -> list[str]:
    if len(values) == 1:
        return [f"{'EVALSET' if ads.is_expr(values[0]) else 'SET'} {name} {ads.pretty(values[0])}"]
    added[f"Retry{name}"] = ads.expr("{" + ",".join(map(ads.unparse, values)) + "}")
    return [
        f"EVALSET {name} Retry{name}[Retry{name}Index?:0]",
        f"EVALSET Retry{name}Index MIN({{size(Retry{name})-1, (Retry{name}Index?:0)+1}})",
    ]


def _increasing(name: str, increase: str, most: list[ads.Value], ad: Ad, added: Ad) -> list[str]:
    command = "retry_request_memory_increase"
    step = size_in(increase, _RESOURCES["Memory"][0])
    larger = expression(command, increase if step is None else f"{name} + {step}", command)
    if not any(found.name == name for found in references(larger, {})):
        problem = f"{name} retry increment must be a positive number or an expression that references {name}"
        raise SubmitError(problem, command)
    if most:
        added |= {f"Max{name}": most[-1], f"Next{name}": larger}
        return [f"EVALSET {name} MIN({{Next{name}, Max{name}}})"]
    if not isinstance(once := evaluate(larger, {name: ad[name]}), int | float):
        problem = f"{name} retry increment ({increase}) must evaluate to an integer at submit time"
        raise SubmitError(problem, command)
    return [f"SET {name} {int(once)}"]
