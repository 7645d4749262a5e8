"""The submit commands that are modelled, their other spellings, and how their values are read."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ...classads import ads
from ...classads.ads import Value
from ...classads.evaluation import evaluate

# A size is a number with a unit, or an expression.
Kind = Literal["text", "expr", "int", "bool", "size"]


class SubmitError(Exception):
    """condor_submit refuses the file. The message is the real tool's, without the "ERROR: "."""

    def __init__(self, text: str, command: str = "", wrapped: bool = False) -> None:
        super().__init__(text)
        self.wrapped = wrapped  # the real tool prints it as a paragraph of its own
        self.command = command  # the submit command at fault, if a single one is


class Command(NamedTuple):
    kind: Kind
    attribute: str = ""  # the job attribute that it sets; also accepted as the command's name
    spellings: tuple[str, ...] = ()


# Commands that only set their attribute.
PLAIN = {
    "allowed_execute_duration": Command("expr", "AllowedExecuteDuration"),
    "allowed_job_duration": Command("expr", "AllowedJobDuration"),
    "batch_name": Command("text", "JobBatchName"),
    "checkpoint_exit_code": Command("int", "SuccessCheckpointExitCode"),
    "container_target_dir": Command("text", "ContainerTargetDir"),
    "dag_node_name": Command("text", "DAGNodeName"),
    "dagman_job_id": Command("int", "DAGManJobId"),
    "description": Command("text", "JobDescription"),
    "docker_network_type": Command("text", "DockerNetworkType"),
    "docker_override_entrypoint": Command("bool", "DockerOverrideEntrypoint"),
    "docker_pull_policy": Command("text", "DockerPullPolicy"),
    "job_lease_duration": Command("expr", "JobLeaseDuration"),
    "job_machine_attrs": Command("text", "JobMachineAttrs"),
    "job_machine_attrs_history_length": Command("int", "JobMachineAttrsHistoryLength"),
    "job_max_vacate_time": Command("expr", "JobMaxVacateTime"),
    "keep_claim_idle": Command("expr", "KeepClaimIdle"),
    "kill_sig_timeout": Command("int", "KillSigTimeout"),
    "leave_in_queue": Command("expr", "LeaveJobInQueue"),
    "max_idle": Command("int", "JobMaterializeMaxIdle", ("materialize_max_idle",)),
    "max_job_retirement_time": Command("expr", "MaxJobRetirementTime"),
    "next_job_start_delay": Command("expr", "NextJobStartDelay"),
    "on_exit_hold": Command("expr", "OnExitHold"),
    "on_exit_hold_reason": Command("expr", "OnExitHoldReason"),
    "on_exit_hold_subcode": Command("expr", "OnExitHoldSubCode"),
    "on_exit_remove": Command("expr", "OnExitRemove"),
    "periodic_hold": Command("expr", "PeriodicHold"),
    "periodic_hold_reason": Command("expr", "PeriodicHoldReason"),
    "periodic_hold_subcode": Command("expr", "PeriodicHoldSubCode"),
    "periodic_release": Command("expr", "PeriodicRelease"),
    "periodic_remove": Command("expr", "PeriodicRemove"),
    "periodic_vacate": Command("expr", "PeriodicVacate"),
    "erase_output_and_error_on_restart": Command("bool", "EraseOutputAndErrorOnRestart"),
    "transfer_checkpoint_files": Command("text", "TransferCheckpoint"),
    "preserve_relative_paths": Command("bool", "PreserveRelativePaths"),
    "priority": Command("int", "JobPrio", ("prio",)),
    "project_name": Command("text", "ProjectName"),
    "run_as_owner": Command("bool", "RunAsOwner"),
    "submit_event_notes": Command("text", "SubmitEventNotes"),
    "transfer_container": Command("bool", "TransferContainer"),
}
COMMANDS = {
    **PLAIN,
    "accounting_group": Command("text", "AccountingGroup"),
    "accounting_group_user": Command("text", "AcctGroupUser"),
    "arguments": Command("text", "Args"),
    "concurrency_limits": Command("text"),
    "concurrency_limits_expr": Command("expr"),
    "container_image": Command("text", "ContainerImage"),
    "cuda_version": Command("text", "CUDAVersion"),
    "dagman_log": Command("text", "DAGManNodesLog"),
    "docker_image": Command("text", "DockerImage"),
    "environment": Command("text", spellings=("env",)),
    "error": Command("text", spellings=("stderr",)),
    "executable": Command("text", "Cmd"),
    "getenv": Command("text", spellings=("get_env",)),
    "gpus_maximum_capability": Command("expr", "GPUsMaxCapability"),
    "gpus_minimum_capability": Command("expr", "GPUsMinCapability"),
    "gpus_minimum_memory": Command("size", "GPUsMinMemory"),
    "gpus_minimum_runtime": Command("expr", "GPUsMinRuntime"),
    "hold": Command("bool"),
    "hold_kill_sig": Command("text", "HoldKillSig"),
    "image_size": Command("size", "ImageSize"),
    "initialdir": Command("text", "Iwd", ("initial_dir", "job_iwd")),
    "input": Command("text", spellings=("stdin",)),
    "kill_sig": Command("text", "KillSig"),
    "log": Command("text", "UserLog"),
    "max_materialize": Command("int", "JobMaterializeLimit"),
    "max_retries": Command("int", "JobMaxRetries"),
    "nice_user": Command("bool", "NiceUser"),
    "on_evict_checks": Command("text", "TransformOnEvict"),
    "output": Command("text", spellings=("stdout",)),
    "rank": Command("expr", spellings=("preferences",)),
    "remove_kill_sig": Command("text", "RemoveKillSig"),
    "request_cpus": Command("expr", "RequestCpus"),
    "request_disk": Command("size", "RequestDisk"),
    "request_gpus": Command("expr", "RequestGPUs"),
    "request_memory": Command("size", "RequestMemory"),
    "require_gpus": Command("expr", "RequireGPUs"),
    "requirements": Command("expr"),
    "retry_request_disk": Command("text"),
    "retry_request_memory": Command("text"),
    "retry_request_memory_increase": Command("size"),
    "retry_request_memory_max": Command("size"),
    "retry_until": Command("expr"),
    "shell": Command("text"),
    "should_transfer_files": Command("text", "ShouldTransferFiles"),
    "skip_filechecks": Command("bool"),
    "stream_error": Command("bool", "StreamErr"),
    "stream_input": Command("bool", "StreamIn"),
    "stream_output": Command("bool", "StreamOut"),
    "success_exit_code": Command("int", "JobSuccessExitCode"),
    "transfer_error": Command("bool", "TransferErr"),
    "transfer_executable": Command("bool", "TransferExecutable"),
    "transfer_input": Command("bool", "TransferIn"),
    "transfer_input_files": Command("text", spellings=("transferinputfiles",)),
    "transfer_output": Command("bool", "TransferOut"),
    "transfer_output_files": Command("text", spellings=("transferoutputfiles",)),
    "transfer_output_remaps": Command("text", "TransferOutputRemaps"),
    "universe": Command("text", "JobUniverse"),
    "when_to_transfer_output": Command("text", "WhenToTransferOutput"),
}
_CANONICAL = {
    spelling: name
    for name, command in COMMANDS.items()
    for spelling in (name, command.attribute.lower() or name, *command.spellings)
}
# These look like requests for a custom resource, and are not.
_MISTAKEN_REQUESTS = ("request_cpu", "request_gpu", "request_gpu_memory", "request_gpus_memory")
# HTCondor reads three decimals of a size.
_SIZE = re.compile(
    r"(?=[-+]?\.?[0-9])([-+]?[0-9]{0,18}(?:\.[0-9]{0,3})?)(?:(?<=\.[0-9]{3})[0-9]+)?\s*(?:([kmgt])b?)?", re.I
)
LEAST_LEASE_S = 20


def canonical(key: str) -> str | None:
    """Return the name under which COMMANDS lists a command, given any of its spellings, or None."""
    return _CANONICAL.get(key.lower())


def custom_resource(key: str) -> str | None:
    """Return the resource that `request_NAME` asks for, or None for CPUs, memory, disk and GPUs."""
    if key in COMMANDS or key in _MISTAKEN_REQUESTS or not re.fullmatch(r"request_[^\W_]\w+", key):
        return None
    return key.removeprefix("request_")


def kind_of(key: str) -> Kind | None:
    """Return the kind of value that a command takes, or None if the command is not modelled."""
    if name := canonical(key):
        return COMMANDS[name].kind
    if key.lower().startswith("transform_body_"):
        return "text"
    return "expr" if key.lower().startswith(("my.", "+")) or custom_resource(key.lower()) else None


def first_size(text: str) -> str:
    """Return the first size of a request that lists larger ones for retries, such as "1 GB, 4 GB"."""
    first = text.partition(",")[0].strip()
    return first if _SIZE.fullmatch(first) else text


def size_in(text: str, unit: int) -> int | None:
    """Convert a size such as "2 GB" to units of `unit` bytes. A bare number is already in that unit."""
    if not (size := _SIZE.fullmatch(text)):
        return None
    scale = 1024 ** ("kmgt".index(size[2].lower()) + 1) if size[2] else unit
    return int(max(-(2**62), min((float(size[1]) * scale + unit - 1) / unit, 2**62)))


def expression(attribute: str, text: str, command: str = "") -> Value:
    try:
        return ads.expr(text)
    except ads.PastLimit as error:
        raise SubmitError(f"{attribute} is past the limit: {error}", command) from error
    except ads.ExpressionError as error:
        raise SubmitError(f"Parse error in expression: \n\t{attribute} = {text}\n\t", command) from error


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


class Commands:
    """One job's commands, by their names in COMMANDS. A command with an empty value counts as unset."""

    def __init__(self, written: Mapping[str, str]) -> None:
        self.written = written
        self._values = {name: text for key, text in written.items() if text and (name := canonical(key))}
        self._values.update((key, text) for key, text in written.items() if text and key in COMMANDS)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def text(self, name: str, unset: str = "") -> str:
        return self._values.get(name, unset)

    def _constant(self, name: str, what: str) -> float:
        text = self._values[name]
        try:
            value = evaluate(ads.expr(text), {})
        except ads.ExpressionError:
            value = None
        if not isinstance(value, int | float) or not abs(value) < 2**63:
            raise SubmitError(f"{name}={text} is invalid, must eval to {what}.", name)
        return value

    def truth(self, name: str, unset: bool = False) -> bool:
        return self._constant(name, "a boolean") != 0 if name in self else unset

    def integer(self, name: str, unset: int = 0) -> int:
        return int(self._constant(name, "an integer")) if name in self else unset

    def value(self, name: str) -> Value:
        """Return the value of one of the PLAIN commands."""
        kind, attribute, _ = PLAIN[name]
        if kind == "expr":
            return expression(attribute, self.text(name), name)
        if kind == "text":
            strips = name in ("batch_name", "container_target_dir")
            return ads.string(unquoted(self.text(name)) if strips else self.text(name))
        return self.truth(name) if kind == "bool" else self.integer(name)
