"""The user log's text: a journal's JobEvent as HTCondor writes it.

Times are in UTC, so that a log does not depend on this machine. All of a job's CPU time is user time.
"""

import time
from typing import Any

from .. import codes
from ..classads.ads import unparse
from ..journal import ClusterEvent, JobEvent, JobName
from ..text import plain

_UNITS = {"Memory": "MB", "Disk": "KB", "Gpus": "Average", "TimeExecute": "s", "TimeSlotBusy": "s"}


def format_event(event: JobEvent | ClusterEvent) -> str:
    """Return the text of one event, with the line of dots that ends it."""
    cluster, proc = map(int, JobName.parse(event.job).id.split("."))
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(event.time))
    # A line break in a reason, which a user's policy can write, would end the event for a reader.
    body = "\n".join(" ".join(line.splitlines()) for line in _body(event.code, event.data))
    return f"{event.code:03} ({cluster:03}.{proc:03}.000) {stamp} {plain(body)}\n...\n"


def _body(code: int, data: dict[str, Any]) -> list[str]:
    reason = data.get("reason", "")
    numbers = f"Code {data.get('code', 0)} Subcode {data.get('subcode', 0)}"
    notes = [f"    {data['notes']}"] if "notes" in data else []
    match code:
        case codes.SUBMIT:
            warned = "    WARNING: Committed job submission into the queue with the following warning(s): "
            warning = [warned + data["warning"]] if "warning" in data else []
            return [f"Job submitted from host: {data['address']}", *notes, *warning]
        case codes.CLUSTER_SUBMIT:
            return [f"Cluster submitted from host: {data['address']}", *notes]
        case codes.CLUSTER_REMOVE:
            state = "Complete" if data["complete"] else "Incomplete"
            return [
                "Cluster removed",
                f"\tMaterialized {data['jobs']} jobs from {data['items']} items.\t{state}",
            ]
        case codes.FACTORY_PAUSED:
            return [
                "Job Materialization Paused",
                f"\t{reason}",
                "\tPauseCode 1",
                f"\tHoldCode {data['code']}",
            ]
        case codes.FACTORY_RESUMED:
            return ["Job Materialization Resumed", f"\t{reason}"]
        case codes.EXECUTE if not data["scratch"]:
            return [f"Job executing on host: {data['address']}"]
        case codes.EXECUTE:
            slot = {"CondorScratchDir": data["scratch"], **data["resources"]}
            return [
                f"Job executing on host: {data['address']}",
                f"\tSlotName: {data['slot']}",
                *(f"\t{name} = {unparse(slot[name])}" for name in sorted(slot, key=str.lower)),
            ]
        case codes.EVICTED:
            requeued = data.get("status") is not None
            return [
                f"Job was evicted. {numbers}" if data.get("code") else "Job was evicted.",
                "\t(0) Job terminated and was requeued" if requeued else "\t(0) CPU times",
                *_cpu_times("Run", data.get("usage", {}).get("cpu_s", 0)),
                *_bytes(data),
                *(_termination(data["status"]) if requeued else []),
                *([f"\t{reason}" if requeued else f"\tReason: {reason}"] if reason else []),
                *([] if requeued else _resources(data["usage"])),
            ]
        case codes.TERMINATED:
            return [
                "Job terminated.",
                *_termination(data["status"]),
                *_cpu_times("Run", data["usage"].get("cpu_s", 0)),
                *_cpu_times("Total", data["usage"].get("total_cpu_s", 0)),
                *_bytes(data),
                *_bytes(data, "Total", "total_"),
                *_resources(data["usage"]),
            ]
        case codes.IMAGE_SIZE:
            return [
                f"Image size of job updated: {data['image_kib']}",
                f"\t{data['memory_mib']}  -  MemoryUsage of job (MB)",
                f"\t{data['rss_kib']}  -  ResidentSetSize of job (KB)",
            ]
        case codes.SHADOW_EXCEPTION:
            return ["Shadow exception!", f"\t{reason}", *_bytes(data)]
        case codes.ABORTED | codes.JOB_RELEASED:
            title = "Job was aborted." if code == codes.ABORTED else "Job was released."
            return [title, f"\t{reason}"] if reason else [title]
        case codes.JOB_SUSPENDED:
            return ["Job was suspended.", "\tNumber of processes actually suspended: 1"]
        case codes.JOB_UNSUSPENDED:
            return ["Job was unsuspended."]
        case codes.JOB_HELD:
            return ["Job was held.", f"\t{reason or 'Reason unspecified'}", f"\t{numbers}"]
        case codes.REMOTE_ERROR:
            error = [f"Error from starter on {data['slot']}:", f"\t{reason}"]
            return [*error, f"\t{numbers}"] if data.get("code") else error
        case codes.DISCONNECTED:
            return [
                "Job disconnected, attempting to reconnect",
                f"    {reason}",
                f"    Trying to reconnect to {data['slot']} {data['address']}",
            ]
        case codes.RECONNECTED:
            return [
                f"Job reconnected to {data['slot']}",
                f"    startd address: {data['address']}",
                f"    starter address: {data['address']}",
            ]
        case codes.RECONNECT_FAILED:
            return [
                "Job reconnection failed",
                f"    {reason}",
                f"    Can not reconnect to {data['slot']}, rescheduling job",
            ]
        case codes.FILE_TRANSFER:
            address = data.get("address")
            return [data["text"], f"\tTransferring to host: {address}"] if address else [data["text"]]
    raise ValueError(f"the user log has no event {code:03}")


def _termination(status: int) -> list[str]:
    if status >= 0:
        return [f"\t(1) Normal termination (return value {status})"]
    return [f"\t(0) Abnormal termination (signal {-status})", "\t(0) No core file"]


def _cpu_times(span: str, seconds: int) -> list[str]:
    remote = f"{seconds // 86400} {time.strftime('%H:%M:%S', time.gmtime(seconds % 86400))}"
    sides = {"Remote": remote, "Local": "0 00:00:00"}
    return [f"\t\tUsr {used}, Sys 0 00:00:00  -  {span} {side} Usage" for side, used in sides.items()]


def _bytes(data: dict[str, Any], span: str = "Run", prefix: str = "") -> list[str]:
    usage = data.get("usage", {})
    return [
        f"\t{usage.get(prefix + way, 0)}  -  {span} Bytes {way.title()} By Job"
        for way in ("sent", "received")
    ]


def _resources(usage: dict[str, Any]) -> list[str]:
    """Return the table of usage, request and allocation. Parsers locate the columns from its heading."""
    rows = dict(usage.get("resources", {}))
    if not rows:
        return []
    if usage.get("seconds"):
        rows.setdefault("TimeExecute", (int(usage["seconds"]), None, None))
    names = sorted(rows, key=str.lower)
    columns = [
        _column(heading, [rows[name][index] for name in names], width)
        for index, (heading, width) in enumerate([("Usage", 8), ("Request", 8), ("Allocated", 9)])
    ]
    width = max(12, *map(len, names)) + 8
    labels = [f"   {f'{name} ({_UNITS[name]})' if name in _UNITS else name:{width}}" for name in names]
    return [
        f"\t{label} : {' '.join(cells)} "
        for label, *cells in zip(["Partitionable Resources", *labels], *columns, strict=True)
    ]


def _column(heading: str, values: list[float | None], width: int) -> list[str]:
    fraction = "   " if any(value and value % 1 for value in values) else ""
    cells = [
        "" if value is None else f"{value:.2f}" if value % 1 else f"{int(value)}{fraction}"
        for value in values
    ]
    return [cell.rjust(max(width, *map(len, cells))) for cell in [heading, *cells]]
