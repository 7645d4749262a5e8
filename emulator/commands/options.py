"""Command lines as HTCondor's tools read them: one dash or two, and any long enough abbreviation."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..classads import ads
from ..classads.ads import Value
from ..errors import BadInput

UNTIL_NEXT_OPTION = -1


class Option(NamedTuple):
    name: str
    shortest: int  # letters that an abbreviation must have
    values: int = 0
    means: str = ""  # the option that this is another name for
    modifiers: str = ""  # the letters that may follow a colon


class Given(NamedTuple):
    name: str
    values: tuple[str, ...]
    modifiers: str


class Arguments:
    """A parsed command line. Raises BadInput for an unknown option, or for one whose values are missing."""

    def __init__(self, argv: Sequence[str], options: Sequence[Option]) -> None:
        self.command = argv[0]
        self.given: list[Given] = []
        self.words: list[str] = []  # the arguments that belong to no option
        if any(re.search("[\0\ud800-\udfff]", word) for word in argv):
            raise self.refuse("an argument is not UTF-8 text")
        position = 1
        while position < len(argv):
            word = argv[position]
            position += 1
            if word == "-" and self.given and self.given[-1].name == "autoformat":
                continue  # it ends the list of attributes
            if not word.startswith("-") or word == "-":
                self.words.append(word)
                continue
            option, modifiers = self._find(word, options)
            count = option.values
            if count == UNTIL_NEXT_OPTION:
                rest = argv[position:]
                count = next((n for n, text in enumerate(rest) if text.startswith("-")), len(rest))
            values = tuple(argv[position : position + count])
            if len(values) < count or (option.values and not values):
                needs = "another argument" if count < 2 else f"{count} arguments"
                raise self.refuse(f"{word} requires {needs}")
            self.given.append(Given(option.means or option.name, values, modifiers))
            position += count

    def _find(self, word: str, options: Sequence[Option]) -> tuple[Option, str]:
        name, _, modifiers = word[1:].removeprefix("-").partition(":")
        for option in options:
            abbreviates = option.name.startswith(name) and len(name) >= option.shortest
            if abbreviates and all(letter in option.modifiers for letter in modifiers):
                return option, modifiers
        known = " ".join(sorted(f"-{option.name}" for option in options)) or "none"
        raise self.refuse(f"poolemu does not have the option {word}; it has: {known}")

    def refuse(self, why: str) -> BadInput:
        return BadInput(f"{self.command}: {why}")

    def __contains__(self, name: str) -> bool:
        return any(given.name == name for given in self.given)

    def every(self, name: str) -> list[str]:
        return [value for given in self.given if given.name == name for value in given.values]

    def text(self, name: str, unset: str = "") -> str:
        return (self.every(name) or [unset])[-1]

    def integer(self, name: str, unset: int) -> int:
        text = self.text(name, str(unset))
        if not re.fullmatch(r"-?[0-9]{1,18}", text):
            raise self.refuse(f"-{name} requires a whole number, not {text!r}")
        return int(text)

    def limit(self, name: str) -> int | None:
        """Return the limit that this option sets on the number of results, or None if it is not given."""
        if name in self and self.integer(name, 0) < 1:
            raise self.refuse(f"-{name} requires a number above zero")
        return self.integer(name, 0) or None

    def last_of(self, *names: str) -> str:
        """Of options that exclude one another, return the name of the last one given, or "" if none is."""
        return next((given.name for given in reversed(self.given) if given.name in names), "")

    def expression(self, text: str) -> Value:
        try:
            return ads.expr(text)
        except ads.ExpressionError as error:
            raise self.refuse(str(error)) from error

    def constraint(self, *more: str) -> Value:
        """Return one expression that joins every -constraint and the clauses in `more` with `&&`."""
        clauses = [*self.every("constraint"), *more]
        for clause in clauses:
            self.expression(clause)
        return self.expression(" && ".join(f"({clause})" for clause in clauses) or "true")

    def no_words(self) -> None:
        if self.words:
            raise self.refuse(f"unrecognized argument {self.words[0]}")
