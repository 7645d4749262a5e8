"""The text that `condor_q -analyze` and `-better-analyze` print for one job."""

import re
import time

from .. import codes
from ..classads.ads import Ad, expr, pretty
from ..classads.analysis import Analysis, analyse, operands, when_empty, whole_slots
from ..classads.evaluation import evaluate, is_true, references
from ..jobs.universes import cool_down_left_s, runs_on_submit_host

_WIDTH = 80
_UNITS = {"RequestDisk": " (kb)", "RequestMemory": " (mb)", "Disk": " (kb)", "Memory": " (mb)"}
_STATUS = {codes.HELD: "held", codes.REMOVED: "removed", codes.COMPLETED: "completed"}


def better_analyze(job: Ad, slots: list[Ad], now: float, verbose: bool) -> str:
    """Return the text that follows the schedd's banner.

    Without `verbose`, the clauses of Requirements are shown only if they reject some slot.
    """
    name = f"{job['ClusterId']:03}.{job['ProcId']:03}"
    if job["JobStatus"] == codes.IDLE and cool_down_left_s(job, int(now)):
        return f"\n{name}:  Job is in cool down.\n"
    if runs_on_submit_host(job):
        return (
            "\n".join([f"\n{name}:  Job runs on the submit host, and needs no slot.", *_status(job)]) + "\n"
        )
    analysis = analyse(job, slots, now)
    lines = _requirements(job, whole_slots(slots), now) if verbose or analysis.rejected else []
    return "\n".join([*lines, *_summary(job, analysis), *_status(job)]) + "\n"


def _folded(text: str) -> list[str]:
    """Wrap an expression after `&&` and `||`, indenting each line by the brackets that are still open."""
    lines, depth = [" " * 4], 0
    for piece in re.split(r"(?<=&&|\|\|) ", text):
        if lines[-1].strip() and len(lines[-1]) + len(piece) > _WIDTH:
            lines.append(" " * (4 + 2 * depth))
        lines[-1] += piece + " "
        depth += piece.count("(") - piece.count(")")
    return [line.rstrip() for line in lines]


def _number(text: str, steps: list[tuple[str, str]]) -> int:
    """Append a (label, expression) step for each operand, then for the whole. Return the last index."""
    operator, parts = operands(text)
    if not operator:
        steps.append((parts[0], parts[0]))
        return len(steps) - 1
    left = _number(parts[0], steps)
    for part in parts[1:]:
        right = _number(part, steps)
        steps.append((f"[{left}] {operator} [{right}]", ""))
        left = len(steps) - 1
    return left


def _requirements(job: Ad, slots: list[Ad], now: float) -> list[str]:
    name = f"{job['ClusterId']}.{job['ProcId']:03}"
    requirements = job.get("Requirements", True)
    steps: list[tuple[str, str]] = []
    _number(pretty(requirements), steps)
    own = {
        key: value for there, key, value in references(requirements, job) if not there and value is not None
    }
    lines = [f"The Requirements expression for job {name} is", "", *_folded(pretty(requirements)), ""]
    lines += [f"    {f'[{number}]':6} : {label}" for number, (label, _) in enumerate(steps)]
    lines += ["", f"Job {name} defines the following attributes:", ""]
    lines += [f"    {key} = {pretty(own[key])}{_UNITS.get(key, '')}" for key in sorted(own, key=str.lower)]
    if len(slots) == 1:
        lines += ["", f"{slots[0]['Name']} has the following attributes:", ""]
        its = {key: value for there, key, value in references(requirements, job, slots[0]) if there}
        lines += [
            f"    TARGET.{key} = {pretty(value)}{_UNITS.get(key, '')}"
            for key in sorted(its, key=str.lower)
            if (value := its[key]) is not None
        ]
    lines += ["", f"The Requirements expression for job {name} reduces to these conditions:", ""]
    lines += ["        Slots", "Step   Matched  Condition", "----- --------- ---------"]
    rows = _conditions(steps, job, [when_empty(slot) for slot in slots], now)
    return [*lines, *(f"{f'[{number}]':5} {count:9}  {steps[number][0]}" for number, count in rows), ""]


def _conditions(steps: list[tuple[str, str]], job: Ad, slots: list[Ad], now: float) -> list[tuple[int, int]]:
    """Return (step number, slots matched) for each step worth showing.

    An operand is left out if an earlier operand already settles the result on every slot. An operator is left
    out if it matches as many slots as one of its operands.
    """
    matched: list[list[bool]] = []
    rows: list[list[int]] = []
    for number, (label, text) in enumerate(steps):
        if text:
            matched.append([is_true(evaluate(expr(text, limited=False), job, slot, now)) for slot in slots])
            rows.append([number])
            continue
        left, right = map(int, re.findall(r"\d+", label))
        both = "&&" in label
        pairs = zip(matched[left], matched[right], strict=True)
        matched.append([one and other if both else one or other for one, other in pairs])
        if not any(matched[left]) if both else all(matched[left]):
            rows.append(rows[left])
        else:
            news = sum(matched[number]) not in (sum(matched[left]), sum(matched[right]))
            rows.append(rows[left] + rows[right] + [number] * news)
    return [(number, sum(matched[number])) for number in rows[-1]]


def _summary(job: Ad, analysis: Analysis) -> list[str]:
    matching = analysis.claimed + analysis.full + analysis.willing
    machines = {slot.get("Machine") for slot in analysis.rejected + analysis.rejecting + matching}
    yours = sum(slot["RemoteUser"] == job.get("User") for slot in analysis.claimed)
    counts = [
        (len(analysis.rejected), "are rejected by your job's requirements", True),
        (len(analysis.rejecting), "reject your job because of their own requirements", True),
        (yours, "match and are already running your jobs", yours),
        (len(analysis.claimed) - yours, "match but are serving other users", analysis.claimed),
        (len(analysis.willing), "match and are willing to run your job", True),
        (len(analysis.full), "would match if drained", analysis.full),
    ]
    lines = [
        "",
        f"{job['ClusterId']:03}.{job['ProcId']:03}:  Run analysis summary ignoring user priority.  "
        f"Of {analysis.total} slots on {len(machines)} machines,",
        *(f"  {count:5} slots {words}" for count, words, wanted in counts if wanted),
    ]
    if not matching:
        lines += ["", "WARNING:  Be advised:"]
        if analysis.rejecting:
            lines.append("   Job did not match any machines' constraints")
            # The real tool points to -reverse here; the clause that it would show is given at once.
            lines += [
                f"   {len(rejection.slots)} slots need {rejection.attribute}: {rejection.clause}"
                for rejection in analysis.rejections
                if rejection.side == "slot"
            ]
        else:
            lines.append("   No machines matched the job's constraints")
    return lines


def _status(job: Ad) -> list[str]:
    status = job["JobStatus"]
    if status != codes.IDLE:
        name = f"{job['ClusterId']:03}.{job['ProcId']:03}"
        lines = ["", "", f"{name}:  Job is {_STATUS.get(status, 'running')}.", ""]
        lines += [f"Hold reason: {job['HoldReason']}", ""] if "HoldReason" in job else []
        return [*lines, *_matches(job)] if status == codes.HELD else lines
    return ["", *lines] if (lines := _matches(job)) else []


def _matches(job: Ad) -> list[str]:
    lines = []
    if matched := job.get("LastMatchTime"):
        lines.append(f"Last successful match: {time.asctime(time.gmtime(matched))}")
    if failed := job.get("LastRejMatchTime"):
        lines += [] if matched else ["No successful match recorded."]
        if failed > (matched or 0):
            source = f" from {job['LastRejMatchNegotiator']}" if "LastRejMatchNegotiator" in job else ""
            lines.append(f"Last failed match: {time.asctime(time.gmtime(failed))}{source}")
            lines.append(f"Reason for last match failure: {job.get('LastRejMatchReason', '')}".rstrip())
    return lines
