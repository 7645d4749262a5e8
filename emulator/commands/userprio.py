"""condor_userprio: the negotiator's account of each submitter and group, and changes to it."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..classads import ads
from ..classads.evaluation import evaluate, is_true
from ..messages import Message, directory, name_of
from .options import Arguments, Option
from .printing import AUTOFORMAT, Printer
from .tool import CommandBody, Contact, Tool
from .userprio_table import VIEWS, table

_OPTIONS = (
    *AUTOFORMAT,
    Option("all", 3),
    Option("allusers", 8),
    Option("constraint", 1, 1),
    Option("flat", 2),
    Option("hierarchical", 2),
    Option("long", 1),
    Option("modular", 3),
    Option("most", 2),
    Option("negotiator", 3),
    Option("pool", 1, 1),
    Option("priority", 4),
    Option("quotas", 1),
    Option("setprio", 1, 2),
    Option("setfactor", 1, 2),
    Option("setfloor", 1, 2),
    Option("setceiling", 1, 2),
    Option("usage", 2),
)
_DAY_S = 86400


class _Setting(NamedTuple):
    """What one of the -set options changes."""

    noun: str
    least: int
    whole: bool
    message: Callable[[str, Any], Message]


_SETTINGS = {
    "setfactor": _Setting("priority factor", 1, False, directory.SetPriorityFactor),
    "setprio": _Setting("priority", 0, False, directory.SetPriority),
    "setfloor": _Setting("floor", 0, True, directory.SetFloor),
    "setceiling": _Setting("ceiling", -1, True, directory.SetCeiling),
}


def _set(arguments: Arguments, option: str) -> CommandBody:
    setting, (name, text) = _SETTINGS[option], arguments.every(option)[-2:]
    if "@" not in name:
        raise arguments.refuse("You must specify the full name of the submittor, as in user@uid.domain")
    form = r"-?[0-9]{1,9}(\.[0-9]*)?" if setting.whole else r"[0-9]{1,18}(\.[0-9]*)?([eE][0-9]{1,2})?"
    if not re.fullmatch(form, text) or float(text) < setting.least:
        noun = "Priority factors" if option == "setfactor" else setting.noun
        raise arguments.refuse(f"{noun} must be greater than or equal to {setting.least}.")
    value = int(float(text)) if setting.whole else float(text)
    message = setting.message(name, value)

    async def run(tool: Tool) -> None:
        tool.check_pool(arguments)
        complaint = f"failed to send {name_of(message)} command to negotiator"
        await tool.request(
            Contact(tool.host.names.manager, "negotiator", complaint), message, directory.Acknowledged
        )
        tool.write(f"The {setting.noun} of {name} was set to {value:{'d' if setting.whole else 'f'}}\n")

    return run


def condor_userprio(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, _OPTIONS)
    if option := next((option for option in _SETTINGS if option in arguments), None):
        return _set(arguments, option)
    printer, constraint, names = Printer(arguments), arguments.constraint(), set(arguments.words)
    views = [view for view in VIEWS if view in arguments] or ["most"]
    nested = True if "hierarchical" in arguments else False if "flat" in arguments else None

    async def run(tool: Tool) -> None:
        tool.check_pool(arguments)
        negotiator = Contact(tool.host.names.manager, "negotiator", "Can't query negotiator for ads:")
        now = tool.time()
        accounts = [
            ad
            for ad in (await tool.request(negotiator, directory.GetPriorities(), directory.Ads)).ads
            if is_true(evaluate(constraint, ad, now=now))
            and (not names or names & {ad["Name"], ad["Name"].partition("@")[0]})
        ]
        if printer.whole:
            tool.write("".join(f"\n{ads.long_form(ad)}" for ad in accounts))
        elif printer.chosen:
            tool.write(printer.text(accounts, now, streamed=True))
        elif accounts:
            tool.write(
                table(accounts, views, -1 if names or "allusers" in arguments else now - _DAY_S, nested)
            )

    return run
