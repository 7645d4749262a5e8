"""What the config says of one slot: its policy, and the attributes that it advertises."""

import contextlib
import re

from ... import codes
from ...classads import ads
from ...classads.ads import MARK, Ad, Value
from ...classads.evaluation import evaluate, number, reads_clock, references
from ...config.settings import Config
from ...jobs.rule import Rule
from ...messages.claims import CPU_USE
from ...world.host import Host
from .gauges import benchmarks
from .layout import STANDARD, SWAP, Resources

REQUIREMENTS = f"{MARK}Start && WithinResourceLimits)/"
_ADVERTISED = {
    "START": "Start",
    "RANK": "Rank",
    "MAXJOBRETIREMENTTIME": "MaxJobRetirementTime",
    "MACHINEMAXVACATETIME": "MachineMaxVacateTime",
    "SLOT_WEIGHT": "SlotWeight",
}
_BY_UNIVERSE = ("SUSPEND", "CONTINUE", "PREEMPT", "KILL", "WANT_SUSPEND", "WANT_VACATE")
_PRIVATE = (*_BY_UNIVERSE, "WANT_HOLD", "WANT_HOLD_REASON", "WANT_HOLD_SUBCODE", "CLAIM_WORKLIFE")
_JOB_ATTRS = (
    "ImageSize",
    "ExecutableSize",
    "JobUniverse",
    "NiceUser",
    "ResidentSetSize",
    "MemoryUsage",
    "DiskUsage",
)
_PLATFORM: Ad = {
    "MyType": "Machine",
    "TargetType": "Job",
    "Arch": "X86_64",
    "OpSys": "LINUX",
    "OpSysAndVer": "Debian12",
    "OpSysLegacy": "LINUX",
    "OpSysMajorVer": 12,
    "OpSysName": "Debian",
    "OpSysShortName": "Debian",
    "OpSysVer": 1200,
    "Microarch": "x86_64-v4",
    "CondorPlatform": codes.CONDOR_PLATFORM,
    "CondorVersion": codes.CONDOR_VERSION,
    "HasFileTransfer": True,
    "HasFileTransferPluginMethods": "data,file,ftp,http,https,dav,davs,s3,gs,osdf,pelican,stash",
    "HasJobDeferral": True,
    "HasReconnect": True,
    "HasSelfCheckpointTransfers": True,
    "OpSysLongName": "Debian GNU/Linux 12 (bookworm)",
    "UtsnameMachine": "x86_64",
    "UtsnameSysname": "Linux",
    "TimeToLive": 2**31 - 1,
    **{f"has_{flag}": True for flag in "ssse3 sse4_1 sse4_2 avx avx2 avx512f avx512dq".split()},
}
_GAUGES = re.compile(r"LoadAvg|Job(Starts|\w*Preemptions|BusyTime|Duration)", re.I)
_CPU_USE = re.compile("|".join(CPU_USE), re.I)


def machine_ad(host: Host, total: Resources) -> Ad:
    custom = [name for name in total if name not in STANDARD]
    limits = [f"MY.{name} > 0 && TARGET.Request{name} <= MY.{name}" for name in STANDARD if name != SWAP]
    limits += [
        f"(TARGET.Request{name} =?= undefined || MY.{name} >= TARGET.Request{name})" for name in custom
    ]
    ad = {
        **_PLATFORM,
        "Machine": host.fqdn,
        "MyAddress": host.sinful,
        "StartdIpAddr": host.sinful,
        "DaemonStartTime": host.time(),
        "DetectedCpus": host.spec.cpus,
        "DetectedMemory": host.spec.memory,
        "MachineResources": " ".join(["Cpus Memory Disk Swap", *custom]),
        "WithinResourceLimits": f"{MARK}{' && '.join(limits)})/",
        **{f"Total{name}": amount for name, amount in total.items()},
        "TotalCpus": float(total["Cpus"]),
    }
    ad |= benchmarks(host.config("startd"), ad, host.time())
    for name, value in host.spec.attributes.items():
        ads.put(ad, name, value)
    return ad


class Rules:
    """One slot's knobs. SLOT_TYPE_1_START overrides START, and for STARTD_ATTRS SLOT1_NAME overrides NAME."""

    def __init__(self, host: Host, config: Config, slot_type: int, slot_id: int) -> None:
        self._config, self._prefix = config, f"SLOT_TYPE_{slot_type}_"
        self.advertised: Ad = {
            "UidDomain": host.uid_domain,
            "FileSystemDomain": host.filesystem_domain,
            "Rank": 0.0,
        }
        self.private: Ad = {}  # what the policy can refer to, and the collector does not see
        self.by_name: dict[str, Rule] = {}
        self.latches = config.list("STARTD_LATCH_EXPRS")
        self.job_attributes = (*_JOB_ATTRS, *config.list("STARTD_JOB_ATTRS"))
        names = [*config.list("STARTD_ATTRS"), *self.latches]
        for knob in f"{self._prefix}STARTD_ATTRS", f"SLOT{slot_id}_STARTD_ATTRS":
            names += (config.raw(knob) or "").replace(",", " ").split()
        for name in names:
            self._add_attribute(name, slot_id)
        if (checks := config.text("STARTD_HEALTH_EXPRS")).strip("{} "):
            self._add_health(checks)
        for knob, name in _ADVERTISED.items():
            if (rule := self._read(knob)) is not None:
                self.advertised[name] = rule.value
        for knob in _PRIVATE:
            for name in (knob, f"{knob}_VANILLA") if knob in _BY_UNIVERSE else (knob,):
                if (rule := self._read(name)) is not None:
                    self.private[name] = rule.value
        # The attribute is IsOwner, and only under that name can a slot type have its own.
        if (rule := self._read("ISOWNER") or self._read("IS_OWNER", by_type=False)) is not None:
            self.by_name["IS_OWNER"], self.private["IsOwner"] = rule, rule.value
        if "MACHINEMAXVACATETIME" not in self.by_name:
            raise config.refuse("MACHINEMAXVACATETIME", "the startd does not start without it")
        retirement = self.advertised["MaxJobRetirementTime"]
        fixed = not references(retirement, {}) and not reads_clock(retirement, {})
        self.fixed_retirement_s = number(evaluate(retirement, {})) if fixed else None
        self.connected = {
            f"{device}Idle": slot_id <= config.int(f"SLOTS_CONNECTED_TO_{device.upper()}")
            for device in ("Keyboard", "Console")
        }
        self.idle_boost_s = config.int("DISCONNECTED_KEYBOARD_IDLE_BOOST")
        self.request_roundings = {
            name: rule.value
            for name in ("Cpus", "Disk", "Memory")
            if (rule := self._read(f"MODIFY_REQUEST_EXPR_REQUEST{name.upper()}")) is not None
        }
        self.watches_jobs = any(value is not False for value in self.values("PREEMPT", "WANT_SUSPEND"))
        self.watches_owner = self.values("IS_OWNER") != [False]
        # Whether the policy must be asked again as the load, the statistics or a job's CPU time move.
        values = *self.advertised.values(), *(rule.value for rule in self.by_name.values())
        text = " ".join(value for value in values if type(value) is str)
        self.reads_gauges, self.reads_cpu_use = bool(_GAUGES.search(text)), bool(_CPU_USE.search(text))

    def _add_health(self, checks: str) -> None:
        """Advertise STARTD_HEALTH_EXPRS. Like HTCondor, ignore a list that does not parse."""
        with contextlib.suppress(ads.ExpressionError):
            self.advertised |= {
                "HealthExprs": ads.expr(f"{{{checks}}}"),
                "HealthFactor": ads.expr("sum(HealthExprs) / real(size(HealthExprs))"),
                "Healthy": ads.expr(f"min({{{checks}, 1}})"),
            }

    def _add_attribute(self, name: str, slot_id: int) -> None:
        for knob in f"SLOT{slot_id}_{name}", self._prefix + name, name:
            if text := self._config.raw(knob):
                try:
                    ads.put(self.advertised, name, ads.expr(text))
                except ads.ExpressionError as error:
                    raise self._config.refuse(knob, str(error)) from error
                return

    def _read(self, knob: str, by_type: bool = True) -> Rule | None:
        name = self._prefix + knob if by_type and self._config.raw(self._prefix + knob) else knob
        if (value := self._config.expr(name)) is None:
            return None
        rule = self.by_name[knob] = Rule(name, value, self._config.origin(name))
        return rule

    def values(self, *knobs: str) -> list[Value]:
        """The expressions of those of the knobs that are set, and of their `*_VANILLA` forms."""
        names = (name for knob in knobs for name in (knob, f"{knob}_VANILLA"))
        return [self.by_name[name].value for name in names if name in self.by_name]
