"""The result of a client's search, for a person and as JSON."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..emulator.text import count
from ..reports.wording import clip, listing, sentence, times
from .judging import ADVICE, VERIFY
from .search import Finding, Result

_MOST_STORY, _MOST_OUTPUT = 24, 8


def _story(found: Finding) -> list[str]:
    runs = [(line, len(list(same))) for line, same in itertools.groupby(found.trial.facts.story)]
    lines = [line if number == 1 else f"{line}, {times(number)}" for line, number in runs]
    if len(lines) > _MOST_STORY:
        first = next(
            (place for place, line in enumerate(found.trial.facts.story) if line.startswith("fault")), 0
        )
        start = max(0, min(first - 2, len(lines) - _MOST_STORY))
        after = len(lines) - start - _MOST_STORY
        lines = ["..."] * bool(start) + lines[start : start + _MOST_STORY] + ["..."] * bool(after)
    status = found.trial.status
    return [*lines, "the client was stopped" if status is None else f"the client exited with {status}"]


def account(result: Result, found: Finding) -> str:
    name, trial = found.lapse.property, found.trial
    lines = [f"{name} broke: {found.lapse.message}", *(f"  {line}" for line in _story(found))]
    for whose, output in ("the client", trial.output), ("--verify", trial.verify_output * (name == VERIFY)):
        if last := output.strip().splitlines()[-_MOST_OUTPUT:]:
            lines += [f"The output of {whose} ends:", *(f"  | {clip(line, 200)}" for line in last)]
    lines += [
        sentence(ADVICE[name]),
        "To repeat it, in a copy of this folder:",
        f"  {result.repeating(found)}",
    ]
    return "\n".join(lines)


def _table(counts: Counter[str], states: dict[str, str], usual: str) -> Iterator[str]:
    width = max(map(len, counts), default=0)
    for name, number in counts.items():
        state = states.get(name, usual if number else "unexercised")
        yield f"  {name:<{width}}  {number:>5,}  {state}".rstrip()


def _doubts(result: Result) -> list[Finding]:
    return [found for found in result.unconfirmed if found.lapse.property not in result.findings]


def summary(result: Result) -> str:
    states = {found.lapse.property: "broke, but not in a second run" for found in _doubts(result)}
    coverage = [
        "Faults, and in how many runs each took effect",
        *_table(result.faults, {}, ""),
        "Properties, and in how many of those runs each had something to check",
        *_table(result.properties, states | dict.fromkeys(result.findings, "BROKEN"), "held"),
    ]
    if gave_up := sorted(" and ".join(faults) for faults in result.honest_failures):
        coverage += [
            "The client failed honestly, which is no violation, under",
            *(f"  {one}" for one in gave_up[:_MOST_STORY]),
        ]
        coverage += ["  ..."] * (len(gave_up) > _MOST_STORY)
    doubts = [
        f"Not confirmed by a second run: {found.lapse.property}: {found.lapse.message}\n"
        f"  {result.repeating(found)}"
        for found in _doubts(result)
    ]
    broken = (f"{name} with {count(len(one.trial.faults), 'fault')}" for name, one in result.findings.items())
    verdict = f"Broken: {listing(broken)}." if result.findings else "Nothing broke."
    if doubts and not result.findings:
        verdict = "Nothing broke twice."
    ending = [f"{count(result.examples, 'run')} with faults, {count(len(gave_up), 'honest failure')}."]
    if result.missed:
        ending.append(f"In {result.missed:,} the client did not meet its fault.")
    if result.untried:
        ending.append(f"{result.untried:,} more were not tried; a larger --examples or --for tries them.")
    accounts = [account(result, found) for found in result.findings.values()]
    return "\n\n".join(["\n".join(coverage), *doubts, *accounts, " ".join([*ending, verdict])])


def to_json(result: Result) -> dict[str, Any]:
    def entry(found: Finding) -> dict[str, Any]:
        return {
            "property": found.lapse.property,
            "message": found.lapse.message,
            "steps": len(found.trial.faults),
            "faults": list(found.trial.faults),
            "command": result.repeating(found),
            "status": found.trial.status,
            "trace": found.trace and str(found.trace),
            "example": found.example,
            "digest": None,
        }

    calm = result.calm
    return {
        "examples": result.examples,
        "seed": 0,
        "seconds": result.pool_s,
        "reruns": result.reruns,
        "failures": [entry(found) for found in result.findings.values()],
        "unconfirmed": [entry(found) for found in _doubts(result)],
        "known": [],
        "errors": [],
        "missed": result.missed,
        "untried": result.untried,
        "honest_failures": result.honest_failures,
        "speed": result.speed,
        "no_fault": {
            "real_s": calm.real_s,
            "messages": len(calm.facts.messages),
            "jobs": len(calm.facts.jobs),
        },
        "coverage": {"faults": dict(result.faults), "properties": dict(result.properties)},
    }
