"""Knobs of the condor_* commands."""

from .knob import Knob

KNOBS = {
    "TOOL_TIMEOUT_MULTIPLIER": Knob("int", "0"),
    "CONDOR_Q_ONLY_MY_JOBS": Knob("bool", "true"),
    "CONDOR_Q_DASH_BATCH_IS_DEFAULT": Knob("bool", "true"),
    "JOB_DEFAULT_REQUESTCPUS": Knob("expr", "1"),
    "JOB_DEFAULT_REQUESTGPUS": Knob("expr"),
    "JOB_DEFAULT_REQUESTMEMORY": Knob("text", "128"),
    "JOB_DEFAULT_REQUESTDISK": Knob("text", "MAX({1024, (TransferInputSizeMB+1) * 1.25}) * 1024"),
    "JOB_DEFAULT_LEASE_DURATION": Knob("expr", "2400"),
    "CONTAINER_SHARED_FS": Knob("text", "/cvmfs"),
    "SUBMIT_CONTAINER_NEVER_XFER_ABSOLUTE_CMD": Knob("bool", "false"),
    "DEFAULT_JOB_MAX_RETRIES": Knob("int", "2"),
    "ENABLE_DEPRECATION_WARNINGS": Knob("bool", "true"),
    "APPEND_REQUIREMENTS": Knob("expr"),
    "APPEND_REQ_VANILLA": Knob("expr"),
    "APPEND_RANK": Knob("expr"),
    "APPEND_RANK_VANILLA": Knob("expr"),
    "DEFAULT_RANK": Knob("expr"),
    "DEFAULT_RANK_VANILLA": Knob("expr"),
    "NICE_USER_ACCOUNTING_GROUP_NAME": Knob("text", "nice-user"),
    "SUBMIT_ATTRS": Knob("text"),
    "SUBMIT_EXPRS": Knob("text"),
    "SUBMIT_ALLOW_GETENV": Knob("bool", "true"),
    "SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES": Knob("text"),
    "SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS": Knob("bool", "true"),
    "SUBMIT_REQUEST_MISSING_UNITS": Knob("text"),
    "SUBMIT_SKIP_FILECHECKS": Knob("bool", "true"),
}
