"""condor_q. When a schedd does not answer it prints nothing for that schedd, and fails."""

import time
from collections import Counter
from collections.abc import Sequence

from .. import codes
from ..classads import ads
from ..classads.ads import Ad
from ..messages import queue
from . import job_tables
from .analyze import better_analyze
from .options import Arguments, Option
from .printing import FORMATS, Printer
from .tool import CommandBody, Contact, Failure, Tool, job_selection

_OPTIONS = (
    *FORMATS,
    Option("allusers", 2),
    Option("all-users", 4, means="allusers"),
    Option("analyze", 2),
    Option("analyse", 6, means="analyze"),
    Option("batch", 2),
    Option("better-analyze", 2),
    Option("better-analyse", 13, means="better-analyze"),
    Option("constraint", 1, 1),
    Option("cumulative-time", 3),
    Option("currentrun", 3),
    Option("global", 1),
    Option("hold", 2),
    Option("held", 2, means="hold"),
    Option("idle", 3),
    Option("limit", 3, 1),
    Option("name", 1, 1),
    Option("nobatch", 3),
    Option("pool", 1, 1),
    Option("run", 1),
    Option("totals", 3),
    Option("wide", 1),
)
_STATES = {"run": job_tables.ACTIVE, "hold": (codes.HELD,), "idle": (codes.IDLE,)}


class _Query:
    def __init__(self, argv: Sequence[str]) -> None:
        arguments = self._arguments = Arguments(argv, _OPTIONS)
        self._printer = Printer(arguments)
        only = [name for name in _STATES if name in arguments]
        if len(only) > 1:
            raise arguments.refuse("-run and -hold/held or -idle are incompatible")
        if (
            arguments.last_of("batch", "nobatch") == "batch"
            and self._printer.chosen
            and not self._printer.whole
        ):
            raise arguments.refuse("-batch conflicts with -format and -af")
        self._only = "".join(only)
        states = (" || ".join(f"JobStatus == {state}" for state in _STATES[name]) for name in only)
        self._selection = job_selection(arguments.words, arguments.constraint(*states))
        self._limit = arguments.limit("limit")

    async def run(self, tool: Tool) -> None:
        arguments = self._arguments
        if "global" not in arguments:
            hosts = [tool.schedd_host(arguments)]
        else:
            tool.check_pool(arguments)
            busy = ads.expr(
                "TotalRunningJobs > 0 || TotalIdleJobs > 0 || TotalHeldJobs > 0 || TotalJobAds > 0"
            )
            hosts = [tool.named(ad["Name"], "schedd") for ad in await tool.query_collector("schedd", busy)]
            if not hosts:
                tool.write("All queues are empty\n")
        slots = await tool.query_collector("slot") if arguments.last_of("analyze", "better-analyze") else None
        whole: list[Ad] = []
        for host in hosts:
            complaint = f"\n-- Failed to fetch ads from: {host.sinful} : {host.fqdn}"
            try:
                whole += await self._show(tool, Contact(host, "schedd", complaint), slots)
            except Failure as failure:
                tool.fail(failure)
        if self._printer.whole:
            tool.write(self._printer.text(whole, tool.time()))

    def _only_mine(self, tool: Tool) -> bool:
        everybody = self._arguments.words or "allusers" in self._arguments or tool.user in ("root", "condor")
        return not everybody and tool.config.bool("CONDOR_Q_ONLY_MY_JOBS")

    async def _show(self, tool: Tool, schedd: Contact, slots: list[Ad] | None) -> list[Ad]:
        """Print one schedd's jobs. For -long and -json, return them instead: all schedds share one list."""
        selection, printer, only_totals = self._selection, self._printer, "totals" in self._arguments
        if self._only_mine(tool):
            selection = queue.Selection(owners=(tool.user,), constraint=selection.constraint)
        answer = await tool.request(schedd, queue.QueryJobs(selection), queue.JobAds)
        now = tool.time()
        jobs = sorted(answer.ads, key=lambda ad: (ad["ClusterId"], ad["ProcId"]))[: self._limit]
        for ad in jobs:
            ad.setdefault("ServerTime", now)
        banner = f"\n\n-- Schedd: {schedd.host.fqdn} : {schedd.host.sinful.partition('?')[0]}?..."
        if slots is not None:
            verbose = "better-analyze" in self._arguments
            tool.write(banner + "\n" + "".join(better_analyze(ad, slots, now, verbose) for ad in jobs))
            return []
        totals = {("", "query"): Counter(ad["JobStatus"] for ad in jobs)}
        if self._only_mine(tool):
            totals["My", tool.identity] = Counter(answer.totals.get(tool.identity, {}))
        totals["Allusers", "all users"] = sum(map(Counter, answer.totals.values()), Counter[int]())
        if printer.chosen and only_totals:
            jobs = [{"MyType": "Summary", "ServerTime": now}]
            for (prefix, _), states in totals.items():
                jobs[0] |= {prefix + name: count for name, count in job_tables.counted(states).items()}
        if printer.whole:
            return jobs
        if printer.chosen:
            tool.write(printer.text(jobs, now))
            return []
        tool.write(banner + time.strftime(" @ %m/%d/%y %H:%M:%S\n", time.gmtime(now)))
        table, summed = ("", True) if only_totals else self._table(tool, jobs)
        tool.write(table)
        if summed:
            lines = (job_tables.total_line(whom, states) for (_, whom), states in totals.items())
            tool.write("\n" * bool(table) + " \n".join(lines) + "\n\n")
        return []

    def _table(self, tool: Tool, jobs: list[Ad]) -> tuple[str, bool]:
        """Return the table of jobs, and whether the lines of totals should follow it."""
        arguments, only = self._arguments, self._only
        cumulative = arguments.last_of("currentrun", "cumulative-time") == "cumulative-time"
        style = arguments.last_of("batch", "nobatch")
        if style == "batch" or not (style or only or not tool.config.bool("CONDOR_Q_DASH_BATCH_IS_DEFAULT")):
            partial = only or "constraint" in arguments or any("." in id_ for id_ in self._selection.ids)
            return job_tables.batches(jobs, not partial, "global" in arguments), True
        if only == "run":
            return job_tables.running(jobs, cumulative), False
        if only == "idle":
            return job_tables.idle(jobs), False
        return job_tables.held(jobs) if only else job_tables.plain(jobs, cumulative), True


def condor_q(argv: Sequence[str]) -> CommandBody:
    return _Query(argv).run
