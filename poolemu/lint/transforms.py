"""The rules of a job transform or a route, and the expressions in them."""

import re
from collections.abc import Iterator, Mapping

from . import catalog

_KEYWORDS = "COPY DEFAULT DELETE EVALMACRO EVALSET NAME RENAME REQUIREMENTS SET TRANSFORM UNIVERSE".split()
_ASSIGNS = re.compile(r"(?:SET|DEFAULT|EVALSET|EVALMACRO)\s+[^\s=]+(?:\s*=(?![=?!])|\s|$)(.*)", re.I)
_NO_RULE = re.compile(r"#|(if|elif|else|endif|use|include)\b|[^\s=]+\s*[+]?=", re.I)


def _rules(text: str) -> Iterator[str]:
    """Yield the lines that are rules. Stop at the first multi-line block, whose lines may hold anything."""
    for line in text.splitlines() if not text.startswith("[") else ():
        if re.match(r"\S+\s*@=|TRANSFORM\b", line, re.I):
            return
        if line.strip() and not _NO_RULE.match(line.strip()):
            yield line.strip()


def unknown_rules(text: str) -> Iterator[str]:
    """A message for each line that begins with no keyword."""
    for rule in _rules(text):
        word = rule.split()[0]
        if word.upper() not in _KEYWORDS and "$" not in word:
            near = catalog.nearest(word, _KEYWORDS)
            yield f"`{word}` begins no rule of a transform" + (f"; did you mean {near}?" if near else "")


def pitfalls(text: str) -> Iterator[str]:
    """Yield a message for each thing in a job transform that does not act as it seems to."""
    if text.startswith("["):
        yield "is in the old ClassAd syntax, so HTCondor 25.14 ignores it; rewrite it with SET and its kin"
        return
    for line in map(str.strip, text.splitlines()):
        if re.match(r"REQUIREMENTS\s+[^=].*", line, re.I) and "$(" in re.sub(r'"[^"]*"', "", line):
            yield "macros are not expanded in REQUIREMENTS, so the schedd ignores the whole transform"
        elif re.match(r"(COPY|RENAME|DELETE)\s+/", line, re.I):
            yield f"`{line}` misses the attributes that a cluster's jobs share; name each attribute instead"
        elif re.match(r"(SET|DEFAULT|EVALSET|EVALMACRO)\s+\w+=\S+$", line, re.I):
            yield f"`{line}` needs a space after the name, or the schedd refuses the job"
        elif re.match(r"(if|elif)\s+(?!!?\s*version\b).*[<>=&|]", re.sub(r"\$\w+\(.*\)", "", line), re.I):
            yield f"`{line}` refuses each job for which it is false; test the result of an EVALMACRO instead"
        elif re.match(r"(use|include)\b[^=]*:|TRANSFORM\s+(?!1$)[^=\s]", line, re.I):
            yield f"`{line}` is not modelled"


def expressions_in(text: str, macros: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each rule's attribute and expression.

    A rule is skipped if it uses a macro that only a job can fill in.
    """
    found = [("", text)] if text.startswith("[") else []
    for rule in _rules(text):
        if assignment := _ASSIGNS.fullmatch(rule):
            found.append((rule.split()[1], assignment[1]))
        elif rule.upper().startswith("REQUIREMENTS "):
            found.append(("", rule.partition(" ")[2]))
    for attribute, written in found:
        filled = re.sub(r"\$\((\w+)\)", lambda macro: macros.get(macro[1].upper(), "$"), written)
        if "$" not in re.sub(r'"(?:[^"\\]|\\.)*"', "", filled):
            yield attribute, filled.strip()


def attributes_set(text: str) -> list[str]:
    """Return the attributes that a transform sets, whether it is written as rules or in the older form of an
    ad.
    """
    pattern = r"(?:^\s*(?:SET|DEFAULT|EVALSET|(?:COPY|RENAME)\s+\w+(?:\s*=)?)\s+|\b(?:eval_)?set_)(\w+)"
    return re.findall(pattern, text, re.I | re.M)
