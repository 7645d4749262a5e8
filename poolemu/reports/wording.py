"""Steps, events and figures in plain words, one line each."""

import math
import re
from collections.abc import Iterable
from typing import Any

from ..emulator import codes, journal
from ..emulator.classads import ads
from ..emulator.classads.ads import Ad
from ..emulator.spec import DOMAIN
from ..emulator.text import count
from ..faults import FaultHealed, FaultTookEffect
from ..properties.scenarios.scenario import Configure, Inject, Run, Step


def duration(seconds: float) -> str:
    """Return a time in seconds, as scenarios give it, up to two hours; beyond that in hours or days."""
    minutes = int(seconds // 60)
    if minutes < 120:
        return f"{seconds:.0f} s"
    if minutes < 48 * 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes // 1440}d {minutes // 60 % 24:02}h"


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def listing(items: Iterable[str], most: int = 4, conjunction: str = "and") -> str:
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def one_line(text: str) -> str:
    return " ".join(text.split())


def clip(text: str, most: int = 240) -> str:
    """Return the text on one line, shortened in the middle, since a reason often ends with its errno."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most // 2 - 3]} ... {text[-(most // 2 - 2) :]}"


def sentence(text: str) -> str:
    text = clip(text, 400)
    return text if text.endswith((".", "!", "?")) else f"{text}."


def uncapitalised(text: str) -> str:
    """Return the sentence with a small first letter, unless it starts with a name in capitals."""
    return text if text[1:2].isupper() else text[:1].lower() + text[1:]


def job_id(job: str) -> str:
    return journal.JobName.parse(job).id


def short(slot: str) -> str:
    return slot.removesuffix(f".{DOMAIN}")


def ending(status: int) -> str:
    return f"exited with code {status}" if status >= 0 else f"died of signal {-status}"


def fate(ad: Ad) -> str:
    """Return the job's status in words, with its exit code, signal or hold code."""
    status = ad["JobStatus"]
    if status == codes.COMPLETED and ad.get("ExitBySignal"):
        return f"ended by signal {ad.get('ExitSignal')}"
    if status == codes.COMPLETED and ad.get("ExitCode"):
        return f"completed with exit code {ad['ExitCode']}"
    if status == codes.HELD:
        return f"held with code {ad.get('HoldReasonCode')}"
    return codes.STATUS_NAMES[status].lower()


def describe_step(step: Step) -> str:
    match step:
        case Run():
            who = "@".join(filter(None, [step.user, step.host]))
            return clip(f"{step.run}  ({who})" if who else step.run)
        case Configure():
            return clip(f"configure {step.host}: {'; '.join(step.configure.strip().splitlines())}")
        case Inject(lasts=lasts):
            fields = ", ".join(
                f"{name} = {value}" for name, value in step.fields.items() if value is not None
            )
            span = "" if lasts is None else ", for ever" if math.isinf(lasts) else f", for {duration(lasts)}"
            return clip(f"fault {step.fault}: {fields}".removesuffix(": ") + span)
    return "look at the queue and the slots"


def reason_of(text: str) -> str:
    """Return HTCondor's reason for a hold or a failure without the slot's name, so that equal reasons
    group."""
    return re.sub(r"^Error from \S+: ", "", text)


def changes_of(event: journal.JobTransformed) -> str:
    """Return what a transform changed, as in "RequestMemory from 200 to 512"."""

    def one(name: str) -> str:
        was = f" from {clip(ads.pretty(event.was[name]), 30)}" if name in event.was else ""
        return f"{name}{was} to {clip(ads.pretty(event.changed[name]), 70)}"

    return listing(map(one, event.changed), 3)


def _job_event(code: int, data: dict[str, Any]) -> str:
    # The account shows the slot and the expression elsewhere, so both are cut from the reason.
    reason = reason_of(data.get("reason", ""))
    reason = re.sub(
        r"^The (?:system macro|job attribute) (\w+) expression '.*' evaluated to", r"\1 was", reason
    )
    reason = f": {reason}" if reason else ""
    match code:
        case codes.EXECUTE:
            return f"started on {short(data['slot'])}"
        case codes.TERMINATED:
            sent = count(data["usage"]["sent"], "byte")
            return f"was logged as finished: it {ending(data['status'])}, and {sent} came back"
        case codes.EVICTED if data.get("status") is not None:
            return f"{ending(data['status'])} and went back to the queue"
        case codes.REMOTE_ERROR:
            return f"failed on {short(data['slot'])}{reason}"
        case codes.JOB_HELD:
            return f"was held with code {data['code']}{reason}"
        case codes.RECONNECTED:
            return f"was reconnected to {short(data['slot'])}"
    words = {
        codes.SUBMIT: "was submitted",
        codes.EVICTED: "was evicted",
        codes.SHADOW_EXCEPTION: "lost its shadow",
        codes.ABORTED: "was removed",
        codes.JOB_SUSPENDED: "was suspended",
        codes.JOB_UNSUSPENDED: "went on",
        codes.JOB_RELEASED: "was released",
        codes.DISCONNECTED: "lost touch with its node",
        codes.RECONNECT_FAILED: "could not be reconnected",
    }
    return words[code] + reason if code in words else ""


def describe(event: journal.Event) -> str:
    """Return the event in words, or an empty string for an event that a reader does not need."""
    job = f"job {job_id(getattr(event, 'job', ''))}"
    match event:
        case journal.JobEvent() if text := _job_event(event.code, event.data):
            return f"{job} {text}"
        case journal.ProgramStarted(resumed_s=resumed_s, restart=False) if resumed_s:
            return f"{job} was given its checkpoint, which holds {duration(resumed_s)} of work"
        case journal.ProgramExited(host=host, written=written):
            wrote = count(sum(map(len, written.values())), "byte")
            return f"{job}'s program on {host} {ending(event.status)}, having written {wrote}"
        case journal.JobTransformed():
            return f"{event.name} changed {job}'s {changes_of(event)}"
        case journal.CoolDownBegan():
            return f"{job} began to cool down for {duration(event.seconds)}"
        case journal.SubmitRefused():
            return f"{event.knob} refused {event.user}'s cluster {event.cluster}: {event.reason}"
        case journal.Matched():
            preempts = f", preempting by {event.preempts}" if event.preempts else ""
            return f"{job} was matched with {short(event.slot)}{preempts}"
        case journal.MatchRejected():
            return f"the negotiator passed over {job}: {event.reason}"
        case journal.Note():
            return f"{event.daemon} on {event.host}: {event.text}"
        case journal.CommandReceived(refusal=refusal) if refusal:
            return f"{event.daemon} on {event.host} refused {event.command} from {event.peer}"
        case journal.CommandRun(exit=status) if status:
            took = duration(event.at - event.started_at)
            return f"`{event.command}` failed after {took}: {event.output}"
        case journal.ActionBegun():
            return f"schedd on {event.host} began to {event.action} {count(len(event.jobs), 'job')}"
        case journal.ActionEnded():
            return f"schedd on {event.host} {'committed' if event.committed else 'abandoned'} the change"
        case journal.QueueRecovered():
            return (
                f"schedd on {event.host} started, and found {count(len(event.statuses), 'job')} on its disk"
            )
        case journal.MessageSent(fate=fate) if fate != "delivered":
            what = "was lost" if fate == "lost" else "never arrived: the connection closed"
            return f"{event.name} from {event.source} to {event.destination} {what}"
        case journal.DaemonExited(status=status) if status < 0:
            return f"{event.daemon} on {event.host} was killed"
        case journal.HostChanged(host=host, change=change):
            return f"{host} {'was reconfigured' if change == 'configured' else change}"
        case FaultTookEffect():
            return f"fault {event.fault}: {event.what}"
        case FaultHealed():
            return f"fault {event.fault} healed"
    return ""
