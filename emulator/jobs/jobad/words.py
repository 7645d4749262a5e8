"""A job's arguments and environment, in HTCondor's old and new syntax.

In a submit file the new syntax stands in double quotes. In an ad it stands bare, in Arguments and
Environment, and the old in Args and Env.
"""

import fnmatch
import re
from collections.abc import Iterable, Mapping

from ...classads import ads
from ...classads.ads import Ad
from .commands import Commands, SubmitError

_WORD = re.compile(r"(?:'(?:[^']|'')*'|[^\s'])+", re.ASCII)
_QUOTED = re.compile(r"'((?:[^']|'')*)'")


def split(text: str, strict: bool = True) -> list[str]:
    """Split text in the new syntax, where single quotes group words and a doubled quote is a literal one.

    An unbalanced quote raises ValueError, or is dropped unless `strict`.
    """
    if strict and text.count("'") % 2:
        raise ValueError(f"Unbalanced quote starting here: {text[text.rindex(chr(39)) :]}")
    return [_QUOTED.sub(lambda part: part[1].replace("''", "'"), word) for word in _WORD.findall(text)]


def join(words: Iterable[str]) -> str:
    def protect(special: re.Match[str]) -> str:
        return "'" + special[0].replace("'", "''") + "'"

    return " ".join(re.sub(r"[\s']+", protect, word) or "''" for word in words)


def split_quoted(text: str) -> list[str]:
    inside = re.match(r'"((?:[^"]|"")*+)"', text)
    if inside is None:
        raise ValueError("Unterminated double-quote.")
    if text[inside.end() :].strip():
        raise ValueError(
            "Unexpected characters following double-quote.  Did you forget to escape the double-quote by "
            f"repeating it?  Here is the quote and trailing characters: {text[inside.end() - 1 :]}\n"
        )
    return split(inside[1].replace('""', '"'))


def _variables(words: Iterable[str]) -> dict[str, str]:
    variables = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals:
            raise ValueError(f"ERROR: Missing '=' after environment variable '{word}'.")
        variables[name] = value
    return variables


def arguments(commands: Commands) -> Ad:
    text = commands.text("arguments")
    if "shell" in commands:
        return {"Arguments": join(["-c", commands.text("shell")])}
    try:
        if not text or text.startswith('"'):
            return {"Arguments": ads.string(join(split_quoted(text or '""')))}
        if bare := re.search(r'(?<!\\)"', text):
            raise ValueError(f"Found illegal unescaped double-quote: {text[bare.start() :]}")
    except ValueError as error:
        raise SubmitError(f"{error}\nThe full arguments you specified were: {text}", "arguments") from error
    return {"Args": ads.string(" ".join(text.replace('\\"', '"').split()))}


def environment(commands: Commands, inherited: Mapping[str, str], may_take_all: bool) -> Ad:
    text = commands.text("environment")
    try:
        old = (word.lstrip() for word in text.split(";") if word.strip())
        variables = _variables(split_quoted(text) if text.startswith('"') else old)
    except ValueError as error:
        raise SubmitError(f"{error}\nThe environment you specified was: '{text}'", "environment") from error
    patterns = re.findall(r"[^\s,;]+", commands.text("getenv").lower())
    if patterns == ["true"] and not may_take_all:
        raise SubmitError(
            "\ngetenv = true command not allowed because administrator has set SUBMIT_ALLOW_GETENV = false",
            "getenv",
        )
    if patterns and patterns != ["false"]:
        wanted = [pattern for pattern in patterns if pattern[0] != "!" and pattern != "true"] or ["*"]
        unwanted = [pattern[1:] for pattern in patterns if pattern[0] == "!"]
        for name, value in inherited.items():
            if _matches(name, wanted) and not _matches(name, unwanted) and (name + value).isprintable():
                variables.setdefault(name, value)
    return {"Environment": ads.string(join(f"{name}={value}" for name, value in sorted(variables.items())))}


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name.lower(), pattern) for pattern in patterns)
