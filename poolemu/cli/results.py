"""What `check` and `merge` share: replaying a campaign's traces, and printing its results."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from .. import reports
from ..emulator.text import count
from ..properties.running.outcome import Outcome
from ..properties.scenarios.loading import load_trace
from ..properties.scenarios.scenario import Violation
from ..properties.search import reach
from ..properties.search.findings import Finding, FindingKind, divergence
from ..properties.search.record import Record
from ..reports.wording import duration, listing
from .playing import PlayOptions, played
from .status import BROKEN, EMULATOR_FAULT, HELD

_NAMED_A_PART = 2
_REACH_TITLES = {
    "transitions": "transitions of the state tables",
    "codes": "hold and eviction codes",
    "pairs": "pairs of a fault and a slot's state",
    "policy_lines": "policy lines of your files",
}


def hand_over(record: Record, options: PlayOptions, notes: Sequence[str], **more: Any) -> int:
    """Write and print what the options ask for. `more` goes into the JSON document."""
    failures = _replayed(record, options)
    tally = record.tally
    accounts = [(violation, report.account(violation)) for report, violation in failures]
    faults = _of(record, "crash", "divergence")
    parts = [
        "\n".join(notes),
        "\n".join(_coverage(record)),
        "\n".join(_reach(record)),
        "\n".join(_known(record)),
    ]
    parts += [account for _, account in accounts]
    parts += [_emulator_fault(record, found, options) for found in faults]
    parts.append("\n".join(_conclusion(record, options)))
    options.say("\n\n".join(filter(None, parts)))
    # Files are written after the summary is printed, so that a failed write does not lose the summary.
    if options.out is not None:
        reports.write_campaign(options.out, _for_the_page(record), failures)
    if options.junit is not None:
        errors = [(Violation(found.kind.file_stem(), 0, found.message), found.message) for found in faults]
        reports.write_junit(options.junit, tally.properties, accounts + errors, record.accepted, record.rules)
    if options.json:
        print(json.dumps(_to_json(record) | more))
    return EMULATOR_FAULT if faults else BROKEN if failures else HELD


def _for_the_page(record: Record) -> reports.CampaignCoverage:
    known: dict[str, list[str]] = {}
    for found in _of(record, "known"):
        known.setdefault(found.kind.property, []).append(found.kind.cause)
    errors = [found.message for found in _of(record, "crash", "divergence")]
    tally = record.tally
    return reports.CampaignCoverage(
        tally.examples, tally.faults, tally.properties, known=known, accepted=record.accepted, errors=errors
    )


def kept_so_far(record: Record) -> list[str]:
    """Return a line on each trace that was saved, for a campaign that was interrupted."""
    return [
        f"Kept {record.paths[found.kind]} ({count(found.steps, 'step')})"
        for found in _of(record, "failure", "crash", "divergence")
    ]


def _of(record: Record, *verdicts: str) -> list[Finding]:
    return [found for kind, found in sorted(record.findings.items()) if kind.verdict in verdicts]


def _replayed(record: Record, options: PlayOptions) -> list[tuple[reports.Report, Violation]]:
    """Play each trace from its file, and return the reports of the failures.

    A trace that does not repeat its run is recorded as a fault of the emulator instead.
    """
    failures = []
    for found in _of(record, "failure", "known"):
        path = record.paths[found.kind]
        outcome = played(load_trace(path).scenario, options)
        different = divergence(found.trace, found.events, outcome, found.example)
        violation = _violation(outcome, found)
        if different is None and violation is None:
            message = f"{found.kind.property} broke in one run, and held in another with the same events"
            different = Finding(FindingKind("divergence"), found.example, found.trace, message)
        if different is not None:
            del record.findings[found.kind]
            record.findings[different.kind], record.paths[different.kind] = different, path
        elif violation is not None and found.kind.verdict == "failure":
            failures.append((reports.Report(outcome, path, options.plugin), violation))
    return failures


def _violation(outcome: Outcome, finding: Finding) -> Violation | None:
    """Return the very violation of the finding, since an earlier one of its property may be accepted."""
    every = outcome.violations if finding.kind.verdict == "failure" else outcome.known
    alike = (violation for violation in every if violation.property == finding.kind.property)
    return max(alike, key=lambda violation: violation.message == finding.message, default=None)


def _table(rows: list[tuple[str, str]], counts: Counter[str]) -> Iterator[str]:
    width = max((len(name) for name, _ in rows), default=0)
    for name, state in rows:
        yield f"  {name:<{width}}  {counts[name]:>9,}  {state}".rstrip()


def _coverage(record: Record) -> Iterator[str]:
    tally = record.tally
    broken = [found.kind.property for found in _of(record, "failure")]
    known = [found.kind.property for found in _of(record, "known")]

    def state(name: str) -> str:
        if name in broken:
            return "BROKEN"
        if name in record.accepted:
            return f"broken as accepted, in {count(record.accepted[name], 'example')}"
        if not tally.properties[name]:
            return "unexercised"
        exempted = (
            f"; faults explained {count(lapses, 'lapse')}" if (lapses := tally.exemptions[name]) else ""
        )
        return ("held, but for what is known" if name in known else "held") + exempted

    yield "Faults, and how often each took effect"
    yield from _table(
        [(name, "" if times else "unexercised") for name, times in tally.faults.items()], tally.faults
    )
    yield "Properties, and how often each had something to check"
    yield from _table([(name, state(name)) for name in tally.properties], tally.properties)


def _reach(record: Record) -> Iterator[str]:
    """Say how much was reached, and name a few of the things that were not, and every line of the user's."""
    parts = {part: counts for part, counts in reach.by_part(record.tally.reach).items() if counts}
    if parts:
        yield "Reach (--json lists all that was never reached)"
    for part, counts in parts.items():
        never = [name for name, times in counts.items() if not times]
        yield f"  {len(counts) - len(never):>4} of {len(counts):<4} {_REACH_TITLES[part]}"
        for name in never if part == "policy_lines" else never[:_NAMED_A_PART]:
            what = name if part == "transitions" else name.partition(": ")[2]
            yield f"{'':15}never{' fired' * (part == 'policy_lines')}: {what}"


def _known(record: Record) -> Iterator[str]:
    if known := _of(record, "known"):
        yield "Known: real HTCondor breaks these by design, so they do not fail the check"
    for found in known:
        yield f"  {found.kind.cause} breaks {found.kind.property}: {record.paths[found.kind]}"


def _emulator_fault(record: Record, found: Finding, options: PlayOptions) -> str:
    plugins = [word for path in options.plugin for word in ("--plugin", str(path))]
    replay = shlex.join(["poolemu", "replay", str(record.paths[found.kind]), *plugins])
    return f"A fault of the emulator itself, not of your pool: {found.message}\nTo reproduce it: {replay}"


def _conclusion(record: Record, options: PlayOptions) -> Iterator[str]:
    tally = record.tally
    broken = [f"{found.kind.property} in {count(found.steps, 'step')}" for found in _of(record, "failure")]
    if broken:
        verdict = f"Broken: {', '.join(broken)}."
    elif _of(record, "crash", "divergence"):
        verdict = "No verdict, because of a fault of the emulator."
    else:
        verdict = "Nothing new broke." if record.accepted else "Nothing broke."
    if record.accepted:
        verdict += f" {count(record.accepted.total(), 'failure')} accepted."
    idle = [name for counts in (tally.properties, tally.faults) for name in counts if not counts[name]]
    share = f", shard {record.shard}" if record.shard.of > 1 else ""
    extent = f"{count(tally.examples, 'example')} (seed {record.seed}{share})"
    yield f"{extent}, {duration(tally.seconds)} of pool time. {verdict}"
    if idle:
        yield f"Unexercised, so neither passed nor failed: {listing(idle)}."
    if options.out is not None:
        yield f"Report   {options.out / 'report.html'}"


def _to_json(record: Record) -> dict[str, Any]:
    def listed(*verdicts: str) -> list[dict[str, Any]]:
        return [
            ({"property": found.kind.property} if found.kind.property else {})
            | ({"kind": found.kind.cause} if found.kind.verdict == "known" else {})
            | {"message": found.message, "steps": found.steps, "trace": str(record.paths[found.kind])}
            | {"example": found.example, "digest": found.trace.digest}
            for found in _of(record, *verdicts)
        ]

    tally = record.tally
    return {
        "examples": tally.examples,
        "seed": record.seed,
        "seconds": tally.seconds,
        "reruns": tally.reruns,
        "failures": listed("failure"),
        "known": listed("known"),
        "errors": listed("crash", "divergence"),
        "coverage": {"faults": dict(tally.faults), "properties": dict(tally.properties)},
        "exemptions": dict(tally.exemptions),
        "reach": {
            part: {
                "reached": {name: times for name, times in counts.items() if times},
                "never": [name for name, times in counts.items() if not times],
            }
            for part, counts in reach.by_part(tally.reach).items()
        },
    }
