"""Checks of each line of one host's config."""

import re
from collections.abc import Collection, Iterator, Mapping

from ..emulator.config.languages import macros
from ..emulator.config.languages.config import HostConfig
from ..emulator.config.languages.findings import Finding
from ..emulator.config.languages.statements import Statement
from ..emulator.config.settings import Config
from ..emulator.daemons.startd import layout
from ..emulator.errors import BadInput
from . import catalog, expressions, operands, transforms, values
from .report import MACRO, UNUSED, Classification, Setting
from .statements import bad_numbers, not_taken, set_twice, undefined_macros
from .verdicts import SLOT_POLICY, Judge, published, unprefixed, words

_SLOT_TYPE = re.compile(r"SLOT_TYPE_\d+")
_EXCLUDED = "a file that HTCondor skips, by LOCAL_CONFIG_DIR_EXCLUDE_REGEXP"
_OF_A_RESOURCE = ("", "Total", "TotalSlot", "Assigned", "Request", "Detected")


def attributes_of(config: HostConfig) -> Iterator[str]:
    """The attributes that this config adds to slots and jobs."""
    yield from published(config.settings)
    yield from SLOT_POLICY
    for name, value in config.settings.items():
        if resource := re.fullmatch(r"MACHINE_RESOURCE_(?:INVENTORY_)?(\w+)", unprefixed(name)):
            yield from (part + resource[1] for part in _OF_A_RESOURCE)
        elif unprefixed(name) == "STARTD_LATCH_EXPRS":
            yield from (word + part for word in words(value) for part in ("", "Value", "Time"))
        elif catalog.lookup("values", "types", unprefixed(name)) == "transform":
            yield from transforms.attributes_set(value)


def types_of(config: HostConfig) -> Iterator[tuple[str, str]]:
    """Yield each attribute that this config publishes, with its type if the value is a literal."""
    for name in published(config.settings):
        yield name, operands.type_of(config.settings.get(name.upper(), ""))


def _modelled_name(name: str) -> str | None:
    entry = catalog.knob(unprefixed(name.upper()))
    return name.upper() if entry and entry.group == "modelled" else None


def _slot_mistake(text: str) -> str | None:
    """Return what is wrong with a SLOT_TYPE_<N> value, or None.

    The machine's size is not known, so it is given plenty of every resource.
    """
    plenty = dict.fromkeys((*layout.STANDARD, *re.findall(r"(\w+)\s*=", text)), 1e15)
    try:
        layout.plan(Config({"SLOT_TYPE_1": text, "NUM_SLOTS_TYPE_1": "1"}, {}, "startd"), plenty)
    except BadInput as error:
        return str(error).split(": ", 2)[-1]
    return None


def _holds_in_any_ad(finding: Finding) -> bool:
    """Whether the finding is true whatever ad the expression is evaluated in.

    Lint does not know that ad for a knob that is not modelled.
    """
    return finding.kind != "not-modelled" and (finding.kind != "undefined-attribute" or bool(finding.mend))


class ConfigLint:
    """The settings and findings of one host's config.

    `defaults` are HTCondor's default values, and `attributes` all those that the user's files define.
    """

    def __init__(self, config: HostConfig, defaults: Mapping[str, str], attributes: Collection[str]) -> None:
        self._config, self._attributes = config, attributes
        self._judge = Judge(config, defaults)
        self._last = {line.name.upper(): line for line in config.statements if line.kind == "set"}
        self._macros = {name: name for name in (*defaults, *map(unprefixed, config.settings))}
        self._macros |= {name: line.name for name, line in self._last.items()}
        self._values = {**defaults, **config.settings}
        self.settings = not_taken(config.skipped)
        self.settings += (Setting(file, "", "harmless", _EXCLUDED) for file in config.excluded)
        self.findings = [*config.findings, *set_twice(config.statements, _modelled_name)]
        by_template: dict[str, list[str]] = {}
        for name, origin in config.origins.items():
            if name not in self._last or self._last[name].origin != origin:
                by_template.setdefault(origin, []).append(name)
        for line in config.statements:
            if line.kind == "use" or (line.kind == "set" and "$" in line.name):
                self._template(line, by_template.get(line.origin, []))
            elif line.kind == "set":
                self._assignment(line)

    def _value(self, line: Statement) -> str | None:
        """Return the line's expanded value, or None if it holds a macro and a later line replaces it."""
        name = line.name.upper()
        if self._last[name] is line and self._config.origins.get(name) == line.origin:
            return self._config.settings[name]
        return None if "$" in line.value or line.appends else line.value

    def _assignment(self, line: Statement) -> None:
        value = self._value(line)
        verdict = self._judge.verdict(line.name, value)
        self.settings.append(Setting(line.origin, line.name, verdict.status, verdict.reason))
        if verdict.kind == "transform":
            found = [*verdict.findings(line.origin, line.name), *self._transform(line)]
        else:
            found = self._findings(line.origin, line.name, verdict, value)
        self.findings += (self._traced(finding, line) for finding in found)
        if all(one.level != "error" for one in found):
            self.findings += self._odd_value(line, verdict, value)
        if value is not None and verdict.status == "modelled" and verdict.kind != "transform":
            self.findings += bad_numbers(line, self._values)
        if (
            value
            and _SLOT_TYPE.fullmatch(unprefixed(line.name.upper()))
            and (mistake := _slot_mistake(value))
        ):
            self.findings.append(Finding("error", "syntax", line.origin, line.name, mistake))
        if verdict.status == "modelled" and verdict.kind != "transform":
            # A knob with no default, such as WANT_HOLD, is often built upon.
            excused = catalog.is_exact if all(one.level != "error" for one in found) else lambda _: False
            self.findings += undefined_macros(line, self._macros, excused)

    def _findings(self, origin: str, name: str, verdict: Classification, value: str | None) -> list[Finding]:
        texts = [] if verdict.kind == "transform" else [value or ""]
        if verdict.kind == "ad":
            texts = [line.partition("=")[2].strip(" ;") for line in texts[0].splitlines()]
        found = [
            finding
            for text in texts
            for finding in expressions.check(origin, name, text, verdict.kind, self._attributes, self._last)
        ]
        if verdict.status != "modelled":
            found = list(filter(_holds_in_any_ad, found))
        return [*verdict.findings(origin, name), *found]

    def _odd_value(self, line: Statement, verdict: Classification, value: str | None) -> list[Finding]:
        knob = unprefixed(line.name.upper())
        stray = list(values.stray_text(line, knob))
        if stray or not value or verdict.reason in (MACRO.reason, UNUSED.reason):
            return stray
        return [*values.out_of_range(line, knob, value), *values.no_choice(line, knob, value)]

    def _transform(self, line: Statement) -> Iterator[Finding]:
        """Check a transform as it is written, since the schedd expands its macros anew for each job."""
        for message in transforms.unknown_rules(line.value):
            yield Finding("error", "syntax", line.origin, line.name, message)
        for message in transforms.pitfalls(line.value) if "JOB_TRANSFORM_" in line.name.upper() else ():
            yield Finding("warning", "unused", line.origin, line.name, message)
        for attribute, text in transforms.expressions_in(line.value, self._config.settings):
            found = expressions.check(line.origin, attribute, text, "expr", self._attributes, ())
            yield from (one._replace(name=line.name) for one in filter(_holds_in_any_ad, found))

    def _traced(self, finding: Finding, line: Statement) -> Finding:
        """If the mistake lies in a macro that the line uses, add that macro's place to the finding."""
        named = re.search(r"(?:attribute|function) (\w+)", finding.message)

        def holds_it(text: str) -> bool:
            if finding.kind == "syntax":
                return not expressions.parses(re.sub(r"\$\w*\([^()]*\)", "x", text))
            if finding.mend and not named:
                return finding.mend[0] in text
            return bool(named and re.search(rf"(?<!\$\()\b{named[1]}\b", text))

        pending, seen = [line], {line.name.upper()}
        for macro in pending:
            if macro.value and holds_it(macro.value):
                place = "" if macro is line else f" (in $({macro.name}), at {macro.origin})"
                return finding._replace(message=finding.message + place)
            names = [
                name for name in macros.references(macro.value) if name in self._last and name not in seen
            ]
            seen.update(names)
            pending += (self._last[name] for name in names)
        return finding

    def _template(self, line: Statement, names: list[str]) -> None:
        """Check a line that sets many knobs, such as `use`.

        Its helper macros are HTCondor's own, and are not checked.
        """
        title = f"use {line.name}:{line.value}" if line.kind == "use" else line.name
        values = {name: self._config.settings[name] for name in names if self._judge.is_knob(name)}
        verdicts = {name: self._judge.verdict(name, value) for name, value in values.items()}
        statuses = [verdict.status for verdict in verdicts.values()]
        status = next((one for one in ("not-modelled", "modelled") if one in statuses), "harmless")
        chosen = {name: verdict for name, verdict in verdicts.items() if verdict.status == status}
        reasons = dict.fromkeys(verdict.reason for verdict in chosen.values() if status != "modelled")
        reason = "; ".join(reasons) if verdicts else "sets nothing new that later lines leave in place"
        whole = next(iter(chosen.values()), Classification("harmless"))
        if not verdicts and line.kind == "use" and line.name.upper() == "POLICY":
            whole, reason = Classification("modelled"), "later lines build on what it sets, or replace it"
        self.settings.append(Setting(line.origin, title, whole.status, reason))
        if status == "not-modelled":
            [finding] = whole.findings(line.origin, title)
            self.findings.append(finding._replace(message=f"{finding.message}: it sets {', '.join(chosen)}"))
        for name, verdict in verdicts.items():
            # A template's transform is HTCondor's own text, and is no expression.
            if verdict.status == "modelled" and verdict.kind != "transform":
                self.findings += self._findings(line.origin, title, verdict, values[name])
