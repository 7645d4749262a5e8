"""What condor_submit says on standard error about a job that it accepts."""

from collections.abc import Iterator

from ..config import Config
from ..evaluation import references
from .commands import LEAST_LEASE_S, Commands, expression, first_size, size_in
from .unmodelled import left_out


def cautions(commands: Commands, config: Config) -> Iterator[str]:
    """Each is the real tool's, less its "WARNING: ", but for those on what is not modelled."""
    for key, text in commands.written.items():
        if feature := left_out(key, text):
            yield f"{key} may not act as in a real pool: poolemu does not model {feature}"
        elif key in ("request_cpu", "request_gpu"):
            yield f"{key} is not a valid submit keyword, did you mean {key}s?"
    lease = commands.text("job_lease_duration")
    if lease.isdecimal() and 0 < int(lease) < LEAST_LEASE_S:
        yield "JobLeaseDuration less than 20 seconds is not allowed, using 20 instead"
    if "accounting_group" in commands and commands.truth("nice_user"):
        yield "nice_user conflicts with accounting_group. nice_user will be ignored"
    if config.text("SUBMIT_REQUEST_MISSING_UNITS"):
        for resource, advice in (
            ("disk", "kilobytes, should contain a units suffix (i.e K, M, or B)"),
            ("memory", "megabytes, but should contain a units suffix (i.e K, M, G or T)"),
        ):
            text = commands.text(f"request_{resource}", config.text(f"JOB_DEFAULT_REQUEST{resource.upper()}"))
            if size_in(first_size(text), 1) is not None and first_size(text)[-1].isdigit():
                yield f"\nWARNING: request_{resource}={text} defaults to {advice}"
    if "requirements" in commands and config.bool("ENABLE_DEPRECATION_WARNINGS"):
        reached = references(expression("Requirements", commands.text("requirements")), {})
        for opening, resource in ("Your", "Disk"), ("your", "Memory"):
            if any(reference.name == resource for reference in reached):
                yield (
                    f"{opening} Requirements expression refers to TARGET.{resource}. This is obsolete. Set "
                    f"request_{resource.lower()} and condor_submit will modify the Requirements expression "
                    "as needed."
                )
