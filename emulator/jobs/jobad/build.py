"""Builds a job's ad from its submit commands, and the ads of a group of jobs that have the same commands."""

import re
import signal
from collections.abc import Mapping

import attrs

from ... import codes
from ...classads import ads
from ...classads.ads import Ad
from ...classads.evaluation import evaluate, references
from ...config.settings import Config
from ...spec import JobGroup
from ..universes import LOCAL, SCHEDULER, VANILLA, runs_on_submit_host
from . import containers, gpus, retries, transfer, words
from .commands import (
    COMMANDS,
    LEAST_LEASE_S,
    PLAIN,
    Commands,
    SubmitError,
    canonical,
    custom_resource,
    expression,
    first_size,
    size_in,
)
from .refusals import check_commands
from .requirements import requirements

_CLUSTER, _PROCESS = "$(Cluster)", "$(Process)"
# $(Process) in these commands changes only strings of the ad, so one ad serves as the pattern for all jobs.
_PATTERN_COMMANDS = (
    "arguments", "batch_name", "description", "error", "initialdir", "input", "log", "output", "shell",
    "transfer_input_files", "transfer_output_files", "transfer_output_remaps",
)  # fmt: skip
# The same holds for a user's own attribute, unless condor_submit may derive the Requirements from it.
_OWN_ATTRIBUTE = re.compile(
    r"my\.(?!requ|gpus|cuda|docker|container|.*transfer|want|preserve|success|joblease).*", re.I
)
_OTHER_UNIVERSES = ("container", "docker", "grid", "java", "parallel", "vm")
_UNIVERSES = {
    "vanilla": VANILLA,
    "5": VANILLA,
    "local": LOCAL,
    "12": LOCAL,
    "scheduler": SCHEDULER,
    "7": SCHEDULER,
}
_COUNTERS = """
    CommittedSlotTime CommittedSuspensionTime CommittedTime CumulativeSlotTime CumulativeSuspensionTime
    CurrentHosts ExitStatus JobNotification JobPrio JobSubmitMethod LastSuspensionTime NumCkpts
    NumJobCompletions NumJobStarts NumRestarts NumSystemHolds TotalSuspensions
"""
_TIMES = "CumulativeRemoteSysCpu CumulativeRemoteUserCpu RemoteSysCpu RemoteUserCpu RemoteWallClockTime"
NEW_JOB: Ad = {
    **dict.fromkeys(_COUNTERS.split(), 0),
    **dict.fromkeys(_TIMES.split(), 0.0),
    "CondorPlatform": codes.CONDOR_PLATFORM,
    "CondorVersion": codes.CONDOR_VERSION,
    "SubmitVersion": codes.CONDOR_VERSION,
    "ExitBySignal": False,
    "JobStatus": codes.IDLE,
    "JobUniverse": 5,
    "LeaveJobInQueue": False,
    "MaxHosts": 1,
    "MinHosts": 1,
    "MyType": "Job",
    "TargetType": "Machine",
}


@attrs.frozen
class Site:
    """Where, and by whom, condor_submit is run."""

    config: Config
    user: str
    cwd: str
    filesystem_domain: str
    environment: Mapping[str, str] = attrs.Factory(dict)  # for getenv
    arch: str = "X86_64"
    opsys: str = "LINUX"


def build_group(group: JobGroup, site: Site, cluster: int = 1, first_proc: int = 0) -> tuple[Ad, list[Ad]]:
    """Return the first job's ad, and for each job what differs from it. Raises SubmitError."""
    written = {key: text.replace(_CLUSTER, str(cluster)) for key, text in group.commands.items()}
    numbers = [str(proc) for proc in range(first_proc, first_proc + group.count)]
    varying = {key: text for key, text in written.items() if _PROCESS in text}
    own = {key: text for key, text in varying.items() if _OWN_ATTRIBUTE.fullmatch(key)}
    if all(key in own or canonical(key) in _PATTERN_COMMANDS for key in varying):
        shared = _build(Commands(written | _numbered(own, str(first_proc))), site)
        patterns = {name: text for name, text in shared.items() if type(text) is str and _PROCESS in text}
        jobs: list[Ad] = [_numbered(patterns, number) for number in numbers]
        for key, text in own.items():
            name = ads.spell(shared, key[3:])
            for job, number in zip(jobs, numbers, strict=True):
                job[name] = expression(name, text.replace(_PROCESS, number), key)
        return {**shared, **jobs[0]} if jobs else shared, jobs
    shared = _build(Commands(_numbered(written, str(first_proc))), site)
    whole = (_build(Commands(_numbered(written, number)), site) for number in numbers)
    return shared, [difference(shared, ad) for ad in whole]


def _numbered(texts: Mapping[str, str], number: str) -> dict[str, str]:
    return {name: text.replace(_PROCESS, number) for name, text in texts.items()}


def difference(shared: Ad, ad: Ad) -> Ad:
    missing = {name: ads.UNDEFINED_VALUE for name in shared if name not in ad}
    return missing | {name: value for name, value in ad.items() if shared.get(name) != value}


def _build(commands: Commands, site: Site) -> Ad:
    config = site.config
    universe = commands.text("universe", "vanilla").lower()
    if universe == "standard":
        raise SubmitError("'Standard' is not a supported universe.", "universe")
    if universe not in (*_UNIVERSES, *_OTHER_UNIVERSES):
        raise SubmitError(f"I don't know about the '{commands.text('universe')}' universe.", "universe")
    check_commands(commands)
    ad = dict(NEW_JOB)
    if (lease := config.expr("JOB_DEFAULT_LEASE_DURATION")) is not None:
        ad["JobLeaseDuration"] = lease
    ad["JobUniverse"] = _UNIVERSES.get(universe, VANILLA)
    if runs_on_submit_host(ad):
        ad.pop("JobLeaseDuration", None)
        ad["KillSig"] = "SIGTERM"
    forced_by_site = _add_submit_attrs(ad, config)
    image = containers.image(commands, universe)
    ad |= image | transfer.paths(commands, site.cwd, in_container=bool(image))
    absolute = "transfer_executable" not in commands and commands.text("executable").startswith("/")
    if image and absolute and config.bool("SUBMIT_CONTAINER_NEVER_XFER_ABSOLUTE_CMD"):
        ad["TransferExecutable"] = False
    ad |= transfer.transfer(
        commands, config.text("SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES"), site.filesystem_domain
    )
    ad |= words.arguments(commands)
    ad |= words.environment(commands, site.environment, config.bool("SUBMIT_ALLOW_GETENV"))
    ad |= _accounting(commands, site)
    ad |= {command.attribute: commands.value(name) for name, command in PLAIN.items() if name in commands}
    ad |= _retries(commands, config) | _limits(commands) | _signals(commands)
    ad["Rank"] = expression("Rank", _rank(commands, config), "rank")
    _add_requests(ad, commands, config)
    ad |= retries.on_evict(commands, ad, config)
    ad |= containers.delivery(ad, config) | gpus.cuda_version(commands)
    if "RequestGPUs" in ad:
        ad |= gpus.wishes(commands, config)
    if commands.truth("hold"):
        ad["JobStatus"], ad["HoldReasonCode"] = codes.HELD, codes.Hold.SubmittedOnHold.value
        ad["HoldReason"] = "submitted on hold at user's request"
    if "SuccessCheckpointExitCode" in ad:
        ad["WantFTOnCheckpoint"] = True
    for name, value in forced_by_site.items():
        ads.put(ad, name, value)
    for key, text in commands.written.items():
        if key.startswith("my."):
            if not re.fullmatch(r"[A-Za-z_]\w*", key[3:]):
                raise SubmitError(f"{key[3:]!r} is not a valid attribute name", key)
            ads.put(ad, key[3:], expression(key[3:], text or "undefined", key))
    if type(ad.get("JobLeaseDuration")) is int and 0 < ad["JobLeaseDuration"] < LEAST_LEASE_S:
        ad["JobLeaseDuration"] = LEAST_LEASE_S
    ad |= gpus.requirement(ad)
    if "Requirements" not in ad:
        ad["Requirements"] = requirements(commands.text("requirements"), ad, config, site.arch, site.opsys)
    return ad


def _add_submit_attrs(ad: Ad, config: Config) -> Ad:
    """Add the site's defaults, and return the attributes that win over the submit commands."""
    forced: Ad = {}
    for written in config.list("SUBMIT_ATTRS") + config.list("SUBMIT_EXPRS"):
        name = re.sub(r"^(\+|my\.)", "", written, flags=re.I)
        if text := config.raw(name):
            try:
                ads.put(ad if name == written else forced, name, ads.expr(text))
            except ads.ExpressionError as error:
                raise config.refuse(name, str(error)) from error
    return forced


def _add_requests(ad: Ad, commands: Commands, config: Config) -> None:
    for resource, unit in ("cpus", 0), ("gpus", 0), ("memory", 1024 * 1024), ("disk", 1024):
        name = f"request_{resource}"
        attribute = COMMANDS[name].attribute
        default = "" if attribute in ad else config.text(f"JOB_DEFAULT_REQUEST{resource.upper()}")
        text = first_size(commands.text(name, default)) if unit else commands.text(name, default)
        if unit and (size := size_in(text, unit)) is not None:
            if text[-1].isdigit() and config.text("SUBMIT_REQUEST_MISSING_UNITS").lower() == "error":
                advice = "megabytes, but must contain a units suffix (i.e K, M, G or T)"
                if resource == "disk":
                    advice = "kilobytes, must contain a units suffix (i.e K, M, or B)"
                raise SubmitError(f"\nERROR: {name}={text} defaults to {advice}", name)
            ad[attribute] = size
        elif text and text.lower() != "undefined":
            ad[attribute] = expression(attribute, text, name)
    for key, text in commands.written.items():
        if text and (tag := custom_resource(key)):
            ads.put(ad, f"Request{tag}", expression(f"Request{tag}", text, key))
    if "image_size" in commands:
        ad["ImageSize"] = size_in(commands.text("image_size"), 1024)
        if not ad["ImageSize"]:
            raise SubmitError("Image Size must be positive", "image_size")


def _retries(commands: Commands, config: Config) -> Ad:
    if not any(name in commands for name in ("max_retries", "success_exit_code", "retry_until")):
        return {}
    ad: Ad = {"JobMaxRetries": commands.integer("max_retries", config.int("DEFAULT_JOB_MAX_RETRIES"))}
    if "on_exit_hold" not in commands:
        ad["OnExitHold"] = False
    ends = ["NumJobCompletions > JobMaxRetries", "ExitCode =?= 0"]
    if "success_exit_code" in commands:
        ad["JobSuccessExitCode"] = commands.integer("success_exit_code")
        ends[1] = "ExitCode =?= JobSuccessExitCode"
    if until := commands.text("retry_until"):
        try:
            value = ads.expr(until)
        except ads.ExpressionError as error:
            raise SubmitError(
                f"retry_until={until} is invalid, it must be an integer or boolean expression.", "retry_until"
            ) from error
        code = None if references(value, {}) else evaluate(value, {})
        ends.append(f"ExitCode =?= {int(code)}" if isinstance(code, int) else _alternative(until))
    if "on_exit_remove" in commands:
        ends.append(_alternative(commands.text("on_exit_remove")))
    return ad | {"OnExitRemove": expression("OnExitRemove", " || ".join(ends))}


def _alternative(text: str) -> str:
    """Make the text an operand of ||. Only a conditional binds less tightly, and so needs brackets."""
    return f"({text})" if re.search(r"(?<!=)\?", text) else text


def _accounting(commands: Commands, site: Site) -> Ad:
    ad: Ad = {}
    group = commands.text("accounting_group")
    if commands.truth("nice_user"):
        group = group or site.config.text("NICE_USER_ACCOUNTING_GROUP_NAME")
        ad["MaxJobRetirementTime"] = 0
    if group or "accounting_group_user" in commands:
        user = commands.text("accounting_group_user", site.user)
        for command, name in ("accounting_group", group), ("accounting_group_user", user):
            if re.search(r"\s", name):
                raise SubmitError(f"Invalid {command}: {name}", command)
        ad["AcctGroupUser"] = ad["AccountingGroup"] = ads.string(user)
        if group:
            ad.update(AcctGroup=ads.string(group), AccountingGroup=ads.string(f"{group}.{user}"))
    return ad


def _limits(commands: Commands) -> Ad:
    limits = sorted(re.findall(r"[^\s,]+", commands.text("concurrency_limits").lower()))
    if text := commands.text("concurrency_limits_expr"):
        if limits:
            raise SubmitError(
                "concurrency_limits and concurrency_limits_expr can't be used together", "concurrency_limits"
            )
        return {"ConcurrencyLimits": expression("ConcurrencyLimits", text, "concurrency_limits_expr")}
    for limit in limits:
        if not re.fullmatch(r"[a-z_]\w*(\.[a-z_]\w*)?(:.*)?", limit):
            raise SubmitError(f"Invalid concurrency limit '{limit}'", "concurrency_limits")
    return {"ConcurrencyLimits": ",".join(limits)} if limits else {}


def _signals(commands: Commands) -> Ad:
    ad: Ad = {}
    for name in "kill_sig", "remove_kill_sig", "hold_kill_sig":
        if text := commands.text(name):
            try:
                found = signal.Signals(int(text)) if text.isdigit() else signal.Signals[text.upper()]
            except (KeyError, ValueError) as error:
                raise SubmitError(f"invalid signal {text}", name) from error
            ad[COMMANDS[name].attribute] = found.name
    return ad


def _rank(commands: Commands, config: Config) -> str:
    rank = commands.text("rank") or config.text("DEFAULT_RANK_VANILLA") or config.text("DEFAULT_RANK")
    appended = config.text("APPEND_RANK_VANILLA") or config.text("APPEND_RANK")
    return f"({rank}) + ({appended})" if rank and appended else rank or appended or "0.0"
