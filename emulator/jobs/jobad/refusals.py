"""The errors that condor_submit reports for commands that the model otherwise ignores."""

import itertools
import re
from collections.abc import Callable, Iterator

from ...classads import ads
from ...classads.evaluation import evaluate
from .commands import Commands, SubmitError, expression, size_in
from .words import split_quoted

_Lookup = Callable[[str], str]  # gives a command's value, or an empty string
_Refusals = Iterator[tuple[str, str]]  # the command at fault, and the message

_BOOLEANS = """
    container_is_common copy_to_spool docker_override_entrypoint docker_send_credentials
    encrypt_execute_directory erase_output_and_error_on_restart load_profile log_xml manifest skip_if_dataflow
    stream_error stream_input stream_output transfer_container use_x509userproxy want_io_proxy
    want_job_networking
"""
_INTEGERS = """
    core_size delegate_job_gsi_credentials_lifetime match_list_length materialize_max_idle max_idle
    max_materialize
"""
_DEFERRALS = (
    "deferral_time",
    "cron_minute",
    "cron_hour",
    "cron_day_of_month",
    "cron_month",
    "cron_day_of_week",
)
_GRID_TYPES = "arc azure batch blah condor ec2 gce lsf naregi nqs pbs sge slurm"
_EXPRESSIONS = """
    buffer_block_size buffer_size deferral_time keep_claim_idle max_transfer_input_mb max_transfer_output_mb
    next_job_start_delay noop_job noop_job_exit_code noop_job_exit_signal stack_size want_graceful_removal
"""
# For each universe, the commands of which it needs at least one, and the error if it has none.
_NEEDED = {
    "grid": ("grid_resource", "grid_resource attribute not defined for grid universe job"),
    "java": ("arguments arguments2", "In Java universe, you must specify the class name to run."),
    "parallel": ("machine_count node_count", "No machine_count specified!"),
    "vm": ("vm_memory request_memory", "vm_memory cannot be found."),
}


def _number(text: str) -> float | None:
    try:
        value = evaluate(ads.expr(text), {}) if text else None
    except ads.ExpressionError:
        return None
    return value if isinstance(value, int | float) else None


def check_commands(commands: Commands) -> None:
    """Raise SubmitError for the first command that condor_submit would refuse."""
    # Most commands may also be written without their underscores.
    by_letters = {key.replace("_", ""): text for key, text in commands.written.items()}

    def value(name: str) -> str:
        return commands.text(name) or by_letters.get(name.replace("_", ""), "")

    for refusals in _of_types, _of_ranges, _of_pairs, _of_universes:
        for command, text in refusals(value):
            raise SubmitError(text, command)
    for key, text in commands.written.items():
        if text and key.startswith("jobset."):
            expression(key, text, key)


def _of_types(value: _Lookup) -> _Refusals:
    for names, what in (_BOOLEANS, "a boolean"), (_INTEGERS, "an integer"):
        for name in filter(value, names.split()):
            if _number(value(name)) is None:
                yield name, f"{name}={value(name)} is invalid, must eval to {what}."
    for name in filter(value, _EXPRESSIONS.split()):
        expression(name, value(name), name)
    if value("notification").lower() not in ("", "never", "always", "complete", "start", "error"):
        yield "notification", "Notification must be 'Never', 'Always', 'Complete', 'Start', or 'Error'"
    if value("use_scitokens").lower() not in ("", "auto") and _number(value("use_scitokens")) is None:
        yield "use_scitokens", "use_scitokens error. Value should be true, false, or auto."
    for name in "arguments2", "environment2", "java_vm_args", "java_vm_arguments", "java_vm_arguments2":
        try:
            split_quoted(value(name)) if value(name).startswith('"') else None
        except ValueError as error:
            yield name, f"{error}\nThe full value you specified was: {value(name)}"


def _of_ranges(value: _Lookup) -> _Refusals:
    if (_number(value(name := "job_machine_attrs_history_length")) or 0) < 0:
        yield name, f"{name}={value(name)} is out of bounds 0 to {2**31 - 1}"
    deferred = any(map(value, _DEFERRALS))
    for name in "deferral_time", "deferral_window", "deferral_prep_time", "cron_window", "cron_prep_time":
        if deferred and re.fullmatch(r'-\d+|-?\d*\.\d+|".*"', value(name)):
            yield name, f"{name} = {value(name)} is invalid, must eval to a non-negative integer."
    if (text := value("disk_usage")) and (size_in(text, 1024) or 0) < 1:
        yield "disk_usage", f"'{text}' is not valid for disk_usage. It must be >= 1"
    for name in filter(value, ("retry_request_memory", "retry_request_disk")):
        unit = 1024 if name.endswith("disk") else 1024**2
        sizes = [size_in(part.strip(), unit) for part in value(name).split(",")]
        if sizes == [None]:
            expression(name, value(name), name)
        for less, more in itertools.pairwise(sizes):
            if less and more and more <= less:
                yield (
                    name,
                    f"{name} must have an increasing sequence of values, "
                    f"but {more} is not greater than {less}",
                )
    increase = size_in(value(name := "retry_request_memory_increase"), 1)
    if increase is not None and increase <= 0 and not value("retry_request_memory"):
        yield name, "RequestMemory retry increment must be a positive number or an expression"


def _of_pairs(value: _Lookup) -> _Refusals:
    if value("output_destination") and value(name := "output_directory"):
        yield name, "You cannot use both output_destination and output_directory in the same submit file"
    for name in "arguments", "environment":
        if value(name) and value(f"{name}2") and not value(f"allow_{name}_v1"):
            yield f"{name}2", f"If you wish to specify both '{name}' and '{name}2', set allow_{name}_v1=true."
    in_container = value("container_image") or value("docker_image")
    for service in re.findall(r"[^\s,]+", value("container_service_names") if in_container else ""):
        if not value(f"{service.lower()}_container_port"):
            yield (
                "container_service_names",
                f"Requested container service '{service}' was not assigned a port.",
            )


def _of_universes(value: _Lookup) -> _Refusals:
    universe = value("universe").lower()
    names, refusal = _NEEDED.get(universe, ("", ""))
    if names and not any(map(value, names.split())):
        yield "universe", refusal
    kind = value("grid_resource").partition(" ")[0]
    if universe == "grid" and "$$" not in kind and kind.lower() not in _GRID_TYPES.split():
        yield (
            "grid_resource",
            f"Invalid value '{kind}' for grid type\nMust be one of: condor, batch, arc, ec2, gce, or azure",
        )
    if universe == "scheduler" and (deferral := next(filter(value, _DEFERRALS), None)):
        yield deferral, f"{deferral} does not work for scheduler universe jobs."
