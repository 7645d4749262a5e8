"""The settings of each host of a pool, with the line that each came from and what differs by daemon.

Hosts with the same files and size share one reading, made under a stand-in name that is then replaced. If
the files compute with the host's name, they are read again for each host.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from ...errors import BadInput
from .. import knobs
from . import macros, unexpanded
from .config import ANY_DAEMON, DISARMED, SUBSYSTEMS, ConfigDocument, HostConfig, Machine, Source
from .document import OURS
from .map_files import read_map_files
from .sandbox import Runaway, Sandbox

_DAEMON_AWARE = re.compile(rf"\b(SUBSYSTEM|LOCALNAME|Is({'|'.join(SUBSYSTEMS)}))\b", re.I)
# HTCondor's own values, by machine and subsystem. They are the same for every reader.
_DEFAULTS: dict[tuple[Machine, str], dict[str, str]] = {}
_MOST_DEFAULTS = 200
_STAND_IN = Machine("poolemu-any-host.poolemu-any-domain", "poolemu-any-address")


class ConfigReader:
    """Reads the config of any number of hosts with one sandbox."""

    def __init__(self, sandbox: Sandbox, base: Path) -> None:
        self._sandbox, self._base = sandbox, base
        self._shared: dict[tuple[tuple[Source, ...], Machine], HostConfig | None] = {}

    def read(self, sources: Iterable[Source], machine: Machine) -> HostConfig:
        sources = tuple(sources)
        if not sources:
            return HostConfig({}, {})
        anyone = attrs.evolve(machine, fqdn=_STAND_IN.fqdn, address=_STAND_IN.address)
        if (sources, anyone) not in self._shared:
            self._shared[sources, anyone] = self._read_for_any(sources, anyone)
        shared = self._shared[sources, anyone]
        if shared is None:
            return self._resolve(self._document(sources, machine))
        personal = {name: value for name, value in shared.settings.items() if "poolemu-any-" in value}
        for stand_in, real in zip(anyone.identity().values(), machine.identity().values(), strict=True):
            personal = {name: value.replace(stand_in, real) for name, value in personal.items()}
        return attrs.evolve(shared, settings=shared.settings | personal) if personal else shared

    def defaults(self, machine: Machine, subsystem: str = ANY_DAEMON) -> dict[str, str]:
        """Every knob that has a value before the user's files are read."""
        if (machine, subsystem) not in _DEFAULTS:
            if len(_DEFAULTS) >= _MOST_DEFAULTS:
                _DEFAULTS.clear()
            document = ConfigDocument(self._sandbox, self._base, machine)
            document.load(subsystem=subsystem)
            _DEFAULTS[machine, subsystem] = document.knobs()
        return _DEFAULTS[machine, subsystem]

    def _document(self, sources: Sequence[Source], machine: Machine) -> ConfigDocument:
        document = ConfigDocument(self._sandbox, self._base, machine)
        document.add_sources(sources)
        return document

    def _read_for_any(self, sources: Sequence[Source], anyone: Machine) -> HostConfig | None:
        try:
            document = self._document(sources, anyone)
            config = self._resolve(document)
        except BadInput as error:
            if isinstance(error.__cause__, Runaway):
                raise
            return None  # the stand-in name may be the cause; if not, reading for a real host raises
        return None if document.tells_hosts_apart(config) else config

    def _resolve(self, document: ConfigDocument) -> HostConfig:
        settings, origins, live = self._as_daemon(document, ANY_DAEMON)
        prefixes = {name.partition(".")[0] for name in settings if "." in name}
        aware = any(_DAEMON_AWARE.search(statement.text) for statement in document.statements)
        common = dict(settings)
        for subsystem in SUBSYSTEMS:
            if aware or subsystem in prefixes:
                own, own_origins, own_live = self._as_daemon(document, subsystem)
                live |= own_live
                defaults = self.defaults(document.machine, subsystem)
                for name in {**common, **own}:
                    key = name if "." in name else f"{subsystem}.{name}"
                    value = own.get(name, defaults.get(name, ""))
                    if value != common.get(name) and key.startswith(f"{subsystem}."):
                        settings[key] = value
                        origins[key] = own_origins.get(key) or own_origins.get(name, "")
        statements = tuple(s for index, s in enumerate(document.statements) if index in live)
        skipped = tuple(s for index, s in enumerate(document.statements) if index not in live)
        for statement in statements:
            document.note_environment(statement)
        origins = {name: origins[name] for name in settings if origins.get(name)}
        maps, missing = read_map_files(settings, origins, document.places, self._base)
        settings |= maps
        document.findings += missing
        return HostConfig(
            settings, origins, statements, skipped, tuple(document.findings), tuple(document.excluded)
        )

    def _as_daemon(
        self, document: ConfigDocument, subsystem: str
    ) -> tuple[dict[str, str], dict[str, str], set[int]]:
        """The settings, their origins, and the numbers of the statements that took effect."""
        defaults = self.defaults(document.machine, subsystem)
        document.load(subsystem=subsystem)
        values = document.knobs()
        live = [index for index, branch in enumerate(document.branches) if not branch or branch in values]
        origins: dict[str, str] = {}
        for index in live:
            statement = document.statements[index]
            if statement.kind == "set" and "$" not in statement.name:
                origins[statement.name.upper()] = statement.origin
            elif statement.kind in ("set", "use"):
                document.load(index, subsystem)
                before = document.knobs()
                document.load(index + 1, subsystem)
                after = document.knobs()
                # A knob of the user's that merely mentions one of these keeps its own line.
                mentioned = [(s.name, s.value) for s in document.statements[:index] if s.kind == "set"]
                changed = _changed(before, after)
                for name in changed:
                    others = [value for key, value in mentioned if key.upper() == name][-1:]
                    if not any(
                        used in changed and used != name for v in others for used in macros.mentions(v)
                    ):
                        origins[name] = statement.origin
        # A default that follows a changed knob is kept only if the model reads it.
        derived = [name for name in _changed(defaults, values) if name not in defaults or knobs.lookup(name)]
        names = [name for name in {**origins, **dict.fromkeys(derived)} if not name.startswith(OURS)]
        kept = [name for name in names if name not in DISARMED]

        def read_with(extra: str) -> dict[str, str]:
            document.load(subsystem=subsystem, extra=extra)
            return document.knobs()

        written = unexpanded.transforms((document.statements[index] for index in live), values, read_with)
        return {name: values.get(name, "") for name in kept} | written, origins, set(live)


def _changed(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return [name for name in {**after, **before} if before.get(name) != after.get(name)]
