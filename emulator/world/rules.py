"""Network rules: what one sees of a message, and what it can do to it."""

import enum
import hashlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from .. import journal
from ..messages import Message
from ..messages.claims import InputFiles, OutputFiles
from ..messages.content import Content
from .hooks import wrong_result

_WANTED = "None, seconds of delay, a poolemu.Fate, or a dict of new bytes for some of the message's files"


class Fate(enum.Enum):
    CLOSE = "closed"  # the connection closes in place of the message
    LOSE = "lost"  # the message, and the connection with it, vanishes without a word


class Envelope(NamedTuple):
    """A message on its way, as a network rule sees it."""

    name: str
    message: Message
    source: str  # host names
    destination: str
    sender: str  # "schedd", "shadow", "tool"...
    receiver: str

    @property
    def files(self) -> dict[str, bytes]:
        """The job's files that the message carries, by their names in the sandbox."""
        if not isinstance(self.message, InputFiles | OutputFiles):
            return {}
        return {name: file.data for name, file in self.message.files.items() if not name.endswith("/")}


Rule = Callable[[Envelope], Fate | float | dict[str, bytes] | None]  # a number is seconds of delay


class FileAltered(journal.Event):
    """A rule changed a file in transfer. `before` and `after` are the `fingerprint` of its bytes."""

    source: str
    destination: str
    name: str
    before: str
    after: str


def fingerprint(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def apply(rules: Iterable[Rule], envelope: Envelope) -> tuple[Message, float, Fate | None]:
    """Return the message as the rules leave it, its delay in seconds, and its fate. Raises BadInput."""
    delay_s = 0.0
    for rule in rules:
        verdict = rule(envelope)
        if not verdict:
            continue
        if isinstance(verdict, Fate):
            return envelope.message, delay_s, verdict
        if isinstance(verdict, int | float) and verdict is not True and verdict > 0:
            delay_s += verdict
        elif isinstance(verdict, dict) and _fits(verdict, envelope.files):
            envelope = envelope._replace(message=_with_files(envelope.message, verdict))
        else:
            raise wrong_result(rule, verdict, _WANTED)
    return envelope.message, delay_s, None


def _fits(changed: dict[str, bytes], files: dict[str, bytes]) -> bool:
    return all(name in files and isinstance(data, bytes) for name, data in changed.items())


def _with_files(message: Message, changed: dict[str, bytes]) -> Message:
    assert isinstance(message, InputFiles | OutputFiles)
    files = dict(message.files)
    for name, data in changed.items():
        if data != files[name].data:
            files[name] = Content.of(data, files[name].mode)
    return msgspec.structs.replace(message, files=files)


def alterations(at: float, sent: Envelope, arriving: Message) -> Iterable[FileAltered]:
    new = sent._replace(message=arriving).files
    for name, data in sent.files.items():
        if new[name] != data:
            yield FileAltered(
                at, sent.source, sent.destination, name, fingerprint(data), fingerprint(new[name])
            )
