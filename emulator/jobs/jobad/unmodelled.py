"""The submit commands of HTCondor 25.14 that the model leaves out, and whether that matters."""

import re

from .commands import canonical

# These commands do not affect what happens to a job: they concern mail, labels, log lines or encryption.
_HARMLESS = """
    allow_arguments_v1 allow_environment_v1 batch_id copy_to_spool core_size dont_encrypt_input_files
    dont_encrypt_output_files email_attributes encrypt_input_files encrypt_output_files
    jobset load_profile notification
    notify_user stack_size starter_debug
    submit_event_notes_attrs submit_event_user_notes ulog_execute_attrs want_io_proxy
    append_files buffer_block_size buffer_files buffer_size compress_files fetch_files file_remaps local_files
"""
_LEFT_OUT = {
    "these options of containers": """
        container_is_common container_service_names docker_send_credentials mount_under_scratch
    """,
    "other universes": """
        arc_application arc_data_staging arc_resources arc_rte batch_extra_submit_args batch_project
        batch_queue batch_runtime grid_resource jar_files java_vm_args java_vm_arguments java_vm_arguments2
        machine_count node_count parallel_script_shadow parallel_script_starter rendezvousdir
        want_parallel_scheduling
    """,
    "credentials": """
        aws_access_key_id_file aws_region aws_secret_access_key_file delegate_job_gsi_credentials_lifetime
        gs_access_key_id_file gs_secret_access_key_file s3_access_key_id_file s3_secret_access_key_file
        scitokens_file send_credential use_oauth_services use_scitoken use_scitokens use_x509userproxy
        x509userproxy
    """,
    "deferred starts": """
        cron_day_of_month cron_day_of_week cron_hour cron_minute cron_month cron_prep_time cron_window
        deferral_prep_time deferral_time deferral_window
    """,
    "checkpoints that are kept elsewhere": "checkpoint_destination",
    "these options of file transfer": """
        max_transfer_input_mb max_transfer_output_mb output_destination output_directory
        public_input_files skip_if_dataflow transfer_common_input transfer_plugins
    """,
    "jobs that do nothing": "noop_job noop_job_exit_code noop_job_exit_signal",
    "interactive jobs": "interactive_args interactive_executable",
    "tool daemons": """
        suspend_job_at_exec tool_daemon_args tool_daemon_arguments tool_daemon_arguments2 tool_daemon_cmd
        tool_daemon_error tool_daemon_input tool_daemon_output
    """,
    "these events of the user log": "job_ad_information_attrs",
    "the record of past matches": "match_list_length",
    "further files that come back": "manifest manifest_dir starter_log",
    "user logs in XML": "log_xml",
    "this spelling": "arguments2 environment2",
    "this command": """
        disk_usage encrypt_execute_directory exit_requirements memory_usage
        primary_unix_group remote_initialdir want_graceful_removal want_job_networking
    """,
}
HARMLESS = tuple(_HARMLESS.split())
UNMODELLED = {name: feature for feature, names in _LEFT_OUT.items() for name in names.split()}
_FAMILIES = {
    r"(azure|cloud_label|ec2|gce|vm|xen)_\w+": "other universes",
    r"\w+_container_port": "these options of containers",
    r"\w+_oauth_(permissions|resource)\w*": "credentials",
    r"require_\w\w+": "the properties of custom resources",
    r"my\.(pre|post)(cmd|args|arguments|env|environment)": "programs that run before or after the job",
    r"my\.(pre|post)jobprio[12]": "these priorities of a job",
    r"my\.(wantcheckpointsignal|checkpointsig)": "checkpoints that a signal asks for",
}
# Modelled commands, a pattern for those of their values that are not modelled, and the missing feature.
_BY_VALUE = (
    ("universe", r"(?!(vanilla|5|container|docker|local|scheduler|7|12)$)", "other universes"),
    ("transfer_input_files transfer_output_remaps input output error", r".*://", "transfers by URL"),
    (
        "stream_input stream_output stream_error",
        r"(?!(false|0)$)",
        "streaming, except of output under `poolemu exec`",
    ),
    ("when_to_transfer_output", r"on_success", "transfers that depend on the exit code"),
)
# Most commands may also be written as their attribute, which is the name without its underscores.
_BY_LETTERS = {name.replace("_", ""): feature for name, feature in UNMODELLED.items()}


def is_harmless(key: str) -> bool:
    return key.lower().replace("_", "") in (name.replace("_", "") for name in HARMLESS)


def left_out(key: str, value: str) -> str | None:
    """Return the unmodelled feature that the command asks for, or None."""
    key, name = key.lower(), canonical(key)
    if not value:
        return None
    if name:
        asked = (
            feature
            for names, pattern, feature in _BY_VALUE
            if name in names.split() and re.match(pattern, value, re.I)
        )
        return next(asked, None)
    families = (feature for pattern, feature in _FAMILIES.items() if re.fullmatch(pattern, key))
    return _BY_LETTERS.get(key.removeprefix("my.").replace("_", "")) or next(families, None)
