"""condor_history. It reads the history file, so it works while the schedd is down; -name asks a schedd."""

import itertools
from collections.abc import Sequence

from ..classads.ads import Ad, Value
from ..classads.evaluation import evaluate, is_true
from ..jobs import queue_log
from ..messages import queue
from . import job_tables
from .options import Arguments, Option
from .printing import FORMATS, Printer, job_id
from .tool import JOB_ID, CommandBody, Contact, Failure, Tool, job_selection

_OPTIONS = (
    *FORMATS,
    Option("backwards", 1),
    Option("constraint", 1, 1),
    Option("completedsince", 3, 1),
    Option("forwards", 4),
    Option("jsonl", 5),
    Option("match", 1, 1),
    Option("limit", 3, 1, means="match"),
    Option("name", 1, 1),
    Option("pool", 1, 1),
    Option("scanlimit", 4, 1),
    Option("since", 4, 1),
    Option("wide", 1),
)
_UNSENT = (
    "Unable to send history command to remote schedd;\nTypically, either the schedd is not responding, does "
    "not authorize you, or does not support remote history."
)


def _last_wanted(arguments: Arguments) -> Value:
    """Return the expression for -since or -completedsince. The scan stops at the first job that meets it."""
    which = arguments.last_of("since", "completedsince")
    text = arguments.text(which, "false")
    if which == "completedsince":
        text = f"CompletionDate <= {text}"
    elif id_ := JOB_ID.fullmatch(text):
        text = f"ClusterId == {int(id_[1])}" + (f" && ProcId == {int(id_[2])}" if id_[2] else "")
    return arguments.expression(text)


def _is_selected(ad: Ad, selection: queue.Selection, now: int) -> bool:
    named = (
        job_id(ad) in selection.ids
        or str(ad["ClusterId"]) in selection.ids
        or ad["Owner"] in selection.owners
    )
    return (named or not (selection.ids or selection.owners)) and is_true(
        evaluate(selection.constraint, ad, now=now)
    )


def condor_history(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, _OPTIONS)
    printer = Printer(arguments)
    selection = job_selection(arguments.words, arguments.constraint())
    forwards = arguments.last_of("forwards", "backwards") == "forwards"
    if forwards and "since" in arguments:
        raise arguments.refuse("Argument -forwards cannot be combined with -since.")
    end, limit, scan_limit = _last_wanted(arguments), arguments.limit("match"), arguments.limit("scanlimit")

    async def newest_first(tool: Tool) -> list[Ad]:
        if "name" in arguments:
            schedd = Contact(tool.schedd_host(arguments), "schedd", _UNSENT)
            return (await tool.request(schedd, queue.QueryJobs(queue.Selection(), True), queue.JobAds)).ads
        if "submit" not in tool.host.spec.roles:
            raise Failure(f"Error: {tool.host.fqdn} has no schedd, and so no history file; use -name")
        return list(tool.host.records(queue_log.HISTORY).read())[::-1]

    async def run(tool: Tool) -> None:
        jobs, now = await newest_first(tool), tool.time()
        scanned = (jobs[::-1] if forwards else jobs)[:scan_limit]
        wanted = itertools.takewhile(lambda ad: not is_true(evaluate(end, ad, now=now)), scanned)
        found = list(itertools.islice((ad for ad in wanted if _is_selected(ad, selection, now)), limit))
        tool.write(printer.text(found, now, streamed=True) if printer.chosen else job_tables.past(found))

    return run
