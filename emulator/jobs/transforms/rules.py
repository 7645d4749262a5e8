"""Reading a transform in HTCondor's native syntax, and applying it to a job's ad.

The schedd keeps what the jobs of a cluster share in a cluster ad, and transforms each job's own ad on top of
it. That has two effects. Deleting a shared attribute only makes it undefined. And a rule with a regular
expression sees only the job's own attributes: those that differ from the cluster's, or that a rule has set.

Left out: iterating with TRANSFORM, and `use` and `include` within a transform.
"""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...classads import ads
from ...classads.ads import Ad, Value
from ...classads.evaluation import evaluate, is_true
from ...config.languages.statements import Statement, scan
from ...errors import BadInput
from .macros import Macros, TransformError, as_text, as_value

_HEADER = re.compile(r"(name|universe|requirements|transform)\s+(?![\s=:])(.*)", re.I)
_RULE = re.compile(r"(\S+)\s+(?:/((?:[^/\\]|\\.)*)/\w*|(\S+?)[,=]?)(?:\s+(?:[,=]\s+)?(.*))?")
_ARGUMENTS = {"COPY": 2, "DEFAULT": 2, "DELETE": 1, "EVALMACRO": 2, "EVALSET": 2, "RENAME": 2, "SET": 2}
_ATTRIBUTE = re.compile(r"[A-Za-z_]\w*")


class Transform(NamedTuple):
    requirements: Value
    statements: tuple[Statement, ...]

    def applies_to(self, ad: Ad, now: int) -> bool:
        return is_true(evaluate(self.requirements, ad, now=now))

    def apply(self, macros: Macros, own: set[str]) -> None:
        """Change `macros.ad` in place. `own` names the job's own attributes. Raises TransformError."""
        for statement in _taken(self.statements, macros):
            if statement.kind == "set":
                old = f"$({statement.name}) " if statement.appends else ""
                macros.assign(macros.expand(statement.name), old + statement.value)
            elif statement.kind == "error":
                raise TransformError(macros.expand(statement.value))
            elif statement.kind in ("other", "queue"):
                _apply_rule(" ".join(statement.value.splitlines()), macros, own)


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Transform:
    """Raises ads.ExpressionError if REQUIREMENTS does not parse. Macros are not expanded there."""
    requirements: Value = True
    lines = []
    for line in text.splitlines():
        header = _HEADER.fullmatch(line.strip())
        if header is None:
            lines.append(line)
        elif header[1].upper() == "REQUIREMENTS":
            requirements = ads.expr(header[2])
        elif header[1].upper() == "TRANSFORM":
            break
    try:
        statements = scan("\n".join(line for line in lines if line.strip().upper() != "TRANSFORM"), "line")
    except BadInput as error:
        # HTCondor finds this only when a job meets the requirements, and then refuses the job.
        statements = [Statement("error", "", str(error), "", "")]
    return Transform(requirements, tuple(statements))


def _taken(statements: tuple[Statement, ...], macros: Macros) -> Iterator[Statement]:
    """Yield the statements in the branches that are taken. Each condition sees what came before it."""
    # For each open `if`: "taking" its present branch, "seeking" one to take, or "done".
    branches: list[str] = []
    for statement in statements:
        kind = statement.kind
        if kind == "if":
            branches.append("seeking" if not branches or branches[-1] == "taking" else "done")
        if kind in ("if", "elif", "else"):
            if branches[-1] != "seeking":
                branches[-1] = "done"
            elif kind == "else" or macros.holds(statement.value):
                branches[-1] = "taking"
        elif kind == "endif":
            branches.pop()
        elif not branches or branches[-1] == "taking":
            yield statement


def _apply_rule(line: str, macros: Macros, own: set[str]) -> None:
    rule = _RULE.fullmatch(line)
    keyword = line.split()[0].upper() if line else "QUEUE"
    if keyword not in _ARGUMENTS:
        raise TransformError(f"{keyword} is not a valid transform keyword")
    if rule is None or (_ARGUMENTS[keyword] == 2 and not rule[4]):
        raise TransformError(f"{keyword} needs {_ARGUMENTS[keyword]} arguments")
    ad, pattern, name, text = macros.ad, rule[2], rule[3] or "", macros.expand(rule[4] or "").strip()
    if keyword in ("COPY", "RENAME", "DELETE"):
        pairs = [(name, text)] if pattern is None else _matching(pattern, text, own)
        for old, new in pairs:
            _move(keyword, ad, ads.find(ad, old), new, own)
        return
    if keyword == "DEFAULT" and ads.find(ad, name):
        return
    try:
        value = as_value(macros.evaluate(text)) if keyword.startswith("EVAL") else ads.expr(text)
    except ads.ExpressionError:
        return  # the schedd logs this, and goes on
    if keyword == "EVALMACRO":
        macros.assign(name, as_text(value))
    elif _ATTRIBUTE.fullmatch(name):
        _put(ad, name, value, own)


def _put(ad: Ad, name: str, value: Value, own: set[str]) -> None:
    ads.put(ad, name, value)
    own.add(ads.spell(ad, name))


def _matching(pattern: str, replacement: str, own: set[str]) -> Iterator[tuple[str, str]]:
    """Yield each attribute that matches, and the replacement with \\0 to \\9 filled in from the match."""
    try:
        regex = re.compile(pattern, re.I)
    except re.error:
        return
    for name in sorted(own):
        if found := regex.search(name):
            new = replacement
            for number, group in enumerate((found[0], *found.groups(""))[:10]):
                new = new.replace(f"\\{number}", group)
            yield name, new


def _move(keyword: str, ad: Ad, old: str | None, new: str, own: set[str]) -> None:
    if old is None or (keyword != "DELETE" and not _ATTRIBUTE.fullmatch(new)):
        return
    value = ad[old]
    if keyword != "COPY":
        ad[old] = ads.UNDEFINED_VALUE
    if keyword != "DELETE":
        _put(ad, new, value, own)


def on_evict(macros: Macros) -> tuple[Ad, bool]:
    """Apply the job's own TransformOnEvict, which is how retry_request_memory works, to a copy of its ad.

    Return the changes, and whether they change a request, in which case the job runs again and is not held.
    """
    ad = macros.ad
    change: Ad = {}
    for tag in re.findall(r"[^\s,]+", as_text(ad.get("TransformOnEvict", ""))):
        before = dict(ad)
        try:
            transform = parse(
                as_text(ad.get(ads.spell(ad, f"TransformBody_{tag}"), "")).replace("\x1e", "\n")
            )
            if transform.applies_to(ad, macros.now):
                transform.apply(macros, set())
        except (ads.ExpressionError, TransformError):
            ad.clear()
            ad.update(before)
        change |= {name: value for name, value in ad.items() if before.get(name) != value}
        if any(name.lower().startswith("request") for name in change):
            return change, True
    return change, False
