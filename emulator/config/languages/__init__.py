"""HTCondor's config and submit languages, read by HTCondor's own library in a sandboxed child process."""

from pathlib import Path

from ...errors import BadInput
from ...spec import Submission
from .config import HostConfig, Inline, Machine
from .config_reader import ConfigReader
from .sandbox import Sandbox
from .submit import SubmitDocument, SubmitFile, SubmitRequest

__all__ = ["HostConfig", "Machine", "SubmitRequest", "jobs_of", "read_config", "read_submit"]


def read_config(*sources: Path | str, machine: Machine | None = None) -> HostConfig:
    """One host's config. A Path is a file or a config.d folder, and a str is config text."""
    with Sandbox() as sandbox:
        parts = [Inline(source, "config", None) if isinstance(source, str) else source for source in sources]
        return ConfigReader(sandbox, Path()).read(parts, machine or Machine())


def read_submit(request: SubmitRequest | Path | str) -> Submission:
    """The jobs of a submit file. A Path is the file, and a str is its text."""
    if not isinstance(request, SubmitRequest):
        request = SubmitRequest(
            source=request, folder=request.parent if isinstance(request, Path) else Path()
        )
    with Sandbox() as sandbox:
        return jobs_of(SubmitDocument(sandbox, Path(), request).read())


def jobs_of(file: SubmitFile) -> Submission:
    """The jobs of a submit file. Raises BadInput, with the cause, if it has none."""
    causes = [finding for finding in file.findings if finding.kind == "no-jobs"]
    if not file.groups and causes:
        raise BadInput(str(causes[0]))
    return file.groups
