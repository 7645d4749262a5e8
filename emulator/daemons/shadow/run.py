"""The accounts of one run: the shadow's copy of the job's ad, the changes that the schedd has yet to hear
of, and the events of the user log."""

import functools
from typing import Any

from ... import codes
from ...classads.ads import MARK, MEMORY_USAGE, Ad, string
from ...classads.evaluation import attribute, number
from ...jobs.joblog import log_event
from ...messages.claims import CPU_USE, Reason
from ...world.host import Host

# What a starter's report changes in the job's ad: always, and if the job has grown.
CPU_TIMES = (*CPU_USE, "CumulativeRemoteUserCpu")
MEASURES = (*CPU_TIMES, "ImageSize", "ResidentSetSize", "DiskUsage", "MemoryUsage")
_CHECKPOINT_TIME = "JobLastCheckpointTime"  # the queue is never told of it
_words = functools.lru_cache(maxsize=64)(str.split)  # so that like jobs share one list


class RunAccounts:
    def __init__(self, host: Host, job: str, ad: Ad) -> None:
        self._host, self.job, self.ad = host, job, ad
        self.slot: str = ad["RemoteHost"]
        self.unsent: Ad = {}
        self.sent = self.received = 0  # bytes, as the job sees them
        self._sent_before, self._received_before = number(ad.get("BytesSent")), number(ad.get("BytesRecvd"))
        self._largest = number(ad.get("ResidentSetSize_RAW"))
        self._ran_before_s = number(ad.get("RemoteWallClockTime"))
        self._resources = _words(str(ad["ProvisionedResources"]))

    def set(self, **attributes: Any) -> None:
        self.ad.update(attributes)
        self.unsent.update(attributes)

    def add(self, name: str, amount: float = 1) -> None:
        self.ad[name] = self.unsent[name] = number(self.ad.get(name)) + amount

    def log(self, code: int, /, **data: Any) -> None:
        log_event(self._host, self.job, self.ad, code, data)

    def for_policy(self) -> Ad:
        """Return the ad as the job's policy sees it, with a RemoteWallClockTime that includes this run."""
        since = number(self.ad.get("ShadowBday"))
        return {**self.ad, "RemoteWallClockTime": f"{MARK}{self._ran_before_s} + time() - {since})/"}

    def set_reason(self, kind: str, reason: Reason) -> None:
        """Set HoldReason or VacateReason, as `kind` says, with its code and subcode."""
        names = (f"{kind}Reason", f"{kind}ReasonCode", f"{kind}ReasonSubCode")
        self.set(**dict(zip(names, (string(reason.text), int(reason.code), reason.subcode), strict=True)))

    def transferred(self, sent: int = 0, received: int = 0) -> None:
        self.sent += sent
        self.received += received
        self.set(
            BytesSent=float(self._sent_before + self.sent),
            BytesRecvd=float(self._received_before + self.received),
        )

    def began(self, scratch: str) -> None:
        ad = self.ad
        self.set(JobCurrentStartExecutingDate=self._host.time(), RemoteUserCpu=0.0)
        resources = {name: ad[f"{name}Provisioned"] for name in self._resources}
        self.log(
            codes.EXECUTE, address=ad["StartdIpAddr"], slot=self.slot, scratch=scratch, resources=resources
        )

    def measured(self, attributes: Ad) -> bool:
        """Take in what the starter measured. Return True if anything but the use of CPU has changed."""
        news = {name: value for name, value in attributes.items() if self.ad.get(name) != value}
        if (more_s := news.get("RemoteUserCpu", 0) - number(self.ad.get("RemoteUserCpu"))) > 0:
            self.add("CumulativeRemoteUserCpu", more_s)
        if all(name in CPU_USE for name in news):
            self.set(**news)
            return False
        self.set(**attributes)
        if "MemoryUsage" not in self.ad:
            self.set(MemoryUsage=MEMORY_USAGE)
        if (rss_kib := attributes["ResidentSetSize"]) > self._largest:
            self._largest = rss_kib
            self.log(
                codes.IMAGE_SIZE,
                image_kib=attributes["ImageSize"],
                memory_mib=-(-rss_kib // 1024),
                rss_kib=rss_kib,
            )
        return True

    def suspended(self, suspended: bool) -> None:
        now = self._host.time()
        if suspended:
            self.add("TotalSuspensions")
        else:
            self.add("CumulativeSuspensionTime", now - number(self.ad.get("LastSuspensionTime"), now))
        self.set(
            JobStatus=codes.SUSPENDED if suspended else codes.RUNNING, LastSuspensionTime=now * suspended
        )
        self.ad["EnteredCurrentStatus"] = now
        self.log(codes.JOB_SUSPENDED if suspended else codes.JOB_UNSUSPENDED)

    def set_exit_status(self, status: int) -> None:
        self.set(ExitBySignal=status < 0, **{"ExitSignal" if status < 0 else "ExitCode": abs(status)})

    def exit_status(self) -> int:
        ad = self.ad
        return int(
            -number(ad.get("ExitSignal")) if ad["ExitBySignal"] is True else number(ad.get("ExitCode"))
        )

    def checkpointed(self, status: int, seconds: int) -> None:
        """Count the time up to a committed checkpoint as kept."""
        self.set_exit_status(status)
        self.set(CheckpointNumber=int(number(self.ad.get("CheckpointNumber"), -1)) + 1)
        self.add("CommittedTime", seconds)
        self.ad[_CHECKPOINT_TIME] = self._host.time()

    def commit_time(self) -> None:
        """Count the rest of a completed run as kept."""
        now = self._host.time()
        since = max(number(self.ad.get("JobCurrentStartDate"), now), number(self.ad.get(_CHECKPOINT_TIME)))
        seconds = now - since
        self.add("CommittedTime", seconds)
        self.add("CommittedSlotTime", float(seconds * number(self.ad.get("MachineAttrSlotWeight0"), 1)))

    def _has_begun(self) -> bool:
        return number(self.ad.get("JobCurrentStartExecutingDate")) >= number(
            self.ad.get("JobCurrentStartDate")
        )

    def usage(self) -> dict[str, Any]:
        ad, now = self.ad, self._host.time()
        used = {
            "Cpus": ad.get("CpusUsage"),
            "Disk": ad.get("DiskUsage"),
            "Memory": attribute(ad, "MemoryUsage"),
        }
        began = number(ad.get("JobCurrentStartExecutingDate"))
        return {
            "sent": self.sent,
            "received": self.received,
            "total_sent": int(self._sent_before + self.sent),
            "total_received": int(self._received_before + self.received),
            "cpu_s": int(number(ad.get("RemoteUserCpu"))) if self._has_begun() else 0,
            "total_cpu_s": int(number(ad.get("CumulativeRemoteUserCpu"))),
            "seconds": now - began if self._has_begun() else 0,
            "resources": {
                name: (
                    number(used[name]) if name in used else None,
                    number(attribute(ad, f"Request{name}", now=now)),
                    number(ad[f"{name}Provisioned"]),
                )
                for name in self._resources
            },
        }
