"""condor_userprio: the negotiator's account of each submitter."""

import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..classads import ads
from ..classads.ads import Ad
from ..classads.evaluation import evaluate, is_true
from ..messages import directory
from .options import Arguments, Option
from .printing import AUTOFORMAT, Printer, date, duration
from .tool import CommandBody, Contact, Tool

_OPTIONS = (
    *AUTOFORMAT,
    Option("all", 3),
    Option("allusers", 8),
    Option("constraint", 1, 1),
    Option("flat", 2),
    Option("long", 1),
    Option("modular", 3),
    Option("most", 2),
    Option("negotiator", 3),
    Option("pool", 1, 1),
    Option("priority", 4),
    Option("setfactor", 9, 2),
    Option("usage", 2),
)
_DAY_S = 86400


class _Column(NamedTuple):
    width: int
    above: str
    below: str
    views: str  # the options that show it, beside -all
    cell: Callable[[Ad], str]
    summed: bool = False  # it has a value in the last line


def _real(value: float, width: int) -> str:
    text = f"{value:.2f}"
    return text if len(text) <= width else f"{value:.{width - 6}g}"


def _moment(seconds: int) -> str:
    when = time.gmtime(max(0, seconds))
    return f"{when.tm_mon:2}" + time.strftime("/%d/%Y %H:%M", when) if seconds > 0 else ""


def _since(ad: Ad) -> str:
    seconds = ad["LastUpdate"] - ad["LastUsageTime"]
    return "" if ad["LastUsageTime"] < 0 else duration(seconds)[:-3] if seconds > 0 else "<now>"


_COLUMNS = (
    _Column(12, "Effective", "Priority", "most priority", lambda ad: _real(ad["Priority"], 12)),
    _Column(8, "Real", "Priority", "priority", lambda ad: _real(ad["Priority"] / ad["PriorityFactor"], 8)),
    _Column(9, "Priority", "Factor", "most priority", lambda ad: _real(ad["PriorityFactor"], 9)),
    _Column(6, "Wghted", "In Use", "most usage", lambda ad: f"{ad['WeightedResourcesUsed']:.0f}", True),
    _Column(
        12,
        "Total Usage",
        "(wghted-hrs)",
        "most usage",
        lambda ad: _real(ad["WeightedAccumulatedUsage"] / 3600, 12),
        True,
    ),
    _Column(16, "Usage", "Start Time", "usage", lambda ad: _moment(ad["BeginUsageTime"])),
    _Column(16, "Last", "Usage Time", "usage", lambda ad: _moment(ad["LastUsageTime"]), True),
    _Column(10, "Time Since", "Last Usage", "most", _since, True),
    _Column(9, "Submitter", "Floor", "most", lambda ad: ""),
    _Column(9, "Submitter", "Ceiling", "most", lambda ad: ""),
)


def _table(accounts: list[Ad], views: list[str], earliest: int) -> str:
    """Return the table of the submitters that have used the pool since the Unix time `earliest`."""
    columns = [column for column in _COLUMNS if any(view in f"all {column.views}".split() for view in views)]
    users = [ad for ad in accounts if not ad["IsAccountingGroup"] and ad["LastUsageTime"] >= earliest]
    users.sort(key=lambda ad: ad["WeightedAccumulatedUsage" if views == ["usage"] else "Priority"])
    width = max([len(f"Number of users: {len(accounts)}"), *(len(ad["Name"]) for ad in users)])
    total = {
        name: sum(ad[name] for ad in users) for name in ("WeightedResourcesUsed", "WeightedAccumulatedUsage")
    }
    total |= {"LastUpdate": accounts[0]["LastUpdate"], "LastUsageTime": earliest}

    def line(name: str, cell: Callable[[_Column], str]) -> str:
        return (
            " ".join(
                [name.ljust(width), *(f"{cell(column):>{column.width}.{column.width}}" for column in columns)]
            )
            + "\n"
        )

    def row(ad: Ad) -> str:
        return line(ad["Name"], lambda column: column.cell(ad))

    rule = line("-" * width, lambda column: "-" * column.width)
    return (
        f"Last Priority Update: {date(accounts[0]['LastUpdate'])}\n"
        + line("", lambda column: f"{column.above:^{column.width}}")
        + line("User Name", lambda column: f"{column.below:^{column.width}}")
        + rule
        + "".join(map(row, users))
        + rule
        + line(f"Number of users: {len(users)}", lambda column: column.cell(total) if column.summed else "")
    )


def _set_factor(arguments: Arguments) -> CommandBody:
    name, text = arguments.every("setfactor")[-2:]
    if "@" not in name:
        raise arguments.refuse("You must specify the full name of the submittor, as in user@uid.domain")
    if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]*)?([eE][0-9]{1,2})?", text) or float(text) < 1:
        raise arguments.refuse("Priority factors must be greater than or equal to 1.")

    async def run(tool: Tool) -> None:
        tool.check_pool(arguments)
        complaint = "failed to send SET_PRIORITYFACTOR command to negotiator"
        message = directory.SetPriorityFactor(name, float(text))
        await tool.request(
            Contact(tool.host.names.manager, "negotiator", complaint), message, directory.Acknowledged
        )
        tool.write(f"The priority factor of {name} was set to {float(text):f}\n")

    return run


def condor_userprio(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, _OPTIONS)
    if "setfactor" in arguments:
        return _set_factor(arguments)
    printer, constraint, names = Printer(arguments), arguments.constraint(), set(arguments.words)
    views = [view for view in ("all", "most", "priority", "usage") if view in arguments] or ["most"]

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
            tool.write(_table(accounts, views, -1 if names or "allusers" in arguments else now - _DAY_S))

    return run
