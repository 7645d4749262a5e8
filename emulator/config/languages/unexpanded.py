"""The text of job transforms, whose macros the schedd expands for each job and not when it reads its config.

The library gives only expanded values, so a transform is taken from the statements that set it.
"""

import re
from collections.abc import Callable, Iterable, Mapping

from .statements import Statement

_TRANSFORM = re.compile(r"(SCHEDD\.)?JOB_TRANSFORM_(?!NAMES$)\w+")
_WORD = re.compile(r"[A-Za-z_][\w.]*")
_TEMPORARY = re.compile(r"^\s*(?:EVALMACRO\s+(\w+)|(\w+)\s*=)", re.I | re.M)


def transforms(
    statements: Iterable[Statement], values: Mapping[str, str], read_with: Callable[[str], Mapping[str, str]]
) -> dict[str, str]:
    """Return each transform as it is written, and the value of each config macro that one mentions.

    `statements` are those that took effect, and `values` what the library made of them. `read_with` has the
    library read them again with further lines.
    """
    written: dict[str, str] = {}
    for statement in statements:
        name = statement.name.upper()
        if statement.kind == "set" and _TRANSFORM.fullmatch(name):
            old = written.get(name, "")
            parts = re.split(rf"\$\({re.escape(name)}\)", statement.value, flags=re.I)
            written[name] = (f"{old} " if statement.appends else "") + old.join(parts)
    listed = re.findall(r"\w+", values.get("JOB_TRANSFORM_NAMES", "").upper())
    # No statement has the text of a template's transform. Its macros are defined to expand to themselves.
    if templates := [
        name
        for name in values
        if _TRANSFORM.fullmatch(name) and name not in written and name.partition("TRANSFORM_")[2] in listed
    ]:
        text = "\n".join(values[name] for name in templates)
        kept = [f"MY.{word.removeprefix('MY.')}" for word in ("Owner", *_WORD.findall(text))]
        kept += [evaluated or assigned for evaluated, assigned in _TEMPORARY.findall(text)]
        again = read_with("".join(f"{name} = $(DOLLAR)({name})\n" for name in dict.fromkeys(kept)))
        written |= {name: again.get(name, "") for name in templates}
    uses = re.findall(r"(?:\$\w*\(|\bdefined\s+)([\w.]+)", "\n".join(written.values()), re.I)
    return {name: values[name] for name in map(str.upper, uses) if name in values} | written
