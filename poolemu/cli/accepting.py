"""The file of accepted findings that `lint` and `check` share: reading it, and adding to it."""

import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import attrs
import tomli_w
from cyclopts import Parameter

from ..emulator.config.languages.document import exists
from ..emulator.config.languages.statements import BOM
from ..emulator.errors import BadInput
from ..emulator.storage import atomic
from ..emulator.text import count, plain
from ..properties.accepted import Accepted, AcceptedFailure, AcceptedFinding
from ..properties.scenarios.loading.toml import read_toml

Entry = AcceptedFinding | AcceptedFailure
Accept = Annotated[Path | None, Parameter(help="A file of accepted findings, which fail nothing.")]
AcceptNew = Annotated[
    bool, Parameter(help="Add all that fails now to the file of --accept, which need not exist yet.")
]
_HEADING = "# What `poolemu lint` and `poolemu check` accept. An entry may give its reason as `why`.\n"


class AcceptedFile:
    """The file that --accept names. With no path, nothing is accepted. With `grows`, --accept-new adds
    to it."""

    def __init__(self, path: Path | None, grows: bool) -> None:
        self.path, self.grows = path, grows
        self.accepted = Accepted()
        self._origins: dict[Entry, str] = {}
        if path is None and grows:
            raise BadInput("--accept-new needs --accept FILE, the file to which it adds")
        if path is not None and grows:
            atomic.check_file(path, f"--accept {path}")
            atomic.note_input(path)
        if path is not None and (exists(path) or not grows):
            top = read_toml(path, str(path))
            self.accepted = top.record(Accepted)
            nodes = top.entries("findings") + top.entries("failures")
            entries: list[Entry] = [*self.accepted.findings, *self.accepted.failures]
            self._origins = {entry: node.origin for entry, node in zip(entries, nodes, strict=True)}

    def stale(self, entries: Iterable[Entry]) -> list[tuple[str, str]]:
        """Return the file and line of each entry that matched nothing, with a message for it."""
        return [(self._origins[entry], f"is accepted, but was not found: {entry}") for entry in entries]

    def add(self, entries: Sequence[Entry]) -> str:
        """Append the entries, leave the rest of the file as it is, and return a message for the user."""
        assert self.path is not None
        text = self.path.read_bytes().decode() if exists(self.path) else _HEADING
        for entry in entries:
            table = attrs.asdict(entry, filter=lambda _, value: bool(value))
            header = "findings" if isinstance(entry, AcceptedFinding) else "failures"
            text += f"\n[[{header}]]\n{tomli_w.dumps(table)}"
        try:
            tomllib.loads(text.removeprefix(BOM))
        except tomllib.TOMLDecodeError as error:
            raise BadInput(
                f"{self.path}: to add to it, write each entry under [[findings]] or [[failures]]"
            ) from error
        with atomic.guarding_inputs():  # a new guard, since this input is meant to be replaced
            atomic.write_atomically(self.path, text.encode())
        return plain(f"Added {count(len(entries), 'finding')} to {self.path}.")
