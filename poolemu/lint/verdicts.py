"""Classifying each knob of a host's config: modelled, harmless, not modelled, or no knob at all."""

import re
from collections.abc import Mapping

from ..emulator.config.languages.config import SUBSYSTEMS, HostConfig
from ..emulator.jobs.jobad.commands import size_in
from . import catalog
from .report import MACRO, UNUSED, Classification, left_out
from .statements import mentioned

_DAEMONS = "|".join(SUBSYSTEMS)
_LIKE_A_KNOB = re.compile(rf"({_DAEMONS}|ALLOW|DENY|ENABLE|JOB|MAX|NUM|PREEMPTION|SEC|SLOT|SYSTEM|WANT)_")
_NAMED_POLICY = re.compile(
    r"(SYSTEM_PERIODIC_(?:HOLD|RELEASE|REMOVE|VACATE)|SUBMIT_REQUIREMENT|JOB_TRANSFORM)"
    r"_(?!(?:NAMES|REASON|SUBCODE)$)(\w+?)(_REASON|_SUBCODE|_IS_WARNING)?"
)
# The user's own name for a group or a map follows these, and lists.py checks that it is listed.
_ENDS_IN_A_NAME = re.compile(
    r"(GROUP_(QUOTA|PRIO_FACTOR|ACCEPT_SURPLUS|AUTOREGROUP)|CLASSAD_USER_MAP(FILE|DATA|_PREFIX))_"
)
SLOT_POLICY = (
    "START", "RANK", "ISOWNER", "SUSPEND", "CONTINUE", "PREEMPT", "KILL", "WANT_SUSPEND", "WANT_VACATE",
    "WANT_HOLD", "WANT_HOLD_REASON", "WANT_HOLD_SUBCODE", "MAXJOBRETIREMENTTIME", "MACHINEMAXVACATETIME",
    "SLOT_WEIGHT", "CLAIM_WORKLIFE",
    *(f"MODIFY_REQUEST_EXPR_REQUEST{name}" for name in ("CPUS", "MEMORY", "DISK")),
    *(f"{name}_VANILLA" for name in "SUSPEND CONTINUE PREEMPT KILL WANT_SUSPEND WANT_VACATE".split()),
)  # fmt: skip
_POLICY_DAEMONS = ("JOB_ROUTER", "ROOSTER", "HAD", "REPLICATION")
_HARMLESS_VALUES = {
    ("DEFAULT_UNIVERSE", "vanilla"): "has its default value",
    ("SLOTWEIGHT", "cpus"): "has its default value",
}
_UNMODELLED_VALUES = {
    ("HISTORY", ""): "a schedd that keeps no history",
}
_MOST_SEARCHES = 300  # for the knob that an unknown name was meant to be; each takes milliseconds


def words(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


def unprefixed(name: str) -> str:
    prefix, _, rest = name.partition(".")
    return rest if rest and prefix in SUBSYSTEMS else name


def published(settings: Mapping[str, str], by: str = "STARTD|SUBMIT") -> list[str]:
    """The macros that become attributes of an ad: by default, of a slot or a job."""
    pattern = re.compile(rf"(\w+\.)?(\w+_)?({by})_(MATCH_)?(ATTRS|EXPRS)")
    lists = (value for name, value in settings.items() if pattern.fullmatch(name))
    return [re.sub(r"^(\+|my\.)", "", word, flags=re.I) for value in lists for word in words(value)]


def _kind_of(name: str) -> str:
    """Return the type of value that a knob needs, for a knob that the model does not read.

    A prefix for one daemon or slot is ignored.
    """
    plain = re.sub(r"^SLOT(_TYPE_)?\d+_", "", name.partition(".")[2] or name)
    for one in name, plain:
        entry = catalog.knob(one)
        own = entry.kind if entry and (catalog.is_exact(one) or entry.group != "modelled") else "text"
        if own != "text" and one.lower() not in catalog.keyed("values", "types"):
            return own
        if kind := catalog.lookup("values", "types", one):
            return kind
    return "text"


class Judge:
    """Classifies the knobs of one config. `defaults` are HTCondor's default values."""

    def __init__(self, config: HostConfig, defaults: Mapping[str, str]) -> None:
        self._settings, self._defaults = config.settings, defaults
        self._statements = config.statements
        self._published = {name.upper() for name in published(config.settings)}
        self._used = mentioned(config.statements + config.skipped)
        self._used.update(name.upper() for name in catalog.listed("knobs", "macros"))
        self._daemons = words(self._settings.get("DAEMON_LIST", "").upper())
        self._shown = {name.upper() for name in published(config.settings, _DAEMONS)}
        self._searches = 0

    def is_knob(self, name: str) -> bool:
        return name in self._published or catalog.knob(unprefixed(name)) is not None

    def verdict(self, written: str, value: str | None) -> Classification:
        """Classify the knob named `written`. `value` is None if its expanded value is not known."""
        name = self._for_all_slots(unprefixed(written.upper()))
        verdict = self._status(name, value)
        if verdict.status == "modelled" and catalog.lookup("values", "types", name) == "transform":
            return verdict._replace(kind="transform")
        if verdict.kind == "text" and (name in self._published or name in self._shown):
            return verdict._replace(kind="attribute")
        if re.fullmatch(r"JOB_DEFAULT_REQUEST(MEMORY|DISK)", name) and size_in(value or "", 1) is None:
            return verdict._replace(kind="condition")
        if catalog.lookup("values", "calls", name) and "(" in (value or ""):
            return verdict._replace(kind="expr")
        prefix, reader = written.upper().partition(".")[0], catalog.lookup("values", "readers", name)
        if reader and prefix in SUBSYSTEMS and prefix not in reader.split() and catalog.is_exact(name):
            message = f"has no effect: {prefix} does not read {name}"
            return Classification(
                "harmless", "set for a daemon that does not read it", finding=("unused", message)
            )
        if verdict.status != "modelled" and verdict.reason not in ("misspelt", "retired", UNUSED.reason):
            return verdict._replace(kind=_kind_of(name))
        return verdict

    def _status(self, name: str, value: str | None) -> Classification:
        if by_type := re.fullmatch(r"(SLOT_TYPE_\d+_)IS_OWNER", name):
            message = f"HTCondor ignores it; a slot type's knob is spelt {by_type[1]}IsOwner"
            return Classification("harmless", "misspelt", finding=("misspelt", message))
        entry = catalog.knob(name)
        if not catalog.is_exact(name) and not _ENDS_IN_A_NAME.match(name):
            if name in self._published:
                return Classification("modelled", "an attribute of an ad", "attribute")
            # A wildcard such as *_LIMIT also fits plain macros, whose values may be anything.
            if entry is None or (entry.group == "modelled" and not self._is_listed_policy(name)):
                if name in self._used:
                    return MACRO
                if verdict := self._unknown(name, entry):
                    return verdict
        assert entry is not None
        if entry.group == "retired":
            message = f"is retired, and HTCondor 25.14 ignores it: {entry.reason}"
            return (
                MACRO
                if name in self._used
                else Classification("harmless", "retired", finding=("retired", message))
            )
        if value is not None and (name, value.lower()) in _UNMODELLED_VALUES:
            return left_out(_UNMODELLED_VALUES[name, value.lower()])
        if name.startswith("SYSTEM_PERIODIC_VACATE"):
            message = "has no effect: HTCondor 25.14 reads it and never evaluates it; use periodic_vacate"
            return Classification("harmless", "never evaluated", finding=("unused", message))
        if entry.group == "modelled":
            condition = entry.kind == "expr" and not name.endswith("_REASON")
            return Classification("modelled", "", "condition" if condition else entry.kind)
        return self._unread(name, entry, value)

    def _for_all_slots(self, name: str) -> str:
        """Strip a SLOT<N>_ or SLOT_TYPE_<N>_ prefix from the name, if the startd reads the knob with that
        prefix.
        """
        found = re.fullmatch(r"SLOT(_TYPE_)?\d+_(\w+)", name)
        read = (
            ("STARTD_ATTRS", *self._published, *(SLOT_POLICY if found and found[1] else ())) if found else ()
        )
        return found[2] if found and found[2] in read else name

    def _unread(self, name: str, entry: catalog.Entry, value: str | None) -> Classification:
        said = " ".join(words((value or "").lower()))
        if name == "DAEMON_LIST" and (
            daemons := [one for one in _POLICY_DAEMONS if one.lower() in said.split()]
        ):
            return left_out(f"the daemons {', '.join(daemons)}")
        if name == "DAEMON_LIST" and "defrag" in said.split():
            return Classification("modelled", "it starts the defrag daemon")
        if name in ("COLLECTOR_HOST", "CONDOR_HOST") and len({*re.sub(r"[:?]\S*", "", said).split()}) > 1:
            return left_out("high availability")
        if entry.group == "harmless":
            return Classification("harmless", entry.reason)
        if value is not None and said == " ".join(words(self._defaults.get(name, "").lower())):
            return Classification("harmless", "has its default value")
        if (name, said) in _HARMLESS_VALUES:
            return Classification("harmless", _HARMLESS_VALUES[name, said])
        return left_out(entry.reason)

    def _is_listed_policy(self, name: str) -> bool:
        """Whether the knob belongs to a policy that its list of names switches on."""
        if not (found := _NAMED_POLICY.fullmatch(name)):
            return False
        names = self._settings.get(f"SCHEDD.{found[1]}_NAMES", self._settings.get(f"{found[1]}_NAMES", ""))
        return found[2] in words(names.upper())

    def _unknown(self, name: str, family: catalog.Entry | None) -> Classification | None:
        """Classify a name that is no known knob and that no line uses.

        Return None if it is a proper member of the family whose wildcard it fits.
        """
        prefix, dot, rest = name.partition(".")
        if name in self._daemons:
            return Classification("harmless", "the paths, users and arguments of programs")
        if name in self._shown:
            return Classification("harmless", "an attribute of a daemon's own ad")
        if dot and not family and (known := catalog.knob(rest)):
            if not (near := catalog.nearest(prefix, SUBSYSTEMS)):
                others = left_out("the settings of other daemons, or of those with a local name")
                return Classification("harmless", known.reason) if known.group == "harmless" else others
            near = f"{near}.{rest}"
        else:
            self._searches += 1
            names = catalog.knob_names(name) if self._searches < _MOST_SEARCHES else []
            near = (
                None
                if family and re.search(r"\d|_LIMIT$|^MACHINE_RESOURCE_(?!NA)", name)
                else catalog.nearest(name, names)
            )
        if near:
            message = f"HTCondor has no such knob, and ignores it; did you mean {near}?"
            return Classification("harmless", "misspelt", finding=("misspelt", message))
        if policy := _NAMED_POLICY.fullmatch(name):
            return UNUSED._replace(
                finding=("unused", f"has no effect: {policy[1]}_NAMES does not list {policy[2]}")
            )
        if family:
            return None
        # Sites keep spare macros, and settings for their own scripts.
        if _LIKE_A_KNOB.match(name):
            return UNUSED._replace(
                finding=("unused", "HTCondor has no such knob, and no line uses it as a macro")
            )
        return UNUSED
