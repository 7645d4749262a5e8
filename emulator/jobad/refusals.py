"""What condor_submit refuses in the commands from which the model builds nothing."""

from .. import ads
from ..evaluation import evaluate
from .commands import Commands, SubmitError, expression, size_in

_BOOLEANS = """
    container_is_common copy_to_spool docker_override_entrypoint docker_send_credentials
    encrypt_execute_directory erase_output_and_error_on_restart load_profile log_xml manifest skip_if_dataflow
    transfer_container use_x509userproxy want_io_proxy want_job_networking
"""
_INTEGERS = "core_size match_list_length materialize_max_idle max_idle max_materialize"
_EXPRESSIONS = """
    buffer_block_size buffer_size deferral_time max_transfer_input_mb max_transfer_output_mb
    next_job_start_delay noop_job noop_job_exit_code noop_job_exit_signal stack_size want_graceful_removal
"""
# The commands of which a universe needs one, and the refusal.
_NEEDED = {
    "grid": ("grid_resource", "grid_resource attribute not defined for grid universe job"),
    "java": ("arguments arguments2", "In Java universe, you must specify the class name to run."),
    "parallel": ("machine_count node_count", "No machine_count specified!"),
    "vm": ("vm_memory request_memory", "vm_memory cannot be found."),
}


def _is_number(text: str) -> bool:
    try:
        return isinstance(evaluate(ads.expr(text), {}), int | float)
    except ads.ExpressionError:
        return False


def check_commands(commands: Commands) -> None:
    """Raises SubmitError."""
    # Most commands may also be written without their underscores.
    by_letters = {key.replace("_", ""): text for key, text in commands.written.items()}

    def value(name: str) -> str:
        return commands.text(name) or by_letters.get(name.replace("_", ""), "")

    for names, what in (_BOOLEANS, "a boolean"), (_INTEGERS, "an integer"):
        for name in filter(value, names.split()):
            if not _is_number(value(name)):
                raise SubmitError(f"{name}={value(name)} is invalid, must eval to {what}.", name)
    for name in filter(value, _EXPRESSIONS.split()):
        expression(name, value(name), name)
    if value("notification").lower() not in ("", "never", "always", "complete", "start", "error"):
        raise SubmitError(
            "Notification must be 'Never', 'Always', 'Complete', 'Start', or 'Error'", "notification"
        )
    if (length := commands.integer(name := "job_machine_attrs_history_length")) < 0:
        raise SubmitError(f"{name}={length} is out of bounds 0 to {2**31 - 1}", name)
    if text := value("deferral_time"):
        when = expression("DeferralTime", text, "deferral_time")
        if text.startswith('"') or isinstance(when, float | bool) or (isinstance(when, int) and when < 0):
            raise SubmitError(
                f"deferral_time = {text} is invalid, must eval to a non-negative integer.", "deferral_time"
            )
    if (text := value("disk_usage")) and (size_in(text, 1024) or 0) < 1:
        raise SubmitError(f"'{text}' is not valid for disk_usage. It must be >= 1", "disk_usage")
    if value("output_destination") and value("output_directory"):
        raise SubmitError(
            "You cannot use both output_destination and output_directory in the same submit file",
            "output_directory",
        )
    for name in "arguments", "environment":
        if value(name) and value(f"{name}2") and not value(f"allow_{name}_v1"):
            raise SubmitError(
                f"If you wish to specify both '{name}' and '{name}2', then you must also specify "
                f"allow_{name}_v1=true.",
                f"{name}2",
            )
    names, refusal = _NEEDED.get(commands.text("universe").lower(), ("", ""))
    if names and not any(map(value, names.split())):
        raise SubmitError(refusal, "universe")
