"""Linting the files that `poolemu lint` is given. Their names and contents tell which kind each is."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..emulator.config.languages import SubmitRequest
from ..emulator.config.languages.document import is_file
from ..emulator.config.languages.sandbox import Sandbox
from ..emulator.config.languages.statements import read_text, scan
from ..emulator.spec import HostSpec
from ..properties.scenarios.loading.resolving import Resolver
from ..properties.scenarios.loading.roles import ROLES, lay_out
from ..properties.scenarios.loading.scenarios import read_scenario
from ..properties.scenarios.loading.sites import Site
from .linter import Linter
from .report import Report


def _is_submit_file(path: Path) -> bool:
    if path.suffix.lower() in (".sub", ".jdl"):
        return True
    lines = scan(read_text(path, str(path), errors="replace"), str(path)) if is_file(path) else []
    return any(line.kind == "queue" or line.name.lower() == "executable" for line in lines)


def lint_files(
    paths: Sequence[Path], site: Site | None = None, note: Callable[[str], object] = str
) -> Report:
    """Lint the files together. Each role reads the config files in order, as in a run. Raises BadInput."""
    site = site or Site()
    scenarios = [path for path in paths if path.suffix.lower() == ".toml"]
    submits = [path for path in paths if path not in scenarios and _is_submit_file(path)]
    configs = [path for path in paths if path not in scenarios + submits]
    layout = lay_out(configs, site.role_config)
    for text in layout.notes:
        note(text)
    with Sandbox() as sandbox:
        linter = Linter()
        resolver = Resolver(sandbox, Path(), linter)
        linter.add_attributes(site.attributes)
        if any(layout.sources.values()):
            apart = [("cm", ROLES[:1]), ("submit", ROLES[1:2]), ("node1", ROLES[2:])]
            alike = all(sources == layout.sources["execute"] for sources in layout.sources.values())
            hosts = [
                (HostSpec(name, roles, cpus=8, memory=32768), layout.of(roles))
                for name, roles in ([("node1", ROLES)] if alike else apart)
            ]
            resolver.hosts(hosts, made_up=True)
        for path in submits:
            resolver.read_submit(SubmitRequest(source=path, folder=path.parent))
        for path in scenarios:
            read_scenario(path, resolver, str(path), review_any_trace=True)
        return linter.report(resolver.defaults)
