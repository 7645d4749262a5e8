"""Commands that change queued jobs: condor_hold, release, rm, vacate_job, suspend, continue and qedit.

All but condor_qedit use two phases. The schedd says what it would do, the tool agrees, and only then does the
schedd commit. If the tool fails before it agrees, the queue is unchanged. If it fails afterwards, the queue
may have changed.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..classads import ads
from ..messages import Address, directory, queue
from .options import Arguments, Option
from .tool import JOB_ID, CommandBody, Contact, Failure, Tool, job_selection

ACTIONS: dict[str, queue.Action] = {
    "condor_hold": "hold",
    "condor_release": "release",
    "condor_rm": "remove",
    "condor_vacate_job": "vacate",
    "condor_suspend": "suspend",
    "condor_continue": "continue",
}
_WHERE = (Option("constraint", 1, 1), Option("name", 1, 1), Option("pool", 1, 1))
_COMMON = (*_WHERE, Option("all", 1), Option("reason", 1, 1))
_OWN = {
    "hold": (Option("subcode", 1, 1),),
    "remove": (Option("forcex", 1),),
    "vacate": (Option("fast", 1),),
}


class _Wording(NamedTuple):
    verb: str
    done: str
    bad_status: str = ""
    already: str = ""


_WORDING: dict[queue.Action, _Wording] = {
    "hold": _Wording("hold", "held", already="already held"),
    "release": _Wording("release", "released", "not held to be released"),
    "remove": _Wording("remove", "marked for removal", already="already marked for removal"),
    "remove-x": _Wording(
        "force removal of",
        "removed locally (remote state unknown)",
        "not in `X' state to be forcibly removed",
        "already marked for forced removal",
    ),
    "vacate": _Wording("vacate", "vacated", "not running to be vacated"),
    "suspend": _Wording("suspend", "suspended", "not running to be suspended", "already suspended"),
    "continue": _Wording("continue", "continued", "not running to be continued", "already running"),
    "vacate-fast": _Wording("fast-vacate", "fast-vacated", "not running to be fast-vacated"),
}


def _sentence(job: str, result: queue.ActionResult, wording: _Wording) -> str:
    if result == "permission-denied":
        return f"Permission denied to {wording.verb} job {job}"
    state = {
        "success": wording.done,
        "not-found": "not found",
        "bad-status": wording.bad_status,
        "already-done": wording.already,
        "limit-exceeded": "cannot be released again, has reached SYSTEM_PERIODIC_RELEASES limit",
    }[result]
    return f"Job {job} {state}" if state else f"Invalid result for job {job}"


def _describe(selection: queue.Selection, constraints: list[str]) -> str:
    named = [f"ClusterId == {cluster}" for cluster in selection.ids]
    named += [f'Owner == "{owner}"' for owner in selection.owners]
    if len(named) == 1 and not constraints:
        return f" in cluster {selection.ids[0]}" if selection.ids else f' of user "{selection.owners[0]}"'
    clauses = [*constraints, " || ".join(named)] if named else constraints
    text = clauses[0] if len(clauses) == 1 else " && ".join(f"({clause})" for clause in clauses)
    return f" matching constraint ({text})" if text else ""


async def _exchange(tool: Tool, schedd: Contact, request: queue.ActOnJobs) -> dict[str, queue.ActionResult]:
    connection = tool.open(schedd, request)
    unread = "DCSchedd::actOnJobs:6004:Can't read response ad"
    results = (await tool.reply(schedd, connection, queue.ActOnJobsResult, unread)).results
    if "success" in results.values():
        connection.send(queue.ActOnJobsOk())
        unconfirmed = "DCSchedd::actOnJobs:6004:Can't read confirmation"
        await tool.reply(schedd, connection, queue.ActOnJobsDone, unconfirmed)
    connection.close()
    return results


def act_on_jobs(argv: Sequence[str]) -> CommandBody:
    action = ACTIONS[argv[0]]
    arguments = Arguments(argv, (*_COMMON, *_OWN.get(action, ())))
    if not (arguments.words or "all" in arguments or "constraint" in arguments):
        raise arguments.refuse("You did not specify any jobs")
    if "all" in arguments and (arguments.words or "constraint" in arguments):
        raise arguments.refuse("can't mix -all with other constraints")
    action = "remove-x" if "forcex" in arguments else "vacate-fast" if "fast" in arguments else action
    wording = _WORDING[action]
    reason = arguments.text("reason", f"via {argv[0]}" + " -forcex" * (action == "remove-x"))
    subcode = arguments.integer("subcode", 0)
    named = job_selection(arguments.words, True)
    single = queue.Selection(tuple(id_ for id_ in named.ids if "." in id_))
    many = queue.Selection(
        tuple(id_ for id_ in named.ids if "." not in id_), named.owners, arguments.constraint()
    )

    async def act_on_single(tool: Tool, schedd: Contact) -> bool:
        if "constraint" in arguments:
            tool.warn("Warning, -constraint is ignored for fully qualified job ids")
        results = await _exchange(tool, schedd, queue.ActOnJobs(action, single, reason, subcode))
        refusals = []
        for job in single.ids:
            result = results.get(job, "not-found")
            if result == "success":
                tool.write(_sentence(job, result, wording) + "\n")
            else:
                refusals.append(_sentence(job, result, wording))
        if len(refusals) == len(single.ids):
            tool.fail(Failure("\n" + "\n".join(refusals)))
        elif refusals:
            tool.warn("\n".join(refusals))
        return len(refusals) < len(single.ids)

    async def act_on_many(tool: Tool, schedd: Contact) -> None:
        jobs = "jobs" + _describe(many, arguments.every("constraint"))
        complaint = f"Couldn't find/{wording.verb} all {jobs}"
        try:
            results = await _exchange(tool, schedd, queue.ActOnJobs(action, many, reason, subcode))
        except Failure as failure:
            raise Failure(f"{failure}\n{complaint}", failure.valid) from failure
        if "success" in results.values():
            tool.write(f"All {jobs} have been {wording.done}\n")
        elif results or await _has_jobs(tool, schedd):
            raise Failure(f"\n{complaint}")
        else:
            tool.warn(f"{argv[0]}:0:There are no jobs in the queue")

    async def run(tool: Tool) -> None:
        schedd = Contact(tool.schedd_host(arguments), "schedd")
        succeeded = not single.ids or await act_on_single(tool, schedd)
        if many.ids or many.owners or "all" in arguments or "constraint" in arguments:
            await act_on_many(tool, schedd)
        if action == "release" and succeeded:
            tool.tell(Address(schedd.host.name, "schedd"), directory.Reschedule())

    return run


async def _has_jobs(tool: Tool, schedd: Contact) -> bool:
    answer = await tool.request(schedd, queue.QueryJobs(queue.Selection(constraint=False)), queue.JobAds)
    return any(count for counts in answer.totals.values() for count in counts.values())


def condor_reschedule(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, _WHERE[1:])
    arguments.no_words()

    async def run(tool: Tool) -> None:
        host = tool.schedd_host(arguments)
        tool.tell(Address(host.name, "schedd"), directory.Reschedule())
        whom = f"schedd {host.fqdn}" if "name" in arguments else "local schedd"
        tool.write(f'Sent "Reschedule" command to {whom}\n')

    return run


def condor_qedit(argv: Sequence[str]) -> CommandBody:
    # A negative number is a value, not an option.
    spaced = [f" {word}" if re.match(r"-[0-9.]", word) else word for word in argv]
    arguments = Arguments(spaced, (*_WHERE, Option("owner", 1, 1), Option("forward", 1)))
    words = list(arguments.words)
    named = arguments.every("owner")
    while words and JOB_ID.fullmatch(words[0]):
        named.append(words.pop(0))
    if words and not named and "constraint" not in arguments:
        named.append(words.pop(0))
    edits = {}
    while words:
        name, equals, text = words.pop(0).partition("=")
        if not equals and not words:
            raise arguments.refuse(f"no value is given for the attribute {name}")
        if not re.fullmatch(r"[A-Za-z_]\w*", name.strip()):
            raise arguments.refuse(
                f"Update aborted, illegal attribute-name specified for attribute {name!r}."
            )
        edits[name.strip()] = arguments.expression(text if equals else words.pop(0))
    if not edits:
        raise arguments.refuse("name the jobs, then each attribute and its value")
    selection = job_selection(named, arguments.constraint())

    async def run(tool: Tool) -> None:
        schedd = Contact(tool.schedd_host(arguments), "schedd", "Failed to connect to queue manager")
        spelt = {ads.spell({}, name): value for name, value in edits.items()}
        answer = await tool.request(
            schedd, queue.EditJobs(selection, spelt, "forward" in arguments), queue.JobsEdited
        )
        if answer.error or not answer.count:
            raise Failure(answer.error or f'Failed to set attribute "{next(iter(edits))}": no matching jobs.')
        for name in edits:
            tool.write(f'Set attribute "{name}" for {answer.count} matching jobs.\n')

    return run
