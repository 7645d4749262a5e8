"""The names of the commands and queue calls that clients may ask for and the gateway lacks."""


def _table(text: str) -> dict[int, str]:
    words = text.split()
    return dict(zip(map(int, words[::2]), words[1::2], strict=True))


# From condor_commands.h.
_COMMANDS = _table("""
    0 UPDATE_STARTD_AD  1 UPDATE_SCHEDD_AD  2 UPDATE_MASTER_AD  10 QUERY_STARTD_PVT_ADS
    20 QUERY_COLLECTOR_ADS  43 QUERY_LICENSE_ADS  46 QUERY_STORAGE_ADS  50 QUERY_NEGOTIATOR_ADS
    54 QUERY_MULTIPLE_PVT_ADS  56 QUERY_HAD_ADS  58 UPDATE_AD_GENERIC  71 QUERY_GRID_ADS  74 QUERY_GENERIC_ADS
    78 QUERY_ACCOUNTING_ADS  429 GET_HISTORY  442 REQUEST_CLAIM  447 VACATE_ALL_CLAIMS  449 SET_PRIORITY
    451 GET_PRIORITY  452 DAEMONS_OFF_FLEX  453 RESTART  454 DAEMONS_OFF  455 DAEMONS_ON  458 RESET_USAGE
    459 SET_PRIORITYFACTOR  463 GET_RESLIST  465 VACATE_CLAIM  467 DAEMON_OFF  469 DAEMON_ON  479 STORE_CRED
    487 UPDATE_GSI_CRED  499 DELEGATE_GSI_CRED_SCHEDD  509 GET_JOB_CONNECT_INFO  512 DRAIN_JOBS
    513 CANCEL_DRAIN_JOBS  514 GET_PRIORITY_ROLLUP  521 REASSIGN_SLOT  526 EXPORT_JOBS
    527 IMPORT_EXPORTED_JOB_RESULTS  528 UNEXPORT_JOBS  540 QUERY_USERREC_ADS  541 ENABLE_USERREC
    542 DISABLE_USERREC  543 EDIT_USERREC  549 DELETE_USERREC  550 GET_CONTACT_INFO  60004 DC_RECONFIG
    60005 DC_OFF_GRACEFUL  60006 DC_OFF_FAST  60007 DC_CONFIG_VAL  60012 DC_RECONFIG_FULL  60013 DC_FETCH_LOG
    60040 DC_SEC_QUERY  60046 DC_GET_SESSION_TOKEN  60047 DC_START_TOKEN_REQUEST
""")
# From qmgmt_constants.h.
_CALLS = _table("""
    10005 DestroyProc  10008 GetAttributeFloat  10012 DeleteAttribute  10013 GetNextJob  10017 SendSpoolFile
    10019 GetJobByConstraint  10020 GetNextJobByConstraint  10025 SetTimerAttribute
    10026 GetAllJobsByConstraint  10029 SendSpoolFileIfNeeded  10030 SetEffectiveOwner
    10033 GetDirtyAttributes  10035 SetAllowProtectedAttrChanges  10040 SendJobQueueAd
""")


def command_name(number: int) -> str:
    return f"{_COMMANDS[number]} ({number})" if number in _COMMANDS else str(number)


def call_name(number: int) -> str:
    return f"{_CALLS[number]} ({number})" if number in _CALLS else str(number)
