"""The properties that follow a small pool's negotiator and collector step by step."""

from . import access, collector, cycles, priorities, timing  # noqa: F401
