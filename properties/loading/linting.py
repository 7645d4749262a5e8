"""The files that `poolemu lint` is given, told apart by their names and what they hold."""

from collections.abc import Sequence
from pathlib import Path

from ...emulator.languages import SubmitRequest
from ...emulator.languages.document import is_file
from ...emulator.languages.sandbox import Sandbox
from ...emulator.languages.statements import read_text, scan
from ...emulator.lint import Report
from ...emulator.spec import HostSpec
from .resolving import Resolver
from .scenarios import read_scenario


def _is_submit_file(path: Path) -> bool:
    if path.suffix.lower() in (".sub", ".jdl"):
        return True
    lines = scan(read_text(path, str(path), errors="replace"), str(path)) if is_file(path) else []
    return any(line.kind == "queue" or line.name.lower() == "executable" for line in lines)


def lint_files(paths: Sequence[Path]) -> Report:
    """The config files are read in order, as one host's. Raises BadInput."""
    scenarios = [path for path in paths if path.suffix.lower() == ".toml"]
    submits = [path for path in paths if path not in scenarios and _is_submit_file(path)]
    configs = [path for path in paths if path not in scenarios + submits]
    with Sandbox() as sandbox:
        resolver = Resolver(sandbox, Path())
        if configs:
            host = HostSpec("node1", ("manager", "submit", "execute"), cpus=8, memory=32768)
            resolver.hosts([(host, configs)], made_up=True)
        for path in submits:
            resolver.read_submit(SubmitRequest(source=path, folder=path.parent))
        for path in scenarios:
            read_scenario(path, resolver, str(path), lint_any_trace=True)
        return resolver.report()
