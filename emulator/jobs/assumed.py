"""Creates the files that a job names, for a pool that assumes that all such files exist."""

import posixpath
from collections.abc import Iterator

from ..classads.ads import Ad
from ..spec import PoolSpec, Program
from ..world.files import Content, Files, ModelFiles
from .jobad.transfer import NULL_FILE, URL, full_path, listed, remaps


def local(ad: Ad, names: list[str]) -> Iterator[str]:
    for name in names:
        if name != NULL_FILE and not URL.match(name) and "$$(" not in name:
            yield full_path(ad["Iwd"], name)


def streams(ad: Ad, *names: str) -> list[str]:
    return [ad[name] for name in names if ad.get(f"Transfer{name}", True)]


def inputs(ad: Ad) -> Iterator[str]:
    return local(ad, streams(ad, "In") + listed(ad.get("TransferInput", "")))


def assume(files: Files, spec: PoolSpec, ad: Ad, uid: int) -> None:
    """Create the job's missing files and folders. A name with $$() is skipped until a match fills it in."""
    assert isinstance(files, ModelFiles)
    written = [ad["Out"], ad["Err"], ad.get("UserLog", NULL_FILE)]
    written += remaps(ad.get("TransferOutputRemaps", "")).values()
    wanted: dict[str, Content | None] = {ad["Iwd"]: None}
    wanted |= {posixpath.dirname(path): None for path in local(ad, written)}
    wanted |= {path: None if path.endswith("/") else Content() for path in inputs(ad)}
    if command := ad.get("Cmd"):
        program = spec.programs.get(posixpath.basename(command)) or spec.programs.get("*") or Program()
        wanted[full_path(ad["Iwd"], command)] = Content(size=program.size)
    # Longer paths come first, so that a path with another below it is created as a folder.
    for path in sorted(wanted, key=len, reverse=True):
        if not files.exists(path):
            files.install(path, uid, 0o755, wanted[path])
