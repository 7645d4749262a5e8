"""The commands that a step can run: the condor_* commands, mkdir, touch, chmod and useradd."""
