"""The macros of a transform, which the schedd expands anew for each job.

A name is looked up among the transform's temporary macros, then as MY.Attribute in the job, and then in the
config. HTCondor's library cannot do this for us: it has no call for it, and it ends the process on an error.
"""

import contextlib
import posixpath
import re
from typing import Any

from ... import codes
from ...classads import ads
from ...classads.ads import Ad, Value
from ...classads.evaluation import Special, evaluate, is_true
from ...config.settings import Config

# An innermost macro. A function's arguments may hold one level of brackets.
_MACRO = re.compile(r"(?<!\$)\$(?:\(([\w.]+)(?::([^$)]*))?\)|([A-Za-z_]+)\(((?:[^$()]|\([^$()]*\))*)\))")
_DOLLAR = "\0"  # stands for $(DOLLAR) until all else is expanded
_MOST_EXPANSIONS = 1000
_VERSION = re.compile(r"version\s*(!?)(<|>|=)(=?)\s*v?(\d+\.\d+(?:\.\d+)?)", re.I)
_WORDS = {"true": True, "yes": True, "t": True, "false": False, "no": False, "f": False, "": False}
FUNCTIONS = ("CHOICE", "ENV", "EVAL", "INT", "RANDOM_CHOICE", "RANDOM_INTEGER", "REAL", "STRING", "SUBSTR")


class TransformError(Exception):
    """A transform cannot go on, so the schedd refuses the submit."""


def as_value(result: Any) -> Value:
    """Return what `evaluate` gave as the value of an attribute."""
    if isinstance(result, str):
        return ads.string(result)
    if isinstance(result, tuple):
        text = "{ " + ",".join(ads.unparse(as_value(item)) for item in result) + " }"
    elif isinstance(result, dict):
        text = "[ " + "; ".join(f"{key} = {ads.unparse(as_value(result[key]))}" for key in result) + " ]"
    elif isinstance(result, Special):
        text = str(result)
    else:
        plain: Value = result
        return plain
    return f"{ads.MARK}{text})/"


def as_text(value: Value) -> str:
    """Return a value as a macro holds it. A string has no quotes."""
    return value if isinstance(value, str) and not ads.is_expr(value) else ads.pretty(value)


class Macros:
    """One job's macros. The temporary ones last from the job's first transform to its last."""

    def __init__(self, config: Config, ad: Ad, now: int, built_in: dict[str, str] | None = None) -> None:
        self._config, self.ad, self.now = config, ad, now
        self._temporary = {"ISLINUX": "1", "ISWINDOWS": "0", **(built_in or {})}

    def assign(self, name: str, text: str) -> None:
        """As in a config file, a macro's own name in its new value stands for the old value."""
        own = re.compile(rf"\$\({re.escape(name)}(?::([^)]*))?\)", re.I)
        self._temporary[name.upper()] = own.sub(lambda found: self.lookup(name) or found[1] or "", text)

    def lookup(self, name: str) -> str:
        if name.upper() in self._temporary:
            return self._temporary[name.upper()]
        if name[:3].upper() == "MY." and (key := ads.find(self.ad, name[3:])):
            return as_text(self.ad[key])
        return _DOLLAR if name.upper() == "DOLLAR" else self._config.raw(name) or ""

    def expand(self, text: str) -> str:
        return self._expand(text, 0).replace(_DOLLAR, "$")

    def _expand(self, text: str, depth: int) -> str:
        def fill(macro: re.Match[str]) -> str:
            name, default, function, arguments = macro.groups()
            if name:
                return self.lookup(name) or default or ""
            return self._call(function, arguments, depth) if _is_function(function) else macro[0]

        for _ in range(_MOST_EXPANSIONS if depth < 20 else 0):
            if (filled := _MACRO.sub(fill, text)) == text:
                return text
            if len(text := filled) > ads.MAX_EXPRESSION_CHARS:
                break
        raise TransformError("its macros refer to each other in a loop")

    def evaluate(self, text: str) -> Any:
        """Evaluate the expression for the job. Raises ads.ExpressionError."""
        return evaluate(ads.expr(text), self.ad, now=self.now)

    def _call(self, function: str, arguments: str, depth: int) -> str:
        def named(word: str) -> str:
            return self._expand(self.lookup(word) or word, depth + 1)

        first, *rest = (word.strip() for word in arguments.split(","))
        try:
            match function:
                case "ENV":
                    return first.partition(":")[2] or "UNDEFINED"
                case "EVAL":
                    return as_text(as_value(self.evaluate(named(arguments))))
                case "INT":
                    return (",".join(rest) or "%d") % int(self.evaluate(named(first)))
                case "REAL":
                    return (",".join(rest) or "%.16G") % float(self.evaluate(named(first)))
                case "STRING":
                    text = named(first)
                    with contextlib.suppress(ads.ExpressionError):
                        text = result if isinstance(result := self.evaluate(text), str) else text
                    return (",".join(rest) or "%s") % text
                case "SUBSTR":
                    start, *length = (int(self.evaluate(named(word))) for word in rest)
                    return named(f"$({first})")[start:][: length[0] if length else None]
                case "CHOICE" | "RANDOM_CHOICE":
                    items = rest if function == "CHOICE" else [first, *rest]
                    items = items if items[1:] else [item.strip() for item in named(items[0]).split(",")]
                    index = named(first) if function == "CHOICE" else f"random({len(items)})"
                    return items[int(self.evaluate(index))]
                case "RANDOM_INTEGER":
                    least, most, step = map(int, [first, *rest, "1"][:3])
                    return str(least + step * self.evaluate(f"random({(most - least) // step + 1})"))
                case _:
                    return _path_parts(named(f"$({first})"), function[1:])
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise TransformError(f"${function}({arguments}) has no value for this job") from error

    def holds(self, condition: str) -> bool:
        """Decide an `if`. HTCondor accepts a ClassAd expression here only while it is true of the job."""
        text = self.expand(condition).strip()
        if text.startswith("!"):
            return not self.holds(text[1:].replace("$", "$(DOLLAR)"))
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", text):
            return float(text) != 0
        if defined := re.fullmatch(r"defined(?:\s+([\w.]+))?", text, re.I):
            name = defined[1] or ""
            return bool(name) and (name[0].isdigit() or name.lower() in _WORDS or bool(self.lookup(name)))
        if version := _VERSION.fullmatch(text):
            return _compare_version(version[2], bool(version[3]), version[4]) != bool(version[1])
        with contextlib.suppress(ads.ExpressionError):
            if not re.fullmatch(r"[\w.]+", text) and is_true(self.evaluate(text)):
                return True
        raise TransformError(f"{text} is not a valid if condition")


def _is_function(name: str) -> bool:
    return name in FUNCTIONS or re.fullmatch("F[a-z]*", name) is not None


def _compare_version(operator: str, or_equal: bool, version: str) -> bool:
    theirs = list(map(int, version.split(".")))
    ours = list(map(int, codes.VERSION.split(".")))[: len(theirs)]
    return (or_equal or operator == "=") if ours == theirs else operator == ("<" if ours < theirs else ">")


def _path_parts(path: str, options: str) -> str:
    """Apply $F's options: p is the folder, d its last part, n the name, x the extension, and q quotes."""
    folder, name = posixpath.split(path.strip('"'))
    stem, extension = posixpath.splitext(name)
    parts = {"p": folder and folder + "/", "d": folder and posixpath.basename(folder) + "/"}
    chosen = [part for letter, part in (parts | {"n": stem, "x": extension}).items() if letter in options]
    text = "".join(chosen) if chosen else path.strip('"')
    return f'"{text}"' if "q" in options else text
