"""The checks that look at several knobs, or several hosts, together."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..emulator.config.languages import macros
from ..emulator.config.languages.config import HostConfig
from ..emulator.config.languages.findings import Finding
from ..emulator.config.settings import Config
from ..emulator.daemons.startd import layout
from ..emulator.errors import BadInput
from ..emulator.spec import HostSpec
from . import contradictions, idle_knobs, lists
from .statements import mentioned
from .verdicts import unprefixed
from .view import View

_ROLES = {
    "COLLECTOR": "manager",
    "NEGOTIATOR": "manager",
    "SCHEDD": "submit",
    "SUBMIT": "submit",
    "STARTD": "execute",
    "STARTER": "execute",
}
_DETECTED = (
    "DETECTED_CPUS",
    "DETECTED_CPUS_LIMIT",
    "DETECTED_CORES",
    "DETECTED_PHYSICAL_CPUS",
    "DETECTED_MEMORY",
)
_PLENTY = 1e12


class Host(NamedTuple):
    """A host's config. If there is no `spec`, the host has every role and its size is not known."""

    config: HostConfig
    spec: HostSpec | None = None

    def runs(self, daemon: str) -> bool:
        return self.spec is None or daemon not in _ROLES or _ROLES[daemon] in self.spec.roles


def _totals_of_any_machine(view: View, config: Config) -> layout.Resources | None:
    """Return the resources of a machine of unknown size: plenty of each that the files do not fix.

    Return None if the slots depend on what the startd detects.
    """
    lines = [(line.name, line.value) for line in view.config.statements if line.kind == "set"]
    sizes = [name for name in ("NUM_CPUS", "MEMORY") if not view.given(name)]
    detected = macros.dependants([*_DETECTED, *sizes], lines)
    slots = [name for name in view.names if re.fullmatch(r"NUM_SLOTS|(NUM_SLOTS|SLOT)_TYPE_\d+", name)]
    if detected.intersection(slots):
        return None
    named = [name for slot in slots for name in re.findall(r"(\w+)\s*=", view.given(slot))]
    fixed = layout.totals(config, HostSpec("", ()))
    totals = dict.fromkeys((name for name in named if name[0].lower() not in "cmrdsv"), _PLENTY)
    totals = {name: _PLENTY for name in totals if name.lower() not in map(str.lower, fixed)} | fixed
    unknown = [name for name, knob in (("Cpus", "NUM_CPUS"), ("Memory", "MEMORY")) if knob in detected]
    return totals | dict.fromkeys((*unknown, "Disk", layout.SWAP), _PLENTY)


def _misfit(host: Host, view: View) -> Iterator[Finding]:
    config = Config(host.config.settings, {}, "startd")
    try:
        totals = layout.totals(config, host.spec) if host.spec else _totals_of_any_machine(view, config)
        if totals:
            layout.plan(config, totals)
    except layout.DoesNotFit as misfit:
        if misfit.total >= _PLENTY:
            share = misfit.needed / misfit.total
            much = f"{share:.0%}" if share > 1.005 else "more than all"
            why = f"the slots need {much} of the machine's {misfit.resource}"
        else:
            where = f" on {host.spec.name}" if host.spec else ""
            why = f"the slots need {misfit.needed:g} {misfit.resource}, of only {misfit.total:g}{where}"
        if view.origin(misfit.knob):
            yield view.warning("does-not-fit", misfit.knob, why)._replace(level="error")
    except BadInput:
        return  # a value is at fault, and its own line says so


def check(hosts: Sequence[Host], defaults: Mapping[str, str]) -> list[Finding]:
    """Check all the hosts together. Each knob is taken from the host that runs the daemon that reads it."""

    @functools.cache
    def view_from(index: int, daemon: str) -> View:
        if not hosts[index].runs(daemon):
            other = next((at for at, host in enumerate(hosts) if host.runs(daemon)), None)
            if other is not None:
                return view_from(other, daemon)
        return View(hosts[index].config, defaults, daemon)

    has_defrag = any(idle_knobs.lists_defrag(view_from(index, "MASTER")) for index in range(len(hosts)))
    found: list[list[Finding]] = []
    for index, host in enumerate(hosts):
        view_of = functools.partial(view_from, index)
        used = {*map(unprefixed, mentioned(host.config.statements + host.config.skipped))}
        found.append([*lists.check(view_of, used), *contradictions.check(view_of)])
        found[-1] += idle_knobs.defrag(view_of, has_defrag or not host.spec)
        if host.runs("STARTD"):
            found[-1] += _misfit(host, view_of("STARTD"))
            found[-1] += idle_knobs.keyboard(view_of("STARTD")) if host.spec else ()

    def holds_wherever_read(finding: Finding) -> bool:
        """Whether every host that reads the line has this finding.

        A common file may define a name that only some hosts list.
        """
        readers = (at for at, host in enumerate(hosts) if finding.origin in host.config.origins.values())
        return all(finding in found[at] for at in readers)

    every = dict.fromkeys(finding for findings in found for finding in findings)
    return [one for one in every if one.kind != "not-listed" or holds_wherever_read(one)]
