"""Reading a TOML file so that every error can name its line.

msgspec converts and checks the values. This module finds the line and words the message, since msgspec's
errors give neither a line nor the key of a table.
"""

import bisect
import contextlib
import functools
import re
import tomllib
import types
import typing
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import attrs
import msgspec

from ....emulator.config.languages.limits import MAX_DOCUMENT_BYTES
from ....emulator.config.languages.statements import BOM, read_text
from ....emulator.errors import BadInput
from ....faults.registry import did_you_mean

T = TypeVar("T")
Keys = tuple[str | int, ...]
FORMAT_VERSION = 2  # it only adds keys to version 1, so one reader serves both

_STRING = r'''"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:[^"\\]|\\.)*"|'[^']*\''''
_TOKEN = re.compile(rf"#[^\n]*|{_STRING}|[\[\]{{}},=\n]|[^\s\[\]{{}},=#\"']+", re.S)
_WORDS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    list: "a list in [brackets]",
    dict: "a table",
}
_COUNT = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_NOT_NEGATIVE = {int: _COUNT, float: _COUNT | Annotated[float, msgspec.Meta(ge=0, lt=2.0**63)]}
_hints = functools.cache(typing.get_type_hints)


def _described(kind: Any) -> str:
    choices = typing.get_args(kind)
    if typing.get_origin(kind) is Literal:
        return f"one of {', '.join(choices)}"
    whole = (int,) if float in choices else ()
    return ", or ".join(_WORDS[choice] for choice in choices or [kind] if choice in _WORDS.keys() - whole)


def _keys(tokens: list[str]) -> Keys:
    keys: list[str] = []
    for token in tokens:
        keys += tomllib.loads(f"{token} = 0") if token[0] in "\"'" else filter(None, token.split("."))
    return tuple(keys)


def _offsets(text: str) -> dict[Keys, int]:
    """Return the offset at which each value of a valid TOML text starts, which tomllib does not tell."""
    offsets: dict[Keys, int] = {}
    lengths: Counter[Keys] = Counter()
    tokens = (token for token in _TOKEN.finditer(text) if token[0][0] != "#")

    def until(end: str, first: re.Match[str]) -> list[str]:
        return [first[0], *iter(lambda: next(tokens)[0], end)]

    def pair(table: Keys, first: re.Match[str]) -> None:
        value(table + _keys(until("=", first)), next(tokens))

    def value(keys: Keys, first: re.Match[str]) -> None:
        offsets[keys] = first.start()
        for token in tokens if first[0] in "[{" else ():
            if token[0] in "]}":
                return
            if token[0] not in ",\n" and first[0] == "{":
                pair(keys, token)
            elif token[0] not in ",\n":
                lengths[keys] += 1
                value((*keys, lengths[keys] - 1), token)

    table: Keys = ()
    for token in tokens:
        if token[0] == "[":
            header = until("]", next(tokens))
            *parents, last = _keys([word for word in header if word != "["])
            table = ()
            for key in parents:
                table = (*table, key, lengths[*table, key] - 1) if lengths[*table, key] else (*table, key)
            table = (*table, last)
            if header[0] == "[":
                offsets.setdefault(table, token.start())
                lengths[table] += 1
                table = (*table, lengths[table] - 1)
            offsets[table] = token.start()
        elif (
            token[0] not in "]\n"
            and text[text.rfind("\n", 0, token.start()) + 1 : token.start()].strip() == ""
        ):
            pair(table, token)
    return offsets


class _File:
    def __init__(self, shown: str, text: str) -> None:
        self.shown, self.text = shown, text

    @functools.cached_property
    def lines(self) -> dict[Keys, int]:
        ends = [end.start() for end in re.finditer("\n", self.text)]
        return {keys: bisect.bisect_left(ends, start) + 1 for keys, start in _offsets(self.text).items()}


class Node:
    """One value of a TOML file, which knows its keys and its line."""

    def __init__(self, value: Any, file: _File, keys: Keys = ()) -> None:
        self.value, self._file, self._keys = value, file, keys

    @property
    def line(self) -> int:
        lines, keys = self._file.lines, self._keys
        return next((lines[keys[:end]] for end in range(len(keys), 0, -1) if keys[:end] in lines), 1)

    @property
    def origin(self) -> str:
        return f"{self._file.shown}:{self.line}"

    @property
    def _name(self) -> str:
        return ".".join(key for key in self._keys if isinstance(key, str))

    def refuse(self, why: str) -> BadInput:
        return BadInput(f"{self.origin}: {why}")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this value's file and line before the message of any BadInput raised in the block."""
        try:
            yield
        except BadInput as error:
            raise self.refuse(str(error)) from error

    def must_be(self, what: str) -> BadInput:
        shown = _WORDS.get(type(self.value)) if isinstance(self.value, list | dict) else repr(self.value)[:80]
        return self.refuse(f"`{self._name}` must be {what}, not {shown}")

    def _as(self, kind: Any, what: str = "") -> Any:
        try:
            return msgspec.convert(self.value, kind)
        except msgspec.ValidationError as error:
            raise self.must_be(what or _described(kind)) from error

    @property
    def is_cut_at_a_dot(self) -> bool:
        """Whether this is a table only because a name with a dot, such as job.sh, has no quotes."""
        return isinstance(self.value, dict) and self._keys not in self._file.lines

    def needs_quotes(self, form: str = '"{}"') -> BadInput:
        rest = next(iter(self.value))
        return self[rest].refuse(f"a name with a dot needs quotes: {form.format(f'{self._keys[-1]}.{rest}')}")

    @functools.cached_property
    def _table(self) -> dict[str, Any]:
        return typing.cast(dict[str, Any], self._as(dict))

    def __contains__(self, key: str) -> bool:
        return key in self._table

    def __getitem__(self, key: str) -> "Node":
        if key not in self:
            raise self.refuse(
                f"`{key}` is missing" + (f" from this entry of `{self._name}`" if self._keys else "")
            )
        return Node(self.value[key], self._file, (*self._keys, key))

    def at(self, key: str) -> "Node":
        """Return the key's node, or this table's if the key is missing, as the place that an error should
        name.
        """
        return self[key] if key in self else self  # noqa: SIM401 (`get` reads a value)

    def get(self, key: str, kind: Any, default: Any = None) -> Any:
        return self[key].read(kind) if key in self else default

    def entries(self, key: str) -> list["Node"]:
        """The items of the list under the key, if there is one."""
        return self[key].items() if key in self else []

    def items(self) -> list["Node"]:
        return [Node(item, self._file, (*self._keys, index)) for index, item in enumerate(self._as(list))]

    def members(self) -> dict[str, "Node"]:
        return {key: self[key] for key in self._as(dict)}

    def allow(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        for key in self._as(dict):
            if key not in keys:
                where = (
                    f" in `{self._name}` (a key belongs to the last [header] above it)" if self._keys else ""
                )
                raise self[key].refuse(f"unknown key `{key}`{where}; {did_you_mean(key, keys)}")

    def record(self, kind: type[T], also: Iterable[str] = (), without: Iterable[str] = (), **given: Any) -> T:
        """Build an attrs class from this table.

        The keys in `also` are allowed and left to the caller, the fields in `without` are refused, and those
        in `given` are not read.
        """
        fields = {name: field for name, field in attrs.fields_dict(kind).items() if name not in without}  # type: ignore[arg-type]
        self.allow([*fields, *also])
        hints = _hints(kind)  # type: ignore[arg-type]
        for name, field in fields.items():
            if name not in given and (name in self or field.default is attrs.NOTHING):
                given[name] = self[name].read(hints[name])
        return kind(**given)

    def read(self, kind: Any) -> Any:
        """The value as the type. A number is a count or a time, unless it may as well be text.

        msgspec's errors name neither a line nor a table's key, so it is handed one item at a time.
        """
        outer, inner = typing.get_origin(kind), typing.get_args(kind)
        if len(inner) == 2 and inner[1] is types.NoneType:  # TOML has no None
            return self.read(inner[0])
        if outer is tuple:
            return tuple(item.read(inner[0]) for item in self.items())
        if outer is dict:
            members = self.members()
            of_tables = attrs.has(inner[1]) or typing.get_origin(inner[1]) is dict
            for member in members.values():
                if not of_tables and member.is_cut_at_a_dot:
                    raise member.needs_quotes()
            return {key: member.read(inner[1]) for key, member in members.items()}
        if attrs.has(kind):
            return self.record(kind)
        if kind not in _NOT_NEGATIVE:
            return self._as(kind)
        number = self.signed(kind)
        return self._as(_NOT_NEGATIVE[kind], "0 or more" if number < 0 else "finite, and less than 2^63")

    def signed(self, kind: type[T]) -> T:
        """Read a number that may be negative.

        A whole number stays whole, so that a trace is written back as it was read.
        """
        return typing.cast(T, self._as(int | kind, _WORDS[kind]))


def read_toml(path: Path, shown: str) -> Node:
    """Return the top table of a scenario or a trace.

    Raises BadInput for a format that this release does not know.
    """
    text = read_text(path, shown, MAX_DOCUMENT_BYTES).removeprefix(BOM)
    try:
        top = Node(tomllib.loads(text), _File(shown, text))
    except (ValueError, RecursionError) as error:
        found = re.fullmatch(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", str(error), re.S)
        last = text.rstrip("\n").count("\n") + 1
        line = min(int(found[2] or last), last) if found else 1
        cause = found[1] if found else "values nest too deeply, or a number is too long"
        if re.search("[\xa0\u2018\u2019\u201c\u201d]", text.split("\n")[line - 1]):
            cause += "; the line holds a curly quote or a no-break space"
        elif line == last:
            cause += "; the file may be cut short"
        raise BadInput(f"{shown}:{line}: is not valid TOML: {cause}") from error
    if not 1 <= (version := top.get("format_version", int, FORMAT_VERSION)) <= FORMAT_VERSION:
        cause = "was written for a newer poolemu: upgrade" if version else "is of no known format"
        raise top["format_version"].refuse(
            f"has format version {version}, and this release reads up to {FORMAT_VERSION}; it {cause}"
        )
    return top
