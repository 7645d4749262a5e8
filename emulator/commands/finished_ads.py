"""`condor_submit -from-ads NAME`: how a trace repeats a submit that came over HTCondor's wire protocol.

Such a client sends finished job ads, not a submit file. The trace stores them as a submit file of `my.Name`
commands, and this command sends them as they are. Like the real client, it waits for ever for the schedd.
"""

import itertools
import shlex
from collections.abc import Sequence

from .. import journal
from ..classads import ads, old_syntax
from ..classads.ads import Ad
from ..errors import BadInput
from ..jobs.jobad import finished
from ..messages import Address, queue
from ..spec import JobGroup, Submission
from .options import Arguments, Option
from .tool import CommandBody, Contact, Failure, Tool

OPTION = "-from-ads"
_CLUSTER = "my.ClusterId"
# A client's `getenv` copies its whole environment into these, which a trace must not give away.
_SECRET = ("Environment", "Env")

Cluster = tuple[Ad, list[Ad]]  # the ad that its jobs share, and for each job what differs from it


def command_line(number: int) -> list[str]:
    return ["condor_submit", OPTION, f"request{number}"]


def uncommitted(clusters: int) -> Submission:
    """Return the record of a transaction that took this many cluster numbers, and was not committed."""
    return tuple(JobGroup({_CLUSTER: str(-number)}) for number in range(clusters))


def as_submission(clusters: Sequence[Cluster]) -> Submission:
    """Return the record of a committed transaction. A cluster with no job is stored as its number alone."""
    groups = []
    for shared, jobs in clusters:
        if not jobs:
            groups.append(JobGroup({_CLUSTER: str(shared["ClusterId"])}))
        for own, alike in itertools.groupby(jobs):
            ad = shared | own
            commands = {f"my.{name}": ads.unparse(ad[name]) for name in ad if name not in _SECRET}
            groups.append(JobGroup(commands, len(list(alike))))
    return tuple(groups)


def _ads(groups: Sequence[JobGroup]) -> list[Ad]:
    try:
        return [
            finished.vetted({key[3:]: old_syntax.read_value(text) for key, text in group.commands.items()})
            for group in groups
            if len(group.commands) > 1
            for _ in range(group.count)
        ]
    except ValueError as error:
        raise BadInput(f"condor_submit: {error}") from error


def submit_ads(argv: Sequence[str]) -> CommandBody:
    arguments = Arguments(argv, (Option(OPTION[1:], 8, 1), Option("name", 1, 1)))
    arguments.no_words()

    async def run(tool: Tool) -> None:
        stored = tool.host.world.spec.submits.get(shlex.join(argv[1:]), ())
        schedd = Contact(tool.schedd_host(arguments), "schedd", "ERROR: Failed to submit the jobs")
        tool.timeout_s = None
        connection = tool.connect(Address(schedd.host.name, "schedd"))
        clusters = []
        for _, groups in itertools.groupby(stored, lambda group: group.commands.get(_CLUSTER)):
            connection.send(queue.NewCluster())
            granted = await tool.reply(schedd, connection, queue.ClusterGranted)
            if granted.error:
                raise Failure(f"{schedd.complaint}: {granted.error}")
            granting = journal.ClusterGranted(
                tool.now, schedd.host.name, granted.cluster, shlex.join(argv[1:])
            )
            tool.host.journal.add(granting)
            if jobs := _ads(list(groups)):
                clusters.append(finished.factored(granted.cluster, jobs))
        if not clusters:
            raise Failure("The client did not commit its transaction")
        connection.send(queue.CommitJobs(clusters))
        if error := (await tool.reply(schedd, connection, queue.Committed)).error:
            raise Failure(f"{schedd.complaint}: {error}")
        for shared, jobs in clusters:
            tool.write(f"{len(jobs)} job(s) submitted to cluster {shared['ClusterId']}.\n")

    return run
