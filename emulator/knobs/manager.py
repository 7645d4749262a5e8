"""Knobs of the master, the collector, the negotiator and authorization."""

from .knob import Knob

KNOBS = {
    "NEGOTIATOR_INTERVAL": Knob("int", "60"),
}
