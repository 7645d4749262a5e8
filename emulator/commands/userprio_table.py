"""The table that condor_userprio prints: a row for each submitter, under a row for its group."""

import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from ..classads.ads import Ad
from ..config.groups import ROOT
from .printing import date, duration

VIEWS = ("all", "most", "priority", "usage", "quotas")
_POLICIES = {"no": "no", "regroup": "Regroup", "byquota": "ByQuota"}


class _Column(NamedTuple):
    width: int
    above: str
    below: str
    views: str  # the options that show it, beside -all
    attribute: str  # a row whose ad lacks it is blank
    cell: Callable[[Ad], str] | None = None  # by default, the attribute with two decimals
    summed: bool = False  # it has a value in the last line

    def text(self, ad: Ad) -> str:
        if self.attribute not in ad:
            return ""
        return self.cell(ad) if self.cell else _real(ad[self.attribute], self.width)


def _real(value: float, width: int) -> str:
    text = f"{value:.2f}"
    return text if len(text) <= width else f"{value:.{width - 6}g}"


def _moment(attribute: str) -> Callable[[Ad], str]:
    def cell(ad: Ad) -> str:
        when = time.gmtime(max(0, ad[attribute]))
        return f"{when.tm_mon:2}" + time.strftime("/%d/%Y %H:%M", when) if ad[attribute] > 0 else ""

    return cell


def _hours(ad: Ad) -> str:
    return _real(ad[_SECONDS] / 3600, 12)


def _since(ad: Ad) -> str:
    seconds = ad["LastUpdate"] - ad["LastUsageTime"]
    return "" if ad["LastUsageTime"] < 0 else duration(seconds)[:-3] if seconds > 0 else "<now>"


def _surplus(ad: Ad) -> str:
    return ("yes" if ad.get("Name") == ROOT else _POLICIES[ad["SurplusPolicy"]]).ljust(7)


def _effective(ad: Ad) -> str:
    return "" if ad["IsAccountingGroup"] else _real(ad["Priority"], 12)


def _real_priority(ad: Ad) -> str:
    return _real(ad["Priority"] / ad["PriorityFactor"], 8) if ad["PriorityFactor"] else ""


def _above(least: float, attribute: str) -> Callable[[Ad], str]:
    return lambda ad: _real(ad[attribute], 9) if ad[attribute] > least else ""


def _whole(attribute: str) -> Callable[[Ad], str]:
    return lambda ad: f"{ad[attribute]:.0f}"


_USED, _SECONDS = "WeightedResourcesUsed", "WeightedAccumulatedUsage"
_COLUMNS = (
    _Column(9, "Effective", "Quota", "quotas", "EffectiveQuota"),
    _Column(9, "Config", "Quota", "most quotas", "ConfigQuota"),
    _Column(7, "Use", "Surplus", "most quotas", "SurplusPolicy", _surplus, True),
    _Column(9, "Subtree", "Quota", "quotas", "SubtreeQuota"),
    _Column(12, "Effective", "Priority", "most priority", "Priority", _effective),
    _Column(8, "Real", "Priority", "priority", "Priority", _real_priority),
    _Column(9, "Priority", "Factor", "most priority", "PriorityFactor", _above(0, "PriorityFactor")),
    _Column(6, "Wghted", "In Use", "most usage", _USED, _whole(_USED), True),
    _Column(12, "Total Usage", "(wghted-hrs)", "most usage", _SECONDS, _hours, True),
    _Column(16, "Usage", "Start Time", "usage", "BeginUsageTime", _moment("BeginUsageTime")),
    _Column(16, "Last", "Usage Time", "usage", "LastUsageTime", _moment("LastUsageTime"), True),
    _Column(10, "Time Since", "Last Usage", "most", "LastUsageTime", _since, True),
    _Column(10, "Weighted", "Requested", "most quotas", "Requested", _whole("Requested")),
    _Column(9, "Submitter", "Floor", "most", "Floor", _above(0, "Floor")),
    _Column(9, "Submitter", "Ceiling", "most", "Ceiling", _above(-1, "Ceiling")),
)


def _group_of(ad: Ad) -> str:
    return str(ad["Name"] if ad["IsAccountingGroup"] else ad.get("AccountingGroup", ROOT))


def _in_order(
    rows: list[Ad], groups: dict[str, Ad], views: Collection[str], nested: bool, root_last: bool
) -> list[Ad]:
    by = "Priority" if {"all", "most", "priority"} & {*views} else _SECONDS if "usage" in views else "Name"

    def place(ad: Ad) -> tuple[object, ...]:
        name = _group_of(ad)
        first = groups.get(name, {}).get({"Priority": "GroupSortKey", _SECONDS: _SECONDS}.get(by, ""), 0)
        return root_last and name == ROOT, first, name != ROOT, name, not ad["IsAccountingGroup"], ad[by]

    return sorted(rows, key=place if nested else lambda ad: ad[by])


def table(accounts: list[Ad], views: Collection[str], earliest: int, nested: bool | None) -> str:
    """Show the accounts that were used since `earliest`. `nested` is -hierarchical or -flat, if given."""
    groups = {ad["Name"]: ad for ad in accounts if ad["IsAccountingGroup"]}
    recent = [ad for ad in accounts if ad["LastUsageTime"] >= earliest]
    users = [ad for ad in recent if not ad["IsAccountingGroup"]]
    only_priorities, only_quotas = {*views} == {"priority"}, {*views} == {"quotas"}
    grouped = any(_group_of(ad) != ROOT for ad in recent) and (bool(nested) or not only_priorities)
    nested = grouped and nested is not False
    columns = [
        column
        for column in _COLUMNS
        if {*views} & {"all", *column.views.split()}
        and (grouped or "quotas" in views or "quotas" not in column.views)
    ]
    total: Ad = {name: sum(ad[name] for ad in users) for name in (_USED, _SECONDS)}
    total |= {"LastUpdate": accounts[0]["LastUpdate"], "LastUsageTime": earliest}
    policies = [ad["SurplusPolicy"] for ad in groups.values() if ad["SurplusPolicy"] != "no"]
    total |= {"SurplusPolicy": policies[-1]} if policies else {}
    rows = [ad for ad in recent if (grouped if ad["IsAccountingGroup"] else not only_quotas)]

    def label(ad: Ad) -> str:
        indented = nested and not ad["IsAccountingGroup"]
        within = 0 if _group_of(ad) == ROOT else len(_group_of(ad)) + 1
        return f"  {ad['Name'][within:]}" if indented else str(ad["Name"])

    width = max([len(f"Number of users: {len(accounts)}"), *(len(label(ad)) for ad in recent)]) + 2 * nested

    def line(name: str, cell: Callable[[_Column], str]) -> str:
        cells = (f"{cell(column):>{column.width}.{column.width}}" for column in columns)
        return " ".join([name.ljust(width), *cells]) + "\n"

    def row(ad: Ad) -> str:
        return line(label(ad), lambda column: column.text(ad))

    titles = ("Name", "Group Name") if only_quotas else ("  User Name", "User Name")
    rule = line("-" * width, lambda column: "-" * column.width)
    return (
        f"Last Priority Update: {date(accounts[0]['LastUpdate'])}\n"
        + line("Group" if nested else "", lambda column: f"{column.above:^{column.width}}")
        + line(titles[not nested], lambda column: f"{column.below:^{column.width}}")
        + rule
        + "".join(map(row, _in_order(rows, groups, views, nested, policies[-1:] == ["regroup"])))
        + rule
        + line(f"Number of users: {len(users)}", lambda column: column.text(total) if column.summed else "")
    )
