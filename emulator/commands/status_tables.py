"""The tables of condor_status, as they come out on a pipe. Each comes with its totals."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from ..classads.ads import Ad
from ..classads.evaluation import attribute
from .printing import amount, duration

Table = Callable[[Sequence[Ad]], tuple[str, str]]
# The title of each column of the totals, and the state that it counts.
_STATES = {
    "Owner": "Owner", "Claimed": "Claimed", "Unclaimed": "Unclaimed", "Matched": "Matched",
    "Preempting": "Preempting", " Drain": "Drained", "Backfill": "Backfill", "BkIdle": "",
}  # fmt: skip
_ACTIVITY_LETTERS = {"Benchmarking": "e"}
_JOB_COUNTS = ("RunningJobs", "IdleJobs", "HeldJobs")


def _text(ad: Ad, *names: str) -> list[str]:
    return [str(attribute(ad, name)) for name in names]


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], between: Sequence[str] = ()) -> str:
    """A column is as wide as its widest cell, unless spaces after its heading fix its width."""
    lines = [headings, *rows]
    columns = zip(*lines, strict=True)
    widths = [len(column[0]) if column[0].endswith(" ") else max(map(len, column)) for column in columns]
    gaps = between or [" "] * (len(headings) - 1)
    head, *body = (
        "".join(cell.ljust(width) + gap for cell, width, gap in zip(line, widths, [*gaps, "\n"], strict=True))
        for line in lines
    )
    return head + "\n" + "".join(body)


def _totals(heading: str, rows: dict[str, str], total: str, width: int) -> str:
    keyed = "".join(f"{key:>{width}.{width}}{rows[key]}\n" for key in sorted(rows))
    return f"{'':{width}}{heading}\n\n{keyed}\n{'Total':>{width}}{total}\n"


def _state_totals(states: Sequence[tuple[str, str]], width: int) -> str:
    """Return the totals by platform and state, given a (platform, state) pair for each slot."""

    def line(counted: Iterable[str]) -> str:
        counts = Counter(counted)
        return " ".join(
            [f"{counts.total():6}", *(f"{counts[state]:{len(title)}}" for title, state in _STATES.items())]
        )

    rows = {key: line(state for other, state in states if other == key) for key in dict(states)}
    return _totals(" ".join([" Total", *_STATES]), rows, line(state for _, state in states), width)


def _identity(ad: Ad) -> list[str]:
    return _text(ad, "Name", "OpSys", "Arch")


_IDENTITY = (f"{'Name':34}", "OpSys     ", "Arch    ")


def slots(found: Sequence[Ad], wide: bool = False) -> tuple[str, str]:
    def row(ad: Ad) -> list[str]:
        heard = amount(ad, "MyCurrentTime") or amount(ad, "LastHeardFrom")
        return [
            *_identity(ad),
            *_text(ad, "State", "Activity"),
            f"{amount(ad, 'CondorLoadAvg'):6.3f}",
            f"{int(amount(ad, 'Memory')):6}",
            duration(heard - amount(ad, "EnteredCurrentActivity")),
        ]

    headings = [
        *_IDENTITY,
        "State",
        "Activity",
        "LoadAv",
        "Mem   ",
        "ActivityTime" if wide else "  ActvtyTime",
    ]
    states = [("/".join(_text(ad, "Arch", "OpSys")), ad["State"]) for ad in found]
    width = max(len(key) for key, _ in states) if wide else 14
    return _table(headings, map(row, found), [" "] * 6 + [" " * wide]), _state_totals(states, width)


def claimed(found: Sequence[Ad]) -> tuple[str, str]:
    def row(ad: Ad) -> list[str]:
        return [
            *_identity(ad),
            f"{amount(ad, 'CondorLoadAvg'):6.3f}",
            *_text(ad, "RemoteUser", "ClientMachine"),
        ]

    def line(group: Sequence[Ad]) -> str:
        mips, kflops, load = (sum(amount(ad, name) for ad in group) for name in ("Mips", "KFlops", "LoadAvg"))
        return f"{len(group):9}  {int(mips):11}  {int(kflops):11}   {load / len(group):.3f}"

    groups: dict[str, list[Ad]] = {}
    for ad in found:
        groups.setdefault("/".join(_text(ad, "Arch", "OpSys")), []).append(ad)
    table = _table([*_IDENTITY, "LoadAv", f"{'RemoteUser':20}", f"{'ClientMachine':16}"], map(row, found))
    heading = f"{'Machines':>9}  {'MIPS':>11}  {'KFLOPS':>11}  {'AvgLoadAvg':>11}"
    return table, _totals(heading, {key: line(group) for key, group in groups.items()}, line(found), 14)


def _platform(ad: Ad) -> str:
    arch, system = _text(ad, "Arch", "OpSysAndVer")
    return f"{arch.replace('X86_64', 'x64')}/{system}"


def _occupants(ad: Ad) -> list[tuple[str, str]]:
    """Return (state, activity) for each child of a slot, and for the slot itself unless it is used up."""
    own = ad["State"], ad["Activity"]
    children = list(
        zip(attribute(ad, "ChildState") or (), attribute(ad, "ChildActivity") or (), strict=False)
    )
    return children if children and amount(ad, "Cpus") < 0.1 else [*children, own]


def _compact_row(label: str, group: list[Ad]) -> list[str]:
    first = group[0]
    split = first.get("PartitionableSlot") is True
    free = [ad for ad in group if split or ad["State"] not in ("Matched", "Claimed", "Preempting")]
    sizes = [
        size for ad in group for size in (attribute(ad, "ChildMemory") or () if split else [ad["Memory"]])
    ]
    states, activities = map(set, zip(*(pair for ad in group for pair in _occupants(ad)), strict=True))
    code = "*" if len(states) > 1 else min(states)[0]
    code += "*" if len(activities) > 1 else _ACTIVITY_LETTERS.get(min(activities), min(activities)[0].lower())
    return [
        label,
        _platform(first),
        f"{len(sizes):4}{' ' if split else 'S'}",
        f"{int(amount(first, 'TotalSlotCpus')):4}",
        f"{int(gpus):4}" if (gpus := amount(first, "TotalSlotGPUs", -1)) >= 0 else "",
        f"{amount(first, 'TotalSlotMemory') / 1024:8.2f}",
        f"{int(sum(amount(ad, 'Cpus') for ad in free)):6}",
        f"{sum(amount(ad, 'Memory') for ad in free) / 1024:8.2f}",
        f"{amount(first, 'TotalLoadAvg') / max(1, amount(first, 'TotalCpus')):7.2f}",
        code,
        f"{sum(amount(ad, 'RecentJobStarts') for ad in group) / 20:8.2f}",
        f"{max(sizes) / 1024:9.2f}" if sizes else "*",
    ]


def compact(found: Sequence[Ad]) -> tuple[str, str]:
    """One row for each type of slot on each machine."""
    rows = []
    for machine, own in itertools.groupby(found, lambda ad: ad["Machine"]):
        for index, (_, alike) in enumerate(itertools.groupby(own, lambda ad: ad.get("SlotTypeID"))):
            group = list(alike)
            rows.append(_compact_row(f"   {group[0]['Name'].partition('@')[0]}" if index else machine, group))
    headings = [
        "Machine", "Platform", "Slots", "Cpus", "Gpus", " TotalGb", "FreCpu", " FreeGb ", "CpuLoad", "ST",
        "Jobs/Min", "MaxSlotGb",
    ]  # fmt: skip
    states = [(_platform(ad), state) for ad in found for state, _ in _occupants(ad)]
    return _table(headings, rows), _state_totals(states, max(14, *(len(key) for key, _ in states)))


def _jobs(found: Sequence[Ad], prefix: str) -> str:
    def row(ad: Ad) -> list[str]:
        return [*_text(ad, "Name", "Machine"), *_job_counts([ad], prefix, (11, 10, 10))]

    return _table(["Name", "Machine", "RunningJobs", "  IdleJobs", "  HeldJobs"], map(row, found))


def _job_counts(found: Sequence[Ad], prefix: str, widths: Sequence[int]) -> list[str]:
    sums = (int(sum(amount(ad, prefix + name) for ad in found)) for name in _JOB_COUNTS)
    return [f"{count:{width}}" for count, width in zip(sums, widths, strict=True)]


def schedds(found: Sequence[Ad]) -> tuple[str, str]:
    heading = " ".join(f"{'Total' + name:>18}" for name in _JOB_COUNTS)
    total = " ".join(_job_counts(found, "Total", (18, 18, 18)))
    return _jobs(found, "Total"), f"{'':14}{heading}\n\n{'':14}\n{'Total':>14}{total}\n"


def submitters(found: Sequence[Ad]) -> tuple[str, str]:
    def line(group: Sequence[Ad]) -> str:
        return " ".join(_job_counts(group, "", (11, 10, 10)))

    rows = {ad["Name"]: line([other for other in found if other["Name"] == ad["Name"]]) for ad in found}
    return _jobs(found, ""), _totals(
        "RunningJobs   IdleJobs   HeldJobs", rows, line(found), max(5, *map(len, rows))
    )


def defrags(found: Sequence[Ad]) -> tuple[str, str]:
    widths = {"MachinesDraining": 8, "MachinesDrainingPeak": 8, "DrainedMachines": 12}
    rows = ([ad["Name"], *(f"{ad[name]:{width}}" for name, width in widths.items())] for ad in found)
    return _table(("Name", "Draining", "    Peak", "TotalDrained"), rows), ""


def collectors(found: Sequence[Ad]) -> tuple[str, str]:
    widths = {"RunningJobs": 11, "IdleJobs": 10, "HostsTotal": 10}
    rows = (
        [*_text(ad, "Name", "Machine"), *(f"{ad[name]:{width}}" for name, width in widths.items())]
        for ad in found
    )
    return _table(("Name", "Machine", "RunningJobs", "  IdleJobs", "HostsTotal"), rows), ""


def masters(found: Sequence[Ad]) -> tuple[str, str]:
    def row(ad: Ad) -> list[str]:
        size, unit = amount(ad, "DetectedMemory"), 0
        while size > 1024 and unit < 2:
            size, unit = size / 1024, unit + 1
        return [
            ad["Name"],
            ad["CondorVersion"].split()[1],
            f"{int(amount(ad, 'DetectedCpus')):4}",
            f"{size:7.1f} {'MGT'[unit]}B",
            f"{duration(ad['LastHeardFrom'] - amount(ad, 'DaemonStartTime')):>13}",
        ]

    return _table(["Name", f"{'Version':14}", "Cpus", "  Memory  ", "   Uptime    "], map(row, found)), ""


TABLES: dict[str, Table] = {
    "claimed": claimed,
    "compact": compact,
    "schedd": schedds,
    "submitters": submitters,
    "master": masters,
    "defrag": defrags,
    "collector": collectors,
}
