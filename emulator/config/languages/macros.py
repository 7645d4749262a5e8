"""Which macros a text mentions. The library expands them; this says what can depend on what."""

import graphlib
import re
from collections.abc import Iterable, Mapping

from ...errors import BadInput

_REFERENCE = re.compile(r"(?<!\$)\$\(([\w.]+)[):?]")
_COMPUTES = re.compile(r"(?<!\$)\$(?!ENV\()[a-z_]+\(|(?<!\$)\$\([\w.]*\$", re.I)
_WORD = re.compile(r"[\w.]+")
ENVIRONMENT = re.compile(r"\$ENV\((\w+)\)", re.I)


def references(text: str) -> list[str]:
    """The upper-case names of the macros that are put into the text as they are."""
    return [name.upper() for name in _REFERENCE.findall(text)]


def computes(text: str) -> bool:
    """Whether the text does more with a macro than put it in: `$INT(X)`, or `$(A_$(X))`."""
    return _COMPUTES.search(text) is not None


def calculates(text: str) -> bool:
    """Like `computes`, but ignores `$F()`, which only cuts at dots and slashes and so changes no number."""
    return computes(re.sub(r"\$F[a-z]*\(", "(", text))


def rolls(text: str) -> bool:
    return "$RANDOM_" in text.upper()


def mentions(text: str) -> list[str]:
    """Every name that the text may use as a macro."""
    return _WORD.findall(text.upper()) if computes(text) else references(text)


def dependants(names: Iterable[str], definitions: Iterable[tuple[str, str]]) -> set[str]:
    """The given upper-case names, and every macro whose definition depends on one of them."""
    users: dict[str, list[str]] = {}
    for name, value in definitions:
        for used in mentions(value):
            users.setdefault(used, []).extend((name.upper(), name.upper().rpartition(".")[2]))
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += users.get(name, ())
    return found


def refuse_loops(values: Mapping[str, str], origins: Mapping[str, str]) -> None:
    """Raise BadInput if macros refer to each other in a loop. Both mappings are by upper-case name.

    A macro that names itself means its earlier value, which is no loop.
    """
    graph = {name: [used for used in references(value) if used != name] for name, value in values.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        loop = error.args[1][::-1]
        origin = next((origins[name] for name in loop if name in origins), "")
        raise BadInput(
            f"{origin}: a macro loop, which would hang HTCondor: {' -> '.join(loop[:12])}"
        ) from error
