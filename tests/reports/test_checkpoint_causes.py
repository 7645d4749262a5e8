"""`why` names what is wrong with a job's checkpoints, and tries the change that it advises."""

import pytest
from explaining import poolemu, site

DECLARED = "checkpoint_exit_code = 85\n"


@pytest.mark.parametrize(
    ("config", "submit", "cause", "change"),
    [
        ("", "", "has no checkpoint_exit_code", "Add checkpoint_exit_code = 85"),
        ("", f"{DECLARED}transfer_checkpoint_files = state", "lacked state", "files = progress"),
        ("CLAIM_WORKLIFE = 0", DECLARED, "requeued after a checkpoint", "CHECK_REACTIVATE_AFTER_CHECKPOINT"),
    ],
)
def test_why_explains_a_checkpoint_that_went_wrong(tmp_path, config, submit, cause, change):
    scenario = site(tmp_path, config, submit, program="seconds = 20\ncheckpoint_every = 10")
    said = poolemu("why", scenario, "1.0")
    assert cause in said["Cause"]
    assert change in said["Change"] and "Tried: job 1.0 completed" in said["Change"]
