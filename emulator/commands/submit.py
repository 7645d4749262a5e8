"""condor_submit: get a cluster's number, build and check the jobs, and commit them in one transaction.

The submit file was read when the scenario was loaded. If the last reply is lost the command fails, though
the jobs are in the queue.
"""

import shlex
import textwrap
from collections.abc import Sequence

import attrs

from .. import journal
from ..classads import ads
from ..classads.ads import Ad
from ..jobs import jobad
from ..jobs.jobad.cautions import cautions
from ..jobs.jobad.commands import Commands
from ..jobs.jobad.transfer import full_path
from ..messages import queue
from ..messages.content import Content
from ..spec import JobGroup, Submission
from . import spooling
from .options import UNTIL_NEXT_OPTION, Arguments, Option
from .submit_files import PATHS, Disk
from .tool import CommandBody, Contact, Failure, Tool

_OPTIONS = (
    Option("append", 1, 1),
    Option("batch-name", 1, 1),
    Option("disable", 2),
    Option("dry-run", 3, 1),
    Option("factory", 2),
    Option("file", 1, 1),
    Option("maxjobs", 3, 1),
    Option("name", 1, 1),
    Option("pool", 1, 1),
    Option("queue", 1, UNTIL_NEXT_OPTION),
    Option("remote", 1, 1),
    Option("spool", 1),
    Option("terse", 2),
    Option("verbose", 1),
)


@attrs.frozen
class SubmitArguments:
    """The arguments of condor_submit that decide which jobs are made.

    `assignments` are read before the submit file, and `append` before each of its queue statements.
    """

    file: str  # "-" for standard input
    append: tuple[str, ...] = ()
    assignments: dict[str, str] = attrs.Factory(dict)
    queue: str | None = None  # the value of -queue: a queue statement without the word `queue`


def parse_arguments(argv: Sequence[str]) -> SubmitArguments:
    """Parse condor_submit's command line, which starts with the command's name. Raises BadInput."""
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
    cautioned: dict[str, None] = {}
    proc = 0
    for group in submission:
        try:
            shared, jobs = jobad.build_group(group, site, cluster, proc)
            commands = Commands(group.commands)
            every_file = _checks_every_file(tool, arguments, commands)
            cautioned.update(dict.fromkeys(cautions(commands, tool.config)))
        except jobad.SubmitError as error:
            raise _refusal(error, group) from error
        for number, job in enumerate(jobs):
            ad = shared | job if job else shared
            if not all(isinstance(ad.get(name, ""), str) for name in PATHS):
                raise Failure(f"\nERROR: the attributes {', '.join(PATHS)} must be strings")
            if number == 0 or job:
                disk.check(ad, commands.text("executable"), every_file)
        common = common or disk.sizes(shared) | {"QDate": tool.time(), "EnteredCurrentStatus": tool.time()}
        if "batch-name" in arguments:
            shared["JobBatchName"] = ads.string(arguments.text("batch-name"))
        if "spool" in arguments:
            shared, jobs = spooling.for_spooling(shared, jobs, commands)
        groups.append((common | shared, jobs))
        proc += len(jobs)
    for caution in cautioned:
        tool.warn(f"WARNING: {caution}")
    file = parse_arguments(tool.argv).file
    for shared, _ in groups:
        shared["TotalSubmitProcs"] = proc
        if file != "-":
            shared["JobSubmitFile"] = ads.string(file)
    return groups


def _make_factory(
    tool: Tool, arguments: Arguments, submission: Submission, groups: list[tuple[Ad, list[Ad]]]
) -> bool:
    """Mark the jobs for late materialization, if the file, an option or the config asks for that."""
    commands, shared = Commands(submission[0].commands), groups[0][0]
    by_default = shared["TotalSubmitProcs"] > 1 and tool.config.bool("SUBMIT_FACTORY_JOBS_BY_DEFAULT")
    if not (by_default or "factory" in arguments or "max_materialize" in commands or "max_idle" in commands):
        return False
    if "spool" in arguments:
        raise Failure("\nERROR: poolemu cannot spool the jobs of a late materialization")
    for shared, _ in groups:
        shared["JobMaterializeLimit"] = commands.integer("max_materialize", 2**31 - 1)
    return True


def _refusal(error: jobad.SubmitError, group: JobGroup) -> Failure:
    """Return the real tool's error message, followed by the file and line, which the real tool omits."""
    text = f"ERROR: {error}"
    if error.wrapped:
        text = "\n" + " \n".join(textwrap.wrap(text, 77, break_long_words=False)) + " "
    origin = group.origins.get(error.command)
    return Failure(text + (f"\n({origin})" if origin else ""))


def _dry_run(tool: Tool, groups: list[tuple[Ad, list[Ad]]], path: str) -> None:
    """Print the first job's ad, and for each other job what differs from it."""
    first = groups[0][0] | groups[0][1][0]
    texts = []
    for proc, ad in enumerate(shared | job for shared, jobs in groups for job in jobs):
        changes = jobad.difference(first, ad) if proc else {"ClusterId": 1, **ad}
        changes |= {"ProcId": proc, "JobStatus": ad["JobStatus"]}
        texts.append("".join(f"{name}={ads.pretty(value)}\n" for name, value in changes.items()))
    if path == "-":
        tool.write("Dry-Run job(s)\n" + ".\n".join(texts) + ".\n")
    else:
        try:
            tool.host.files.write(full_path(tool.cwd, path), Content.of("\n".join(texts).encode()), tool.uid)
        except OSError as error:
            raise Failure(f"\nERROR: Failed to open file to dump ClassAds into ({error.strerror})") from error
        tool.write("Dry-Run job(s)" + "." * len(texts) + "\n")
    tool.write(f"{len(texts)} job(s) dry-run to cluster 1.\n")


def _checks_every_file(tool: Tool, arguments: Arguments, commands: Commands) -> bool:
    if arguments.last_of("disable", "dry-run") or tool.config.bool("SUBMIT_SKIP_FILECHECKS"):
        return False
    return not commands.truth("skip_filechecks")


def condor_submit(argv: Sequence[str]) -> CommandBody:
    file = parse_arguments(argv).file
    arguments = Arguments(argv, _OPTIONS)
    if "remote" in arguments:
        arguments = Arguments([*argv, "-spool", "-name", arguments.text("remote")], _OPTIONS)
    style = arguments.last_of("terse", "verbose")
    if (most := arguments.integer("maxjobs", 0)) < -1:
        raise arguments.refuse(f"{most} is not a valid for -maxjobs.")  # sic
    too_many = Failure(f"\nERROR: Number of submitted jobs would exceed -maxjobs ({most})")

    async def run(tool: Tool) -> None:
        written = tool.submission
        if written is None:
            written = tool.host.world.spec.submits.get(shlex.join(argv[1:]))
        if written is None:
            raise Failure(f"\nERROR: Failed to open command file ({file}) (No such file or directory)")
        submission = tuple(group for group in written if group.count)
        count = sum(group.count for group in submission)
        if count and "dry-run" in arguments:
            if 0 < most < count:
                raise too_many
            _dry_run(tool, _build(tool, arguments, submission, 1), arguments.text("dry-run"))
            return
        host = tool.schedd_host(arguments)
        if style != "terse":
            tool.write("Submitting job(s)")
        if not count:
            tool.write("" if style == "terse" else "\n0 job(s) submitted.\n")
            return
        which = f"queue manager {host.fqdn}" if "name" in arguments else "local queue manager"
        schedd = Contact(host, "schedd", f"\nERROR: Failed to connect to {which}")
        connection = tool.open(schedd, queue.NewCluster())
        granted = await tool.reply(schedd, connection, queue.ClusterGranted)
        if granted.error:
            raise Failure(f"\nERROR: Failed to create cluster\n{granted.error}")
        cluster = granted.cluster
        tool.host.journal.add(journal.ClusterGranted(tool.now, host.name, cluster, shlex.join(argv[1:])))
        groups = _build(tool, arguments, submission, cluster)
        is_factory = granted.takes_factories and _make_factory(tool, arguments, submission, groups)
        if 0 < most < count and most <= granted.room and not is_factory:
            tool.write("" if style else "." * most)
            raise too_many
        dots = "" if style or is_factory else "." * min(count, granted.room)
        tool.write(dots)
        if count > granted.room and not is_factory:
            raise Failure(f"\nERROR: Failed to create proc\n{granted.past_room}")
        connection.send(queue.CommitJobs(groups))
        schedd = Contact(host, "schedd", "\nERROR: Failed to commit job submission into the queue.")
        committed = await tool.reply(schedd, connection, queue.Committed)
        if committed.error:
            raise Failure(f"{schedd.complaint}\nERROR: {committed.error}")
        tool.write("" if style == "terse" else "\n")
        if committed.warning:
            heading = "Committed job submission into the queue with the following warning(s):"
            tool.warn(f"WARNING: {heading}\nWARNING: {committed.warning}\n")
        if style == "terse":
            tool.write(f"{cluster}.0 - {cluster}.{count - 1}\n")
        elif style == "verbose":
            for proc, ad in enumerate(shared | job for shared, jobs in groups for job in jobs):
                numbered = ad | {"ClusterId": cluster, "ProcId": proc}
                tool.write(f"\n** Proc {cluster}.{proc}:\n{ads.long_form(numbered)}\n")
        else:
            tool.write(f"{count} job(s) submitted to cluster {cluster}.\n")
            tool.warn(f"To monitor your job(s), run: condor_watch_q -clusters {cluster}")
        if "spool" in arguments:
            await spooling.spool_cluster(tool, schedd, cluster, groups)

    return run
