"""condor_submit: get a cluster's number, build and check the jobs, and commit them in one transaction.

The submit file was read when the scenario was loaded. If the last reply is lost the command fails, though
the jobs are in the queue.
"""

import shlex
from collections.abc import Sequence

import attrs

from .. import ads, jobad
from ..ads import Ad
from ..jobad.commands import Commands
from ..messages import queue
from ..spec import JobGroup, Submission
from .options import UNTIL_NEXT_OPTION, Arguments, Option
from .submit_files import PATHS, Disk
from .tool import Failure, Peer, Run, Tool

_OPTIONS = (
    Option("append", 1, 1),
    Option("batch-name", 1, 1),
    Option("disable", 2),
    Option("file", 1, 1),
    Option("name", 1, 1),
    Option("pool", 1, 1),
    Option("queue", 1, UNTIL_NEXT_OPTION),
    Option("terse", 2),
    Option("verbose", 1),
)


@attrs.frozen
class SubmitArguments:
    """What decides the jobs. `assignments` come before the file, and `append` before each queue statement."""

    file: str  # "-" for standard input
    append: tuple[str, ...] = ()
    assignments: dict[str, str] = attrs.Factory(dict)
    queue: str | None = None  # what follows the word in a queue statement


def parse_arguments(argv: Sequence[str]) -> SubmitArguments:
    """`argv` starts with the command's name. Raises BadInput."""
    arguments = Arguments(argv, _OPTIONS)
    pairs = [word.partition("=") for word in arguments.words if "=" in word]
    files = [word for word in arguments.words if "=" not in word] + arguments.every("file")
    if len(files) > 1:
        raise arguments.refuse(f"only one submit file can be given, not {' and '.join(files)}")
    return SubmitArguments(
        files[0] if files else "-",
        tuple(arguments.every("append")),
        {name.strip(): value.strip() for name, _, value in pairs},
        " ".join(arguments.every("queue")) if "queue" in arguments else None,
    )


def _build(
    tool: Tool, arguments: Arguments, submission: Submission, cluster: int
) -> list[tuple[Ad, list[Ad]]]:
    host = tool.host
    site = jobad.Site(
        tool.config, tool.user, tool.cwd, host.filesystem_domain, tool.environment,
        str(host.spec.attributes.get("Arch", "X86_64")), str(host.spec.attributes.get("OpSys", "LINUX")),
    )  # fmt: skip
    disk = Disk(tool)
    common: Ad = {}
    groups = []
    proc = 0
    for group in submission:
        try:
            shared, jobs = jobad.build_group(group, site, cluster, proc)
            every_file = _checks_every_file(tool, arguments, group)
        except jobad.SubmitError as error:
            origin = group.origins.get(error.command)
            raise Failure(f"\nERROR: {error}" + (f"\n({origin})" if origin else "")) from error
        for number, job in enumerate(jobs):
            ad = shared | job if job else shared
            if not all(isinstance(ad.get(name, ""), str) for name in PATHS):
                raise Failure(f"\nERROR: the attributes {', '.join(PATHS)} must be strings")
            if number == 0 or job:
                disk.check(ad, every_file)
        common = common or disk.sizes(shared) | {"QDate": tool.time(), "EnteredCurrentStatus": tool.time()}
        if "batch-name" in arguments:
            shared["JobBatchName"] = ads.string(arguments.text("batch-name"))
        groups.append((common | shared, jobs))
        proc += len(jobs)
    return groups


def _checks_every_file(tool: Tool, arguments: Arguments, group: JobGroup) -> bool:
    if "disable" in arguments or tool.config.bool("SUBMIT_SKIP_FILECHECKS"):
        return False
    return not Commands(group.commands).truth("skip_filechecks")


def condor_submit(argv: Sequence[str]) -> Run:
    file = parse_arguments(argv).file
    arguments = Arguments(argv, _OPTIONS)
    style = arguments.last_of("terse", "verbose")

    async def run(tool: Tool) -> None:
        written = tool.submission
        if written is None:
            written = tool.host.pool.spec.submits.get(shlex.join(argv[1:]))
        if written is None:
            raise Failure(f"\nERROR: Failed to open command file ({file}) (No such file or directory)")
        submission = tuple(group for group in written if group.count)
        count = sum(group.count for group in submission)
        host = tool.schedd_host(arguments)
        if style != "terse":
            tool.write("Submitting job(s)")
        if not count:
            tool.write("" if style == "terse" else "\n0 job(s) submitted.\n")
            return
        which = f"queue manager {host.fqdn}" if "name" in arguments else "local queue manager"
        schedd = Peer(host, "schedd", f"\nERROR: Failed to connect to {which}")
        connection = tool.open(schedd, queue.NewCluster())
        granted = await tool.reply(schedd, connection, queue.ClusterGranted)
        if granted.error:
            raise Failure(f"\nERROR: Failed to create cluster\n{granted.error}")
        cluster = granted.cluster
        groups = _build(tool, arguments, submission, cluster)
        for shared, _ in groups:
            shared["TotalSubmitProcs"] = count
            if file != "-":
                shared["JobSubmitFile"] = ads.string(file)
        if style != "terse":
            tool.write("." * count * (not style) + "\n")
        connection.send(queue.CommitJobs(groups))
        schedd = Peer(host, "schedd", "\nERROR: Failed to commit job submission into the queue.")
        committed = await tool.reply(schedd, connection, queue.Committed)
        if committed.error:
            raise Failure(f"{schedd.complaint}\nERROR: {committed.error}")
        if style == "terse":
            tool.write(f"{cluster}.0 - {cluster}.{count - 1}\n")
        elif style == "verbose":
            for proc, ad in enumerate(shared | job for shared, jobs in groups for job in jobs):
                numbered = ad | {"ClusterId": cluster, "ProcId": proc}
                tool.write(f"\n** Proc {cluster}.{proc}:\n{ads.long_form(numbered)}\n")
        else:
            tool.write(f"{count} job(s) submitted to cluster {cluster}.\n")
            tool.warn(f"To monitor your job(s), run: condor_watch_q -clusters {cluster}")

    return run
