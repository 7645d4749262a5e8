"""One host's config, line by line."""

import re
from collections.abc import Collection, Iterator, Mapping

from ..languages.config import SUBSYSTEMS, HostConfig
from ..languages.findings import Finding
from ..languages.statements import Statement
from . import catalog, expressions
from .report import Setting, Status
from .statements import mentioned, set_twice, undefined_macros

_ATTRIBUTE_LISTS = re.compile(
    r"(\w+\.)?(\w+_)?(STARTD|SUBMIT|SCHEDD|MASTER|COLLECTOR|NEGOTIATOR)_(ATTRS|EXPRS)"
)
_NAMED_POLICY = re.compile(
    r"(SYSTEM_PERIODIC_(?:HOLD|RELEASE|REMOVE))_(?!(?:NAMES|REASON|SUBCODE)$)(\w+?)(_REASON|_SUBCODE)?"
)
_POLICY_DAEMONS = ("DEFRAG", "JOB_ROUTER", "ROOSTER", "HAD", "REPLICATION")
_SLOT_POLICY = "START RANK SUSPEND CONTINUE PREEMPT KILL WANT_SUSPEND WANT_VACATE WANT_HOLD"
_WEIGHT = {"harmless": 0, "modelled": 1, "not-modelled": 2}
_MOST_SEARCHES = 300  # for the knob that an unknown name was meant to be; each takes milliseconds


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


def _plain(name: str) -> str:
    prefix, _, rest = name.partition(".")
    return rest if rest and prefix in SUBSYSTEMS else name


def _published(settings: Mapping[str, str]) -> list[str]:
    """The macros that become attributes of an ad."""
    lists = (value for name, value in settings.items() if _ATTRIBUTE_LISTS.fullmatch(name))
    return [re.sub(r"^(\+|my\.)", "", word, flags=re.I) for value in lists for word in _words(value)]


def attributes_of(config: HostConfig) -> Iterator[str]:
    """The attributes that this config adds to slots and jobs."""
    yield from _published(config.settings)
    yield from _SLOT_POLICY.split()
    for name, value in config.settings.items():
        if resource := re.fullmatch(r"MACHINE_RESOURCE_(?:INVENTORY_)?(\w+)", _plain(name)):
            yield from (
                part + resource[1] for part in ("", "Total", "TotalSlot", "Assigned", "Request", "Detected")
            )
        elif _plain(name) == "STARTD_LATCH_EXPRS":
            yield from (word + part for word in _words(value) for part in ("", "Value", "Time"))


class ConfigLint:
    """`defaults` are HTCondor's, and `attributes` all that the user's files define."""

    def __init__(self, config: HostConfig, defaults: Mapping[str, str], attributes: Collection[str]) -> None:
        self._config, self._defaults, self._attributes = config, defaults, attributes
        self._published = {name.upper() for name in _published(config.settings)}
        self._used = mentioned(config.statements + config.skipped)
        self._searches = 0
        self.settings = [
            Setting(line.origin, line.name, "harmless", "in a branch that is not taken")
            for line in config.skipped
            if line.kind == "set"
        ]
        self.findings = list(config.findings)
        self._read()

    def _read(self) -> None:
        config = self._config
        last = {line.name.upper(): line for line in config.statements if line.kind == "set"}
        by_origin: dict[str, list[str]] = {}
        for name, origin in config.origins.items():
            by_origin.setdefault(origin, []).append(name)
        defined = {*self._defaults, *last, *map(_plain, config.settings), *catalog.listed("knobs", "macros")}
        defined = {name.upper() for name in defined}
        for line in config.statements:
            name = line.name.upper()
            if line.kind == "use" or (line.kind == "set" and "$" in name):
                self._template(line, [knob for knob in by_origin.get(line.origin, []) if knob not in last])
            elif line.kind == "set":
                final = last[name] is line and name in config.settings
                # Of a line that a later one replaces, the expanded value is not known.
                value = (
                    config.settings[name]
                    if final
                    else None
                    if "$" in line.value or line.appends
                    else line.value
                )
                status, reason = self._judge(line, line.name, value)
                self.settings.append(Setting(line.origin, line.name, status, reason))
                if status == "modelled" and "$" in line.value:
                    found = undefined_macros(line, defined, [other.name for other in last.values()][:1000])
                    self.findings += (one for one in found if not self._names_a_knob(one))
        self.findings += set_twice(config.statements, self._modelled_name)

    @staticmethod
    def _names_a_knob(finding: Finding) -> bool:
        """A knob with no default, such as WANT_HOLD, is often built upon."""
        return catalog.is_exact(re.findall(r"\$\((.*?)\)", finding.message)[0].upper())

    @staticmethod
    def _modelled_name(name: str) -> str | None:
        entry = catalog.knob(_plain(name.upper()))
        return name.upper() if entry and entry.group == "modelled" else None

    def _template(self, line: Statement, names: list[str]) -> None:
        """A line that sets many knobs. Its helper macros are HTCondor's own, and need no judging."""
        title = f"use {line.name}:{line.value}" if line.kind == "use" else line.name
        start = len(self.findings)
        verdicts = {
            name: self._judge(line, name, self._config.settings[name])
            for name in names
            if catalog.knob(_plain(name)) or name in self._published
        }
        left_out = [name for name, (status, _) in verdicts.items() if status == "not-modelled"]
        status: Status = max(
            (status for status, _ in verdicts.values()), key=_WEIGHT.__getitem__, default="harmless"
        )
        reason = "; ".join(dict.fromkeys(verdicts[name][1] for name in left_out))
        if status == "harmless":
            reason = "; ".join(dict.fromkeys(why for _, why in verdicts.values())) or "changes no knob"
        others = [one for one in self.findings[start:] if one.name not in left_out]
        self.findings[start:] = [
            one._replace(name=title, message=f"{one.name}: {one.message}") for one in others
        ]
        if left_out:
            message = (
                f"not modelled, though it would change what the pool does: it sets {', '.join(left_out)}"
            )
            self.findings.append(Finding("warning", "not-modelled", line.origin, title, message))
        self.settings.append(Setting(line.origin, title, status, reason))

    def _find(self, line: Statement, name: str, kind: str, message: str) -> None:
        self.findings.append(
            Finding("error" if kind == "misspelt" else "warning", kind, line.origin, name, message)
        )

    def _left_out(self, line: Statement, name: str, feature: str) -> tuple[Status, str]:
        what = "" if feature == "this knob" else f" ({feature})"
        self._find(
            line, name, "not-modelled", f"not modelled{what}, though it would change what the pool does"
        )
        return "not-modelled", feature if what else "the model does not read this knob"

    def _check(self, line: Statement, name: str, value: str | None, kind: str) -> None:
        if value and kind != "text":
            if kind == "expr" and not name.upper().endswith("_REASON"):
                kind = "condition"
            kind = "expr" if kind == "attribute" else kind
            if finding := expressions.check_value(line.origin, name, value, kind):
                self.findings.append(finding)
            else:
                self.findings += expressions.check_names(line.origin, name, value, self._attributes)

    def _judge(self, line: Statement, written: str, value: str | None) -> tuple[Status, str]:
        name = _plain(written.upper())
        entry = catalog.knob(name)
        if name in self._published and not catalog.is_exact(name):
            self._check(line, written, value, "attribute")
            return "modelled", "an attribute of an ad"
        if not catalog.is_exact(name) and (
            name in self._used or name.lower() in catalog.listed("knobs", "macros")
        ):
            # A wildcard such as *_LIMIT also catches plain macros, whose values may be anything.
            if entry is None or entry.group in ("modelled", "retired") and not self._named_policy(name):
                return "modelled", "a macro that other lines use"
        if entry is None or (entry.group == "modelled" and not catalog.is_exact(name)):
            if verdict := self._unknown(line, written, name, entry):
                return verdict
        assert entry is not None
        if entry.group == "retired":
            self._find(line, written, "retired", f"is retired, and HTCondor 25.14 ignores it: {entry.reason}")
            return "harmless", "retired"
        self._check(line, written, value, entry.kind)
        if entry.group == "modelled":
            return "modelled", ""
        if name == "DAEMON_LIST":
            daemons = [word for word in _words((value or "").upper()) if word in _POLICY_DAEMONS]
            if daemons:
                return self._left_out(line, written, f"the daemons {', '.join(daemons)}")
        if entry.group == "harmless":
            return "harmless", entry.reason
        if value is not None and value.lower().split() == self._defaults.get(name, "").lower().split():
            return "harmless", "has its default value"
        if name == "STARTD_CRON_JOBLIST" and _words((value or "").upper()) == ["GPUS_MONITOR"]:
            return "harmless", "only measures the use of GPUs"
        if name == "DEFAULT_UNIVERSE" and (value or "").lower() == "vanilla":
            return "harmless", "has its default value"
        return self._left_out(line, written, entry.reason)

    def _named_policy(self, name: str) -> bool:
        """Whether the knob belongs to a policy that its list of names switches on."""
        found = _NAMED_POLICY.fullmatch(name)
        if found is None:
            return False
        settings = self._config.settings
        names = settings.get(f"SCHEDD.{found[1]}_NAMES", settings.get(f"{found[1]}_NAMES", ""))
        return found[2] in _words(names.upper())

    def _unknown(
        self, line: Statement, written: str, name: str, family: catalog.Entry | None
    ) -> tuple[Status, str] | None:
        """A name that no line uses. None if it is a proper member of the `family` whose wildcard it fits."""
        prefix, dot, rest = name.partition(".")
        known = catalog.knob(rest) if dot and not family else None
        if known and not (near := catalog.nearest(prefix, SUBSYSTEMS)):
            if known.group == "harmless":
                return "harmless", known.reason
            return self._left_out(
                line, written, "the settings of other daemons, or of those with a local name"
            )
        if self._named_policy(name):
            return None
        self._searches += 1
        if known:
            near = f"{near}.{rest}"
        else:
            near = (
                catalog.nearest(name, catalog.knob_names(name)) if self._searches < _MOST_SEARCHES else None
            )
        if near and not (family and re.search(r"\d", name)) and name not in catalog.knob_names(name):
            self._find(
                line, written, "misspelt", f"HTCondor has no such knob, and ignores it; did you mean {near}?"
            )
            return "harmless", "misspelt"
        if policy := _NAMED_POLICY.fullmatch(name):
            self._find(
                line, written, "unused", f"has no effect, since {policy[1]}_NAMES does not list {policy[2]}"
            )
        elif family:
            return None
        elif written.isupper() and "_" in written:
            self._find(line, written, "unused", "HTCondor has no such knob, and no line uses it as a macro")
        return "harmless", "a macro that no line uses"
