"""condor_status. It prints the collector's ads, which may be stale."""

import re
from collections.abc import Sequence

from ..classads import ads
from ..classads.ads import Ad, Value
from ..classads.evaluation import UNDEFINED, evaluate
from ..messages import directory
from . import status_tables
from .options import Arguments, Option
from .printing import FORMATS, Printer
from .tool import CommandBody, Tool

_OPTIONS = (
    *FORMATS,
    Option("avail", 2),
    Option("claimed", 2),
    Option("run", 1, means="claimed"),
    Option("collector", 3),
    Option("compact", 3),
    Option("constraint", 3, 1),
    Option("defrag", 3),
    Option("limit", 2, 1),
    Option("master", 1),
    Option("pool", 1, 1),
    Option("schedd", 2),
    Option("slots", 2),
    Option("sort", 2, 1),
    Option("submitters", 4),
    Option("totals", 1),
    Option("wide", 3),
)
_KINDS: dict[str, directory.AdKind] = {
    "schedd": "schedd",
    "submitters": "submitter",
    "master": "master",
    "defrag": "defrag",
    "collector": "collector",
}
_CLAUSES = {
    "avail": 'State == "Unclaimed" && Cpus > 0 && Memory > 0',
    "claimed": 'State == "Claimed"',
    "compact": "DynamicSlot =!= true",
}


def _natural(ad: Ad, keys: Sequence[Value], now: int) -> list[tuple[str, float]]:
    """Return an ad's sort key. Digits compare as numbers, so slot1_2 comes before slot1_10."""
    results = [evaluate(key, ad, now=now) for key in keys]
    texts = (f"{result + 0:.6f}" if isinstance(result, int | float) else str(result) for result in results)
    return [
        ("0", int(digits)) if digits else (other, 0)
        for digits, other in re.findall(r"([0-9]+)|(.)", "\n".join(texts), re.S)
    ]


def _add_children(parents: list[Ad], dynamic: list[Ad]) -> None:
    """Add the Child* lists to partitionable slots. The startd leaves them out to keep its updates small."""
    children: dict[str, list[Ad]] = {}
    for ad in dynamic:
        children.setdefault(re.sub(r"_[0-9]+@", "@", ad["Name"], count=1), []).append(ad)
    for ad in parents:
        for name in ("State", "Activity", "Memory") if ad.get("PartitionableSlot") is True else ():
            values = ",".join(ads.unparse(child[name]) for child in children.get(ad["Name"], ()))
            ad[f"Child{name}"] = ads.expr(f"{{{values}}}", limited=False)


def condor_status(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, _OPTIONS)
    printer = Printer(arguments)
    modes = [name for name in ("slots", *_CLAUSES, *_KINDS) if name in arguments]
    if len(modes) > 1 and modes not in (
        ["slots", modes[1]] if modes[1] in _CLAUSES else [],
        ["avail", "compact"],
    ):
        raise arguments.refuse(f"poolemu cannot combine -{modes[-2]} with -{modes[-1]}")
    mode = (modes or ["slots"])[-1]
    kind = _KINDS.get(mode, "slot")
    clauses = [_CLAUSES[name] for name in modes if name in _CLAUSES]
    arguments.constraint()
    order = [arguments.expression(text) for text in arguments.every("sort")]
    limit = arguments.limit("limit")

    def names(tool: Tool, word: str) -> str:
        if mode == "claimed":
            return f"RemoteUser == {ads.quote(word)}"
        if "@" not in word:
            word = tool.named(word, "host", f"condor_status: unknown host {word}").fqdn
        return f"Name == {ads.quote(word)} || Machine == {ads.quote(word)}"

    async def run(tool: Tool) -> None:
        tool.check_pool(arguments)
        named = " || ".join(names(tool, word) for word in arguments.words)
        found = await tool.query_collector(kind, arguments.constraint(*clauses, *filter(None, [named])))
        now = tool.time()
        found = [ad for ad in found if all(evaluate(key, ad, now=now) is not UNDEFINED for key in order)][
            :limit
        ]
        first = [ads.expr("Machine"), ads.expr("SlotTypeID")] if mode == "compact" else []
        keys = first + (order or [ads.expr("Machine"), ads.expr("Name")])
        found.sort(key=lambda ad: _natural(ad, keys, now))
        if mode == "compact":
            _add_children(found, await tool.query_collector("slot", ads.expr("DynamicSlot =?= true")))
        if printer.chosen:
            tool.write(printer.text(found, now))
        elif found:
            tabulate = status_tables.TABLES.get(mode)
            table, totals = tabulate(found) if tabulate else status_tables.slots(found, "wide" in arguments)
            tool.write(table * ("totals" not in arguments) + (f"\n{totals}" if totals else ""))

    return run
