"""The tables of condor_q and condor_history, as they come out on a pipe: never cut to a terminal's width."""

import posixpath
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from .. import codes
from ..classads.ads import Ad
from ..classads.evaluation import attribute
from ..jobs.universes import SCHEDULER, cool_down_left_s
from .printing import amount, date, duration, job_id, shown

ACTIVE = (codes.RUNNING, codes.TRANSFERRING_OUTPUT, codes.SUSPENDED)
_LETTERS = " IRXCH>S"


def _status(ad: Ad) -> str:
    queued = "q" if ad.get("TransferQueued") is True else " "
    if ad.get("TransferringOutput") is True or ad["JobStatus"] == codes.TRANSFERRING_OUTPUT:
        return queued + ">"
    cooling = "c" if cool_down_left_s(ad, ad.get("ServerTime", 2**40)) else " "
    return "<" + queued if ad.get("TransferringInput") is True else _LETTERS[ad["JobStatus"]] + cooling


def _run_time(ad: Ad, cumulative: bool) -> str:
    earlier = amount(ad, "RemoteWallClockTime") if cumulative else 0
    if ad["JobStatus"] in ACTIVE and (born := amount(ad, "ShadowBday")):
        return duration(earlier + ad["ServerTime"] - born)
    waits = ad["JobStatus"] in (codes.IDLE, codes.HELD) and not cumulative
    return duration(amount(ad, "LastRemoteWallClockTime") if waits else earlier)


def _size(ad: Ad) -> str:
    return f"{amount(ad, 'MemoryUsage', amount(ad, 'ImageSize') / 1024):.1f}"


def _description(ad: Ad) -> str:
    if described := attribute(ad, "JobDescription"):
        return f"({described})"
    arguments = attribute(ad, "Arguments") or attribute(ad, "Args")
    return posixpath.basename(str(attribute(ad, "Cmd"))) + (f" {arguments}" if arguments else "")


def _by_job(jobs: Sequence[Ad], heading: str, rest: Callable[[Ad], str]) -> str:
    cluster_width = max([4, *(len(str(ad["ClusterId"])) for ad in jobs)])
    proc_width = max([3, *(len(str(ad["ProcId"])) for ad in jobs)])
    lines = [f"{' ID':{cluster_width + 1 + proc_width}} {'OWNER':14} {heading}"]
    lines += (
        f"{ad['ClusterId']:{cluster_width}}.{ad['ProcId']:<{proc_width}} {ad['Owner']:14} {rest(ad)}".rstrip()
        for ad in jobs
    )
    return "\n".join(lines) + "\n"


def plain(jobs: Sequence[Ad], cumulative: bool) -> str:
    def priority(ad: Ad) -> str:
        return shown(attribute(ad, "JobPrio"))

    priority_width = max([3, *(len(priority(ad)) for ad in jobs)])
    size_width = max([4, *(len(_size(ad)) for ad in jobs)])

    def rest(ad: Ad) -> str:
        return (
            f"{date(amount(ad, 'QDate'))} {_run_time(ad, cumulative)} {_status(ad)} "
            f"{priority(ad):{priority_width}} {_size(ad):>{size_width}} {_description(ad)}"
        )

    return _by_job(
        jobs, f"  SUBMITTED     RUN_TIME ST {'PRI':{priority_width}} {'SIZE':{size_width}} CMD", rest
    )


def running(jobs: Sequence[Ad], cumulative: bool) -> str:
    def rest(ad: Ad) -> str:
        return f"{date(amount(ad, 'QDate'))} {_run_time(ad, cumulative)} {ad.get('RemoteHost', '')}"

    return _by_job(jobs, "  SUBMITTED     RUN_TIME HOST(S)", rest)


def idle(jobs: Sequence[Ad]) -> str:
    def rest(ad: Ad) -> str:
        cpus, memory, starts = (
            int(amount(ad, name)) for name in ("RequestCpus", "RequestMemory", "NumShadowStarts")
        )
        return f"Vanilla   {cpus:4} {memory:6} {starts:6} {attribute(ad, 'LastRemoteHost')}"

    return _by_job(jobs, "UNIVERSE  CPUS MEMORY STARTS LAST_HOST", rest)


def held(jobs: Sequence[Ad]) -> str:
    def rest(ad: Ad) -> str:
        subcode = f"/{int(amount(ad, 'HoldReasonSubCode'))}" if "HoldReasonSubCode" in ad else ""
        code = int(amount(ad, "HoldReasonCode"))
        return (
            f"{date(amount(ad, 'EnteredCurrentStatus'))} {code:4}{subcode:4.4} {attribute(ad, 'HoldReason')}"
        )

    return _by_job(jobs, "HELD_SINCE  CODE/SUB HOLD_REASON", rest)


def batches(jobs: Sequence[Ad], whole_clusters: bool, always_hold: bool) -> str:
    """Return the table of `condor_q -batch`: one row for each cluster or batch name.

    Jobs that have left the queue are counted as done only if the query selected whole clusters.
    """
    clusters: dict[int, list[Ad]] = {}
    for ad in jobs:
        clusters.setdefault(ad["ClusterId"], []).append(ad)
    groups: dict[tuple[str, str], list[list[Ad]]] = {}
    for cluster, members in clusters.items():
        name = attribute(members[0], "JobBatchName")
        key = members[0]["Owner"], name if isinstance(name, str) else f"ID: {cluster}"
        groups.setdefault(key, []).append(members)
    rows = [
        ["OWNER", "BATCH_NAME", "   SUBMITTED", "  DONE", "  RUN ", "  IDLE", "  HOLD", " TOTAL", "JOB_IDS"]
    ]
    rows += ([*key, *_progress(group, whole_clusters)] for key, group in groups.items())
    widths = [max(len(row[column]) for row in rows) for column in range(8)]
    widths[1:3] = widths[1] if groups else 12, 12
    if groups and max(len(owner) for owner, _ in groups) < len("OWNER"):
        widths[0] = 8
    hide_hold = groups and not always_hold and all(row[6] == "_" for row in rows[1:])
    lines = []
    for row in rows:
        align = str.ljust if row is rows[0] else str.rjust
        cells = [*map(str.ljust, row[:2], widths), *map(align, row[2:8], widths[2:]), row[8]]
        lines.append(" ".join(cells[:6] + cells[7:] if hide_hold else cells) + "\n")
    return "".join(lines)


def _progress(clusters: list[list[Ad]], whole_clusters: bool) -> list[str]:
    """Return the cells after a row's name. DAGMan's own job gives only the counts DONE and TOTAL."""
    dags = [members[0] for members in clusters if members[0].get("JobUniverse") == SCHEDULER]
    jobs = [members for members in clusters if members[0].get("JobUniverse") != SCHEDULER]
    plain = [members for members in jobs if not (dags and "DAGManJobId" in members[0])]
    states = Counter(ad["JobStatus"] for members in jobs for ad in members)
    total = sum(int(amount(members[0], "TotalSubmitProcs")) for members in plain)
    done = total - sum(map(len, plain)) if whole_clusters else 0
    for ad in dags:
        done += int(amount(ad, "DAG_NodesDone"))
        total += int(amount(ad, "DAG_NodesTotal") or amount(ad, "TotalSubmitProcs"))
    counts = (
        done,
        states[codes.RUNNING] + states[codes.TRANSFERRING_OUTPUT],
        states[codes.IDLE] + states[codes.SUSPENDED],
        states[codes.HELD],
        total,
    )
    ids = job_id(jobs[0][0]) if jobs else "0.0"
    if states.total() > 1:
        ids += f"-{jobs[0][-1]['ProcId']}" if len(jobs) == 1 else f" ... {job_id(jobs[-1][-1])}"
    return [
        date(amount(clusters[0][0], "QDate")),
        *(str(count) if count > 0 else "_" for count in counts),
        ids,
    ]


def counted(states: Mapping[int, int]) -> dict[str, int]:
    """Count the jobs by status, under the attribute names of the schedd's summary ad."""
    jobs = Counter(states)
    return {
        "Jobs": jobs.total(),
        "Completed": jobs[codes.COMPLETED],
        "Removed": jobs[codes.REMOVED],
        "Idle": jobs[codes.IDLE],
        "Running": jobs[codes.RUNNING] + jobs[codes.TRANSFERRING_OUTPUT],
        "Held": jobs[codes.HELD],
        "Suspended": jobs[codes.SUSPENDED],
    }


def total_line(whom: str, states: Mapping[int, int]) -> str:
    jobs, *rest = (f"{count} {name.lower()}" for name, count in counted(states).items())
    return f"Total for {whom}: {jobs}; {', '.join(rest)}"


def past(jobs: Sequence[Ad]) -> str:
    lines = [" ID          OWNER            SUBMITTED   RUN_TIME   ST   COMPLETED CMD\n"]
    for ad in jobs:
        ended = date(amount(ad, "CompletionDate")) if "CompletionDate" in ad else ""
        lines.append(
            f"{job_id(ad):12} {ad['Owner']:14} {date(amount(ad, 'QDate'))} "
            f"{duration(amount(ad, 'RemoteWallClockTime'))} {_status(ad)} {ended:11} {_description(ad)}\n"
        )
    return "".join(lines)
