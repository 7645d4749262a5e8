"""Knobs that start, drain and stop daemons: those of the defrag daemon, and of a daemon's own shutdown."""

from .knob import Knob

_WHOLE = "Cpus == TotalSlotCpus"

KNOBS = {
    "DEFRAG_NAME": Knob("text"),
    "DEFRAG_INTERVAL": Knob("int", "600"),
    "DEFRAG_UPDATE_INTERVAL": Knob("int", "300"),
    "DEFRAG_DRAINING_MACHINES_PER_HOUR": Knob("float", "0"),
    "DEFRAG_MAX_CONCURRENT_DRAINING": Knob("int", "-1"),
    "DEFRAG_MAX_WHOLE_MACHINES": Knob("int", "-1"),
    "DEFRAG_REQUIREMENTS": Knob("expr"),
    "DEFRAG_WHOLE_MACHINE_EXPR": Knob("expr", _WHOLE),
    "DEFRAG_CANCEL_REQUIREMENTS": Knob("expr", _WHOLE),  # by default, whatever the knob above is
    "DEFRAG_RANK": Knob("expr", "-ExpectedMachineGracefulDrainingBadput"),
    "DEFRAG_DRAINING_SCHEDULE": Knob("text", "graceful", fallback="graceful"),
    "DEFRAG_DRAINING_START_EXPR": Knob("expr", "FALSE"),
    "STARTD_NOCLAIM_SHUTDOWN": Knob("int", "0"),
    "DAEMON_SHUTDOWN": Knob("expr"),
    "DAEMON_SHUTDOWN_FAST": Knob("expr"),
    "NEGOTIATOR_UPDATE_INTERVAL": Knob("int", "300"),
    "COLLECTOR_UPDATE_INTERVAL": Knob("int", "900"),
    "MAX_TIME_SKIP": Knob("int", "1200"),
}
