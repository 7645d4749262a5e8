"""What the schedd's own rules did to a job: transforms, cool-downs, start delays and the local universes."""

import functools
from collections.abc import Iterator

from ...emulator import codes, journal
from ...emulator.classads import ads
from ...emulator.classads.ads import Ad
from ...emulator.jobs.universes import ON_SUBMIT_HOST, runs_on_submit_host
from ...emulator.pool import Pool
from ...emulator.text import count
from ...properties.running.schedd_waits import LocalView
from ..record import Line, Record
from ..trials import Explanation, Quote, Remedy, with_commands, with_knobs
from ..wording import changes_of, duration, job_id, times


def findings(record: Record, job: str, broken: str) -> Iterator[Explanation]:
    """If a property is `broken`, the delays that are only passing are left out."""
    yield from _transforms(record, job)
    if runs_on_submit_host(record.jobs[job]):
        yield from _local_wait(record, job)
    if not broken:
        yield from _cool_downs(record, job)
        yield from _start_delay(record, job)
        yield from _materialization(record, job)


def _transforms(record: Record, job: str) -> Iterator[Explanation]:
    """A site's transform is a suspect: it is a cause only if the job does well without it."""
    for event in record.of(journal.JobTransformed, job):
        if event.name.isupper():
            line = record.knob(record.submit_host(job), event.name, event.at, "schedd")
            without = with_knobs(record, [record.submit_host(job)], {event.name: ""})
            yield Explanation(
                f"As the job was submitted, {event.name} changed {changes_of(event)}.",
                (
                    Remedy(
                        f"Mend {line.place}, or narrow its REQUIREMENTS to leave such jobs alone.", without
                    ),
                ),
                (Quote(line._replace(value="; ".join(line.value.splitlines()))),),
                suspect=True,
                guess=True,
            )


def _look(job: str, pool: Pool) -> tuple[str, str, int]:
    host = pool.host(journal.JobName.parse(job).host)
    queue = pool.latest_queue(host)
    view = LocalView.of(host, queue.values())
    return view.obstacle(queue[job_id(job)]) if job_id(job) in queue else "", view.size(), len(view.running)


def _local_wait(record: Record, job: str) -> Iterator[Explanation]:
    ad: Ad = record.jobs[job]
    host, wait = record.submit_host(job), max(record.waits(job), key=lambda span: span.seconds, default=None)
    if wait is None or wait.seconds < 1:
        return
    at = wait.end if wait.end == record.outcome.seconds else (wait.start + wait.end) / 2
    [(barred, size, running)] = record.revisit([at], functools.partial(_look, job))
    opening = f"It waited {duration(wait.seconds)}. A {ON_SUBMIT_HOST[ad['JobUniverse']].lower()} job runs on"
    if barred == "Requirements":
        own = record.command(job, "Requirements") or Line("Requirements", ads.pretty(ad["Requirements"]), "")
        smaller = with_commands(record, job, {"requirements": "", "request_cpus": "1", "request_memory": "1"})
        yield Explanation(
            f"{opening} {host.name} itself ({size}), which does not meet its Requirements.",
            (
                Remedy(
                    f"Request no more than {host.name} has, and drop any clause about other machines.",
                    smaller,
                ),
            ),
            (Quote(own),),
        )
    elif barred:
        line = record.knob(host, barred, at, "schedd")
        lifted = with_knobs(record, [host], {barred: "True" if barred.startswith("START") else "-1"})
        yield Explanation(
            f"{opening} {host.name}, where {barred} kept it out, with {count(running, 'such job')} running.",
            (Remedy(f"Loosen {line.place}.", lifted),),
            (Quote(line),),
        )


def _cool_downs(record: Record, job: str) -> Iterator[Explanation]:
    if began := record.of(journal.CoolDownBegan, job):
        host, last = record.submit_host(job), began[-1]
        line, total = record.knob(host, last.knob, last.at, "schedd"), sum(event.seconds for event in began)
        yield Explanation(
            f"The schedd made it cool down {times(len(began))}, for {duration(total)} in all.",
            (
                Remedy(
                    f"If it may start again sooner, lower {line.place}.",
                    with_knobs(record, [host], {last.knob: "0"}),
                ),
            ),
            (Quote(line),),
        )


def _start_delay(record: Record, job: str) -> Iterator[Explanation]:
    host = record.submit_host(job)
    first = next((span for span in record.spans(job) if span.status == codes.RUNNING), None)
    if first is None or runs_on_submit_host(record.jobs[job]):
        return
    shadows = (
        e.at for e in record.of(journal.DaemonStarted) if (e.host, e.label) == (host.name, job_id(job))
    )
    if (waited_s := min(next(shadows, first.end), first.end) - first.start) >= 1:
        line = record.knob(host, "JOB_START_DELAY", first.start, "schedd")
        cause = f"It had a slot, and waited {duration(waited_s)} more: the schedd spaces its starts"
        if line.default:
            yield Explanation(f"{cause} as the next_job_start_delay of the jobs before it asks.")
        else:
            remedy = Remedy(
                f"Lower {line.place}, or raise JOB_START_COUNT.", with_knobs(record, [host], {line.name: "0"})
            )
            yield Explanation(f"{cause}.", (remedy,), (Quote(line),))


def _materialization(record: Record, job: str) -> Iterator[Explanation]:
    ad = record.jobs[job]
    if (late_s := ad.get("JobMaterializeDate", 0) - ad.get("QDate", 0)) >= 1:
        lines = (record.command(job, name) for name in ("max_materialize", "max_idle"))
        yield Explanation(
            f"It entered the queue {duration(late_s)} after its submit, since its cluster materializes late.",
            quotes=tuple(Quote(line) for line in lines if line),
        )
