"""Knobs of the condor_* commands."""

from .knob import Knob

KNOBS = {
    "TOOL_TIMEOUT_MULTIPLIER": Knob("int", "0"),
}
