"""Reading attributes from command-line options, where a shell may have removed the quotes."""

import re
import shlex
from collections.abc import Iterable

from ....emulator.classads import ads
from ....emulator.classads.ads import Ad, Value
from ....emulator.errors import BadInput

_ASSIGNMENT = re.compile(r"(?:\+|(?i:my|target)\.)?([A-Za-z_]\w*)\s*(?:=\s*(.*))?", re.A | re.S)
_CONSTANT = re.compile(r"true|false|undefined|error|[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I | re.A)
_SYNTAX = re.compile(r'["\u2018\u2019\u201c\u201d(){}\[\]<>=!&|?*]|\s[-+/%]\s|^(?i:my|target)\.')
# The startd works these out, so that a value given for one would be lost.
_FROM_NODES = re.compile(r"(Total|Detected|TotalSlot)?(Cpus|Memory|GPUs)|Disk|Machine|Name", re.I)
_FROM_CONFIG = re.compile(r"Start|Rank|Requirements|State|Activity|UidDomain|FileSystemDomain", re.I)


def _value(text: str) -> Value:
    if quoted := re.fullmatch(r"'([^']*)'", text):
        return ads.string(quoted[1])
    return ads.expr(text) if _CONSTANT.fullmatch(text) or _SYNTAX.search(text) else ads.string(text)


def read_attributes(option: str, texts: Iterable[str]) -> Ad:
    """Build an ad from texts of the form NAME=VALUE. NAME alone means true, and a value of plain words is a
    string. Raises BadInput.
    """
    ad: Ad = {}
    for text in texts:
        found = _ASSIGNMENT.fullmatch(text.strip())
        if not found or found[2] == "" or (found[2] or "").startswith(("=", "?=", "!=")):
            raise BadInput(f"{option} {text}: write NAME=VALUE, as in HasDocker=true or Site=north")
        try:
            ads.put(ad, found[1], True if found[2] is None else _value(found[2]))
        except ads.ExpressionError as error:
            raise BadInput(f"{option} {found[1]}: {error}") from error
    return ad


def read_machine_attributes(texts: Iterable[str]) -> Ad:
    ad = read_attributes("--attribute", texts)
    for name in ad:
        if _FROM_NODES.fullmatch(name):
            raise BadInput(f"--attribute {name}: that comes from --nodes or --machines")
        if _FROM_CONFIG.fullmatch(name):
            raise BadInput(f"--attribute {name}: the startd works that out from its config")
    return ad


def as_option(option: str, name: str, value: Value) -> str:
    """Return the command-line option that sets the attribute, quoted for a shell."""
    plain = isinstance(value, str) and re.fullmatch(r"\w[\w.,/-]*", value) and _value(value) == value
    return f"{option} {shlex.quote(f'{name}={value if plain else ads.unparse(value)}')}"


def merged(ad: Ad, more: Ad) -> Ad:
    result = dict(ad)
    for name, value in more.items():
        ads.put(result, name, value)
    return result
