"""What condor_submit says on standard error about a job that it accepts."""

from collections.abc import Iterator
from typing import NamedTuple

from ...classads.evaluation import references
from ...config.settings import Config
from .commands import LEAST_LEASE_S, Commands, expression, first_size, size_in
from .unmodelled import left_out

_MISSING_UNITS = {
    "request_disk": "kilobytes, should contain a units suffix (i.e K, M, or B)",
    "request_memory": "megabytes, but should contain a units suffix (i.e K, M, G or T)",
    "gpus_minimum_memory": "megabytes, but should contain a units suffix (i.e K, M, or B)",
}
# The command that is ignored, the one that wins over it, and the warning.
_OVERRIDDEN = (
    ("requirements", "my.requirements",
     "Use of MY.Requirements or +Requirements  overrides requirements. "
     "You should remove one of these statements from your submit file."),
    ("retry_request_memory_increase", "retry_request_memory",
     "retry_request_memory_increase will be ignored because retry_request_memory was used"),
    ("ec2_keypair_file", "ec2_keypair",
     "EC2 job(s) contain both ec2_keypair && ec2_keypair_file, ignoring ec2_keypair_file"),
    ("ec2_iam_profile_name", "ec2_iam_profile_arn",
     "EC2 job(s) contain both ec2_iam_profile_arn and ec2_iam_profile_name; ignoring ec2_iam_profile_name."),
)  # fmt: skip


class Caution(NamedTuple):
    command: str
    text: str  # as condor_submit prints it, without the "WARNING: "


def cautions(commands: Commands, config: Config) -> Iterator[str]:
    """Yield poolemu's warnings about commands that it does not model, and then condor_submit's own."""
    for key, text in commands.written.items():
        if feature := left_out(key, text):
            yield f"{key} may not act as in a real pool: poolemu does not model {feature}"
    yield from (caution.text for caution in real_cautions(commands, config))


def real_cautions(commands: Commands, config: Config) -> Iterator[Caution]:
    written = {key.lower(): text for key, text in commands.written.items() if text}
    for key in "request_cpu", "request_gpu":
        if key in written:
            yield Caution(key, f"{key} is not a valid submit keyword, did you mean {key}s?")
    for key in "request_gpu_memory", "request_gpus_memory":
        if key in written and "request_gpus" in commands:
            yield Caution(
                key, "request_gpu_memory is not a submit command, did you mean gpus_minimum_memory?"
            )
    lease = written.get("my.jobleaseduration") or commands.text("job_lease_duration")
    if lease.isdecimal() and 0 < int(lease) < LEAST_LEASE_S:
        key = "my.jobleaseduration" if "my.jobleaseduration" in written else "job_lease_duration"
        yield Caution(key, "JobLeaseDuration less than 20 seconds is not allowed, using 20 instead")
    if "accounting_group" in commands and commands.truth("nice_user"):
        yield Caution("nice_user", "nice_user conflicts with accounting_group. nice_user will be ignored")
    if (who := written.get("notify_user", "")).lower() in ("false", "never"):
        yield Caution(
            "notify_user",
            f"You used  notify_user={who}  in your submit file.\nThis means notification email will go to "
            f'user "{who}". If you do not want notification email, put "notification = never" into your '
            "submit file, instead.",
        )
    if "://" not in written.get("output_destination", "://"):
        yield Caution(
            "output_destination", "output_destination must be a URL, did you mean output_directory ?"
        )
    for ignored, winner, text in _OVERRIDDEN:
        if ignored in written and winner in written:
            yield Caution(ignored, text)
    if config.text("SUBMIT_REQUEST_MISSING_UNITS"):
        yield from _missing_units(commands, config)
    if "requirements" in commands and "my.requirements" not in written:
        yield from _obsolete_clauses(commands, config)


def _missing_units(commands: Commands, config: Config) -> Iterator[Caution]:
    def is_bare(size: str) -> bool:
        return size_in(size, 1) is not None and size[-1].isdigit()

    for key, advice in _MISSING_UNITS.items():
        default = ""
        if key.startswith("request_"):
            default = config.text(f"JOB_DEFAULT_{key.replace('_', '').upper()}")
        text = commands.text(key) or commands.written.get(key) or default
        if is_bare(first_size(text)):
            yield Caution(key, f"\nWARNING: {key}={text} defaults to {advice}")
    for key in "retry_request_memory", "retry_request_memory_increase", "retry_request_disk":
        text = commands.written.get(key, "")
        if any(is_bare(size.strip()) for size in text.split(",")):
            yield Caution(key, f"{key}={text} should contain a units suffix (i.e K, M, G, or T)")


def _obsolete_clauses(commands: Commands, config: Config) -> Iterator[Caution]:
    if not config.bool("ENABLE_DEPRECATION_WARNINGS"):
        return
    reached = references(expression("Requirements", commands.text("requirements"), "requirements"), {})
    for opening, resource in ("Your", "Disk"), ("your", "Memory"):
        if any(reference.name.lower() == resource.lower() for reference in reached):
            yield Caution(
                "requirements",
                f"{opening} Requirements expression refers to TARGET.{resource}. This is obsolete. Set "
                f"request_{resource.lower()} and condor_submit will modify the Requirements expression "
                "as needed.",
            )
