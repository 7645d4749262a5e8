"""Why a job matches no slot: the clause that is not true, and the user's line that holds it."""

import re
from collections.abc import Iterator
from typing import Any

import attrs

from ...emulator.classads.ads import find
from ...emulator.classads.analysis import Analysis, Rejection
from ...emulator.world.host import Host
from ..record import Record
from ..trials import Explanation, Quote, Remedy, with_commands, with_knobs, with_line
from ..wording import clip, duration, listing
from .equipment import gpu_command
from .scripts import printed

_MOST_CLAUSES = 2


def share(number: int, total: int) -> str:
    if number < total:
        return f"{number:,} of {total:,} slots"
    return {1: "the only slot", 2: "both slots"}.get(total, f"all {total:,} slots")


def mismatches(record: Record, job: str, at: float, analysis: Analysis) -> Iterator[Explanation]:
    for rejection in analysis.rejections[:_MOST_CLAUSES]:
        slots = share(len(rejection.slots), analysis.total)
        saw = ", ".join(
            f"{name} = {listing(map(clip, values), 3, 'or')}" for name, values in rejection.values.items()
        )
        verdict = f"`{clip(rejection.clause, 120)}` is not true with {clip(saw, 200)}"
        if rejection.side == "job":
            cause = f"At {duration(at)} the job's own requirements ruled out {slots}: {verdict}."
        elif rejection.attribute == "Start":
            cause = f"At {duration(at)} {slots} refused the job by the machine's own START expression"
            cause += f": {verdict}." if saw else f", which is {rejection.clause} whatever the job."
        elif saw:
            cause = f"At {duration(at)} {slots} had too little for the job: {verdict}."
        else:
            # A slot that is matched, preempting or draining turns every job away.
            if states := [slot["State"] for slot in rejection.slots if slot["State"] != "Matched"]:
                yield Explanation(f"At {duration(at)} {slots} took no job, being {listing(states).lower()}.")
            continue
        ads = [record.jobs[job], *rejection.slots, *analysis.rejected[:1]]
        undefined = [name for name, values in rejection.values.items() if list(values) == ["undefined"]]
        if missing := [name for name in undefined if not any(find(ad, name) for ad in ads)]:
            cause += f" Neither the job nor a machine defines {listing(missing)}."
        hosts = {record.slot_host(slot["Name"]).name for slot in rejection.slots}
        cause += printed(record, hosts, rejection.values, at)
        quotes, remedies = _lines(record, job, at, rejection)
        if rejection.attribute == "Start":
            read = [line for name in rejection.values if (line := record.command(job, name))]
            quotes += [Quote(line._replace(name=re.sub(r"^my\.", "+", line.name))) for line in read[:2]]
        yield Explanation(cause, tuple(remedies), tuple(quotes))


def _larger_machine(record: Record, node: Host, resource: str, request: str) -> Remedy:
    """Return the advice to add a larger machine. The trial enlarges one node, with a tenth to spare for
    HTCondor's rounding.
    """
    text, field = f"Give {node.name} enough {resource}, or add a machine that has.", resource.lower()
    if field not in ("cpus", "memory", "disk", "gpus") or not request.isdecimal():
        return Remedy(text)
    enough: dict[str, Any] = {field: int(request) * 11 // 10 + 1024 * (field in ("memory", "disk"))}
    hosts = [
        attrs.evolve(host, **enough) if host.name == node.name else host for host in record.scenario.hosts
    ]
    return Remedy(text, attrs.evolve(record.scenario, hosts=tuple(hosts)))


def _lines(record: Record, job: str, at: float, rejection: Rejection) -> tuple[list[Quote], list[Remedy]]:
    nodes = list(dict.fromkeys(record.slot_host(slot["Name"]) for slot in rejection.slots))
    if rejection.side == "slot" and rejection.attribute == "Start":
        line = record.knob(nodes[0], "START", at, "startd")
        value = line.value.replace(rejection.clause, "True") if rejection.values else "True"
        value = "True" if value == line.value else value
        text = f"Let the job in{line.at}: START = {clip(value, 100)}, and run condor_reconfig."
        quote = Quote(line, where=listing(node.name for node in nodes))
        return [quote], [Remedy(text, with_knobs(record, nodes, {"START": value}), last_resort=True)]
    if rejection.attribute == "RequireGPUs" and (asking := gpu_command(record, job, rejection.clause)):
        own = rejection.clause in asking.value
        without = {asking.name: asking.value.replace(rejection.clause, "True") if own else ""}
        text = f"Correct or drop that wish in {asking.place}, or add a machine whose GPUs meet it."
        return [Quote(asking)], [Remedy(text, with_commands(record, job, without), last_resort=True)]
    written = record.command(job, "Requirements")
    if written and rejection.clause in written.value:
        value = written.value.replace(rejection.clause, "True")
        text = f"Correct or drop that clause of {written.place}, or add a machine that meets it."
        return [Quote(written)], [
            Remedy(text, with_commands(record, job, {written.name: value}), last_resort=True)
        ]
    for name in rejection.values:
        if (request := re.fullmatch(r"Request(\w+)", name)) and request[1] in rejection.values:
            have = [float(text) for text in rejection.values[request[1]] if re.fullmatch(r"[\d.]+", text)]
            asked = record.command(job, name)
            if asked is None or not max(have, default=0):
                larger = _larger_machine(record, nodes[0], request[1], next(iter(rejection.values[name])))
                return [Quote(asked)] if asked else [], [larger]
            text = (
                f"The largest slot has {max(have):.0f}: lower {asked.place} to that, or add a larger machine."
            )
            return [Quote(asked)], [Remedy(text, with_line(record, job, nodes[0], asked, f"{max(have):.0f}"))]
    if "FileSystemDomain" in rejection.values:
        transfer = with_commands(record, job, {"should_transfer_files": "YES"})
        text = "Set should_transfer_files = YES, so that the job needs no shared file system."
        written = record.command(job, "ShouldTransferFiles")
        return [Quote(written)] if written else [], [Remedy(text, transfer)]
    return [], []
