"""Which files travel between the submit host and a job's sandbox, and where they land.

Each function does all that it can, and returns its failures beside that.
"""

import posixpath
import re

from ..classads.ads import Ad
from ..codes import Hold
from ..messages.claims import Reason
from ..world.files import Content, Files, make_folders
from ..world.programs import NULL

STREAMS = {"Out": "_condor_stdout", "Err": "_condor_stderr"}
_URL = re.compile(r"[a-z][\w+.-]*://", re.I)
Bundle = dict[str, Content]  # by path in the sandbox; a folder's ends in a slash
Failures = list[OSError]


def _listed(ad: Ad, name: str) -> list[str]:
    return [path.strip() for path in str(ad.get(name, "")).split(",") if path.strip()]


def travels(ad: Ad, stream: str) -> bool:
    """Whether In, Out or Err is transferred, where files are."""
    return ad.get(stream, NULL) != NULL and ad.get("Transfer" + stream, True) is not False


def sandbox_name(ad: Ad, stream: str) -> str:
    if stream == "In":
        return posixpath.basename(str(ad["In"]))
    return STREAMS["Out" if stream == "Err" and ad["Err"] == ad.get("Out") else stream]


def _pack(files: Files, path: str, name: str, uid: int, bundle: Bundle, failures: Failures) -> None:
    try:
        if files.is_dir(path):
            if name:
                bundle[name + "/"] = Content()
            for entry in files.listdir(path, uid):
                _pack(files, posixpath.join(path, entry), posixpath.join(name, entry), uid, bundle, failures)
        else:
            bundle[name] = files.read(path, uid)
    except OSError as error:
        failures.append(error)


def _name_in_transit(ad: Ad, path: str) -> str:
    """A path that ends in a slash stands for the folder's contents."""
    keeps_path = ad.get("PreserveRelativePaths") is True and not path.startswith(("/", ".."))
    return posixpath.normpath(path) if keeps_path else posixpath.basename(path)


def pack_input(files: Files, ad: Ad, uid: int) -> tuple[Bundle, Failures]:
    """No URL is fetched: each arrives as an empty file."""
    bundle: Bundle = {}
    failures: Failures = []
    paths = _listed(ad, "TransferInput") + [ad["In"]] * travels(ad, "In")
    for path in [ad["Cmd"]] * (ad.get("TransferExecutable") is not False) + paths:
        if _URL.match(path):
            bundle[posixpath.basename(path.rstrip("/"))] = Content()
        else:
            _pack(files, posixpath.join(ad["Iwd"], path), _name_in_transit(ad, path), uid, bundle, failures)
    return bundle, failures


def pack_output(
    files: Files, ad: Ad, scratch: str, uid: int, inputs: Bundle, failed: bool
) -> tuple[Bundle, Failures]:
    """The named files, or each new or changed one at the sandbox's top. Only the streams if it `failed`."""
    bundle: Bundle = {}
    failures: Failures = []
    for name in dict.fromkeys(sandbox_name(ad, stream) for stream in STREAMS if travels(ad, stream)):
        bundle[name] = Content()
        if files.exists(path := f"{scratch}/{name}"):
            _pack(files, path, name, uid, bundle, failures)
    if failed:
        return bundle, failures
    if "TransferOutput" in ad:
        for path in _listed(ad, "TransferOutput"):
            _pack(files, posixpath.join(scratch, path), _name_in_transit(ad, path), uid, bundle, failures)
        return bundle, failures
    own = (posixpath.basename(ad["Cmd"]), ".job.ad", ".machine.ad", *bundle)
    for name in files.listdir(scratch, uid):
        if name not in own and not files.is_dir(path := f"{scratch}/{name}"):
            _pack(files, path, name, uid, bundle, failures)
            if name in inputs and name in bundle and bundle[name].data == inputs[name].data:
                del bundle[name]
    return bundle, failures


def unpack(files: Files, bundle: Bundle, folder: str, uid: int, remaps: dict[str, str]) -> Failures:
    """A remap is of a file, or of a folder above it. What is remapped to a URL is taken to arrive."""
    failures = []
    for name, content in bundle.items():
        top, slash, rest = name.partition("/")
        target = remaps.get(name) or remaps.get(top, top) + slash + rest
        if _URL.match(target):
            continue
        path = posixpath.join(folder, target)
        try:
            if name not in STREAMS.values():
                make_folders(files, path, uid, below=folder)
            if not name.endswith("/"):
                files.write(path, content, uid)
        except OSError as error:
            failures.append(error)
    return failures


def output_remaps(ad: Ad) -> dict[str, str]:
    pairs = (remap.partition("=") for remap in str(ad.get("TransferOutputRemaps", "")).split(";"))
    streams = {name: ad[stream] for stream, name in STREAMS.items() if stream in ad}
    return {name.strip(): target.strip() for name, _, target in pairs if target.strip()} | streams


def size_of(bundle: Bundle) -> int:
    return sum(content.size for content in bundle.values())


def failure(failures: Failures, output: bool, sending: bool, submit_host: str, slot: str) -> Reason | None:
    """The hold that follows, as told by the side that was sending or receiving."""
    if not failures:
        return None
    first, sides = failures[0], (f"access point {submit_host}", f"execution point {slot}")
    here, there = reversed(sides) if output == sending else sides
    text = (
        f"Transfer {'output' if output else 'input'} files failure at {here} while "
        f"{'sending files to' if sending else 'receiving files from'} {there}. "
        f"Details: {len(failures)} total failures: first failure: "
        f"{'reading from' if sending else 'writing to'} file {first.filename}: "
        f"(errno {first.errno}) {first.strerror}"
    )
    return Reason(text, Hold.TransferOutputError if output else Hold.TransferInputError, first.errno or 0)
