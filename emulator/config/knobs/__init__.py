"""The knobs that the model reads, with HTCondor's defaults under `use security:recommended`.

Reading any other knob is a bug, so this is also the list that `poolemu lint` calls modelled.
"""

from . import execute, lifetime, manager, submit, tools
from .knob import Knob, lookup_in

KNOBS: dict[str, Knob] = {**manager.KNOBS, **submit.KNOBS, **execute.KNOBS, **lifetime.KNOBS, **tools.KNOBS}
lookup = lookup_in(KNOBS)

__all__ = ["KNOBS", "Knob", "lookup"]
