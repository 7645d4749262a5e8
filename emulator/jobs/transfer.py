"""Which files travel between the submit host and a job's sandbox, and where they land.

A failure does not stop a transfer: each function moves the files that it can, and returns the errors.
"""

import posixpath

from .. import journal
from ..classads.ads import Ad
from ..codes import Hold
from ..messages.claims import Reason
from ..world.files import Content, Files, make_folders
from ..world.host import Host
from ..world.programs import NULL
from .jobad.transfer import URL, listed, remaps

STREAMS = {"Out": "_condor_stdout", "Err": "_condor_stderr"}
Bundle = dict[str, Content]  # by path in the sandbox; the path of a folder ends in a slash
Failures = list[OSError]


def _listed(ad: Ad, name: str) -> list[str]:
    return listed(str(ad.get(name, "")))


def travels(ad: Ad, stream: str) -> bool:
    """Whether the stream In, Out or Err is transferred, for a job that uses file transfer."""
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
    """Return the name that a file has on the other side. A final slash stands for a folder's contents."""
    keeps_path = ad.get("PreserveRelativePaths") is True and not path.startswith(("/", ".."))
    return posixpath.normpath(path) if keeps_path else posixpath.basename(path)


def pack_input(files: Files, ad: Ad, uid: int) -> tuple[Bundle, Failures]:
    """Read the job's input on the submit host. A URL is not fetched, and arrives as an empty file."""
    bundle: Bundle = {}
    failures: Failures = []
    paths = _listed(ad, "TransferInput") + [ad["In"]] * travels(ad, "In")
    for path in [ad["Cmd"]] * (ad.get("TransferExecutable") is not False) + paths:
        if URL.match(path):
            bundle[posixpath.basename(path.rstrip("/"))] = Content()
        else:
            _pack(files, posixpath.join(ad["Iwd"], path), _name_in_transit(ad, path), uid, bundle, failures)
    return bundle, failures


def pack_output(
    files: Files, ad: Ad, scratch: str, uid: int, inputs: Bundle, listing: str | None
) -> tuple[Bundle, Failures]:
    """Read the job's output from its sandbox: the streams, and the files that its attribute `listing` names.

    If the job lacks that attribute, each file at the top that differs from `inputs` is read. With no
    `listing`, only the streams are.
    """
    bundle: Bundle = {}
    failures: Failures = []
    for name in dict.fromkeys(sandbox_name(ad, stream) for stream in STREAMS if travels(ad, stream)):
        bundle[name] = Content()
        if files.exists(path := f"{scratch}/{name}"):
            _pack(files, path, name, uid, bundle, failures)
    if listing is None:
        return bundle, failures
    if listing in ad:
        for path in _listed(ad, listing):
            _pack(files, posixpath.join(scratch, path), _name_in_transit(ad, path), uid, bundle, failures)
        return bundle, failures
    own = (posixpath.basename(ad["Cmd"]), ".job.ad", ".machine.ad", *bundle)
    for name in files.listdir(scratch, uid):
        if name not in own and not files.is_dir(path := f"{scratch}/{name}"):
            _pack(files, path, name, uid, bundle, failures)
            if name in inputs and name in bundle and bundle[name].data == inputs[name].data:
                del bundle[name]
    return bundle, failures


def remapped(name: str, targets: dict[str, str]) -> str:
    """Return where a file goes. A remap names either the file or the top folder of its path."""
    top, slash, rest = name.partition("/")
    return targets.get(name) or targets.get(top, top) + slash + rest


def unpack(files: Files, bundle: Bundle, folder: str, uid: int, targets: dict[str, str]) -> Failures:
    """Write the files into `folder`, or where `targets` remaps them. A URL is taken to receive its file."""
    failures = []
    for name, content in bundle.items():
        if URL.match(target := remapped(name, targets)):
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
    """Return the job's transfer_output_remaps, with those that take the streams to Out and Err."""
    streams = {name: ad[stream] for stream, name in STREAMS.items() if stream in ad}
    return remaps(str(ad.get("TransferOutputRemaps", ""))) | streams


def size_of(bundle: Bundle) -> int:
    return sum(content.size for content in bundle.values())


def record_error(host: Host, job: str, path: str, error: OSError) -> None:
    """Record in the journal that a file of the job could not be used on this host."""
    host.journal.add(journal.FileFailed(host.kernel.now, host.name, job, path, error.errno or 0))


def failure(failures: Failures, output: bool, sending: bool, submit_host: str, slot: str) -> Reason | None:
    """Return the reason to hold a job for these failures, worded by the side that sent or received."""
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
