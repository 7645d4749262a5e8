"""What differs between two scenarios, line by line, and scenarios that have only some of those changes."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal

import attrs

from ..emulator.spec import HostSpec
from ..lint import catalog
from ..properties.scenarios.scenario import Scenario

# These fields of a scenario do not decide what happens in it, or `diff` sets them alike on both sides.
_NOT_COMPARED = ("hosts", "title", "warnings", "rules", "seed", "properties", "also_properties")


@attrs.frozen
class Setting:
    """A knob whose value differs. A value is None where the knob is not set."""

    name: str
    old_origin: str
    new_origin: str
    values: dict[str, tuple[str | None, str | None]]  # old and new, by the host's name in NEW

    @property
    def modelled(self) -> bool:
        """False if the knob would change what a real pool does, and the model ignores it."""
        entry = catalog.knob(self.name.rpartition(".")[2])
        return entry is None or entry.group in ("modelled", "harmless")


@attrs.frozen(eq=False)
class Change:
    """What is tried as one: a line of config with every knob that it alters, the machines, or the
    workload."""

    kind: Literal["line", "machines", "workload"]
    settings: tuple[Setting, ...] = ()
    fields: tuple[str, ...] = ()  # of the hosts or of the scenario, for the other two kinds

    @property
    def origin(self) -> str:
        """The line's place in NEW, or in OLD if it was taken out."""
        return next((setting.new_origin or setting.old_origin for setting in self.settings), "")


def changes_between(old: Scenario, new: Scenario) -> list[Change]:
    lines: dict[str, list[Setting]] = {}
    settings = list(_settings(old, new))
    for setting in sorted(settings, key=lambda setting: _source(setting, settings) is not setting):
        source = _source(setting, settings)
        key = f"new {source.new_origin}" if source.new_origin else f"old {source.old_origin or source.name}"
        lines.setdefault(key, []).append(setting)
    changes = [Change("line", tuple(alike)) for alike in lines.values()]
    if fields := _host_fields(old.hosts, new.hosts):
        changes.append(Change("machines", fields=fields))
    names = (name for name in attrs.fields_dict(Scenario) if name not in _NOT_COMPARED)
    if fields := tuple(name for name in names if _differ(getattr(old, name), getattr(new, name))):
        changes.append(Change("workload", fields=fields))
    return changes


def _twins(hosts: Sequence[HostSpec], others: Sequence[HostSpec]) -> Iterator[tuple[HostSpec, HostSpec]]:
    """Pair each host with the other side's host of its name, or else with one that has one of its roles."""
    by_name = {other.name.partition(".")[0]: other for other in others} | {o.name: o for o in others}
    by_roles = {other.roles: other for other in reversed(others)}
    for host in hosts:
        twin = by_name.get(host.name) or by_name.get(host.name.partition(".")[0]) or by_roles.get(host.roles)
        yield host, twin or next((other for other in others if {*other.roles} & {*host.roles}), host)


def _settings(old: Scenario, new: Scenario) -> Iterator[Setting]:
    found: dict[tuple[str, str, str], dict[str, tuple[str | None, str | None]]] = {}
    for now, was in _twins(new.hosts, old.hosts):
        for name in now.settings | was.settings:
            values = was.settings.get(name), now.settings.get(name)
            if values[0] != values[1]:
                key = name, was.origins.get(name, ""), now.origins.get(name, "")
                found.setdefault(key, {})[now.name] = values
    return (Setting(*key, values) for key, values in found.items())


def _source(setting: Setting, settings: Sequence[Setting]) -> Setting:
    """Return the macro or knob whose change explains this knob's, or else the setting itself.

    Scenarios hold values with their macros expanded, so the macro is known by its old and new text.
    """
    host, (old, new) = next(iter(setting.values.items()))
    if not (setting.old_origin or setting.new_origin):  # HTCondor's default for it refers to another knob
        for written in (other for other in settings if other.old_origin or other.new_origin):
            was, now = written.values.get(host, (None, None))
            if (now and now in (new or "")) or (was and was in (old or "")):
                return _source(written, settings)
    for macro in settings:
        if macro is setting:
            break  # a macro is nearly always defined before its use, and this rules out circles
        was, now = macro.values.get(host, (None, None))
        is_own = macro.new_origin and not catalog.knob(macro.name)
        if is_own and old and was and now and old.replace(was, now) == new:
            return _source(macro, settings)
    return setting


def _differ(old: Any, new: Any) -> bool:
    """Compare two parts of scenarios, whatever files and lines they were read from."""
    if old == new:
        return False
    if attrs.has(type(old)) and type(old) is type(new):
        names = (name for name in attrs.fields_dict(type(old)) if name != "origins")
        return any(_differ(getattr(old, name), getattr(new, name)) for name in names)
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        return any(_differ(old[key], new[key]) for key in old)
    if isinstance(old, tuple) and isinstance(new, tuple) and len(old) == len(new):
        return any(map(_differ, old, new))
    return True


def _host_fields(old: Sequence[HostSpec], new: Sequence[HostSpec]) -> tuple[str, ...]:
    names = [name for name in attrs.fields_dict(HostSpec) if name not in ("settings", "origins")]
    pairs = list(_twins(new, old))
    fields = [name for name in names if any(getattr(a, name) != getattr(b, name) for a, b in pairs)]
    return tuple(fields) if len(old) == len(new) else ("count", *(name for name in fields if name != "name"))


def mixed(old: Scenario, new: Scenario, changes: Sequence[Change], made: Collection[Change]) -> Scenario:
    """Return the scenario in which, of all the `changes` from old to new, only some are `made`."""
    unmade = {change.kind for change in changes if change not in made}
    if "machines" in unmade:
        pairs = [(host, twin.name) for host, twin in _twins(old.hosts, new.hosts)]
    else:
        pairs = [(host, host.name) for host in new.hosts]
    hosts = []
    for host, name in pairs:
        values: dict[str, str | None] = dict(host.settings)
        for change in changes:
            values |= {
                one.name: one.values[name][change in made] for one in change.settings if name in one.values
            }
        hosts.append(attrs.evolve(host, settings={k: v for k, v in values.items() if v is not None}))
    return attrs.evolve(old if "workload" in unmade else new, hosts=tuple(hosts))
