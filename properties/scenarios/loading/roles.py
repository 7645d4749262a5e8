"""Which of a site's config files the hosts of each role read."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ....emulator.config.languages.config import Source
from ....emulator.config.languages.document import is_file
from ....emulator.config.languages.folders import Part, option_for, subfolders
from ....emulator.config.languages.statements import read_text, scan
from ....emulator.errors import BadInput
from ....emulator.spec import Role
from ....emulator.storage.atomic import note_input

_DAEMONS: dict[Role, str] = {"manager": "COLLECTOR|NEGOTIATOR", "submit": "SCHEDD", "execute": "STARTD"}
_TEMPLATES: dict[Role, str] = {"manager": "central_?manager", "submit": "submit", "execute": "execute"}
ROLES = tuple(_DAEMONS)


class Layout(NamedTuple):
    sources: dict[Role, list[Source]]
    head: bool  # the manager is also the submit host
    notes: list[str]  # tell the user of choices that they did not ask for

    def of(self, roles: Sequence[Role]) -> list[Source]:
        """Return the config sources that a host with these roles reads."""
        first, *others = (self.sources[role] for role in roles)
        return [*first, *dict.fromkeys(source for each in others for source in each if source not in first)]


def _declared(path: Path) -> frozenset[Role]:
    """Return the roles that a file gives its host by DAEMON_LIST or `use ROLE`.

    The set is empty if they depend on an `if`.
    """
    try:
        statements = scan(read_text(path, str(path), errors="surrogateescape"), str(path))
    except BadInput:
        return frozenset()  # the error is reported when a host reads the file
    roles: set[Role] = set()
    depth = 0
    for line in statements:
        depth += (line.kind == "if") - (line.kind == "endif")
        if line.kind == "set" and line.name.upper() == "DAEMON_LIST":
            found = {role for role in ROLES if re.search(rf"\b({_DAEMONS[role]})\b", line.value, re.I)}
        elif line.kind == "use" and re.match(r"\s*use\s+role\b", line.text, re.I):
            found = {role for role in ROLES if re.search(f"{_TEMPLATES[role]}|personal", line.text, re.I)}
        else:
            continue
        if depth:
            return frozenset()
        roles |= found
    return frozenset(roles)


def _files(sources: Sequence[Source]) -> list[Path]:
    files: list[Path] = []
    for path in (source for source in sources if isinstance(source, Path)):
        note_input(path)
        try:
            files += [
                entry
                for entry in sorted(path.iterdir())
                if not re.search(r"^[.#]|~$|\.(rpm|dpkg)", entry.name)
            ]
        except OSError:
            files.append(path)
    return list(filter(is_file, files))


def lay_out(common: Sequence[Source], own: Mapping[Role, Sequence[Source]]) -> Layout:
    """Decide which config each role reads: the `common` sources, and then the role's `own`.

    Common files that declare different roles cannot all be meant for one host, so each goes only to the roles
    that it declares.
    """
    declared = {path: roles for path in _files(common) if (roles := _declared(path))}
    if len({*declared.values()}) < 2 or frozenset(ROLES) in declared.values():
        declared = {}
    notes = [
        f"{path} sets up the role {' and '.join(role for role in ROLES if role in roles)}, "
        "so no other host reads it"
        for path, roles in declared.items()
    ]
    named = [source for each in (common, *own.values()) for source in each if isinstance(source, Path)]
    real = {path.resolve() for path in named}
    notes += [
        f"{folder} is not read, since HTCondor reads no subfolder; {option_for(folder)} would read it"
        for path in named
        if _files([path])
        for folder in subfolders(path)
        if not any(other.is_relative_to(folder.resolve()) for other in real)
    ]
    # A file that is named for a role is that role's alone, even if it lies in a common folder.
    claimed = {path.resolve() for each in own.values() for path in each if isinstance(path, Path)}
    sources: dict[Role, list[Source]] = {role: [] for role in ROLES}
    for role in ROLES:
        for source in common:
            files = _files([source])
            others = [
                path
                for path in files
                if role not in declared.get(path, ROLES) or (path != source and path.resolve() in claimed)
            ]
            if not others or not isinstance(source, Path):
                sources[role].append(source)
            elif len(others) < len(files):
                sources[role].append(Part(source, tuple(path.name for path in others)))
        sources[role] += own.get(role, ())
    servers = [
        {*_files(own.get(role, ())), *(p for p in declared if role in declared[p])} for role in ROLES[:2]
    ]
    larger = max(servers, key=len)
    head = all(each <= larger for each in servers) and any({*ROLES[:2]} <= _declared(path) for path in larger)
    if head:
        sources["manager"] = sources["submit"] = sources[ROLES[servers.index(larger)]]
    return Layout(sources, head, notes)
