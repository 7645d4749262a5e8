"""The property that a submit is refused, warned of or queued just as the limits, transforms and rules say."""

import contextlib
import re
from collections import Counter

from ....emulator import journal
from ....emulator.classads import ads
from ....emulator.classads.ads import Ad
from ....emulator.classads.evaluation import evaluate, is_true
from ....emulator.config.settings import Config
from ....emulator.jobs import transforms
from ....emulator.journal import JobName
from ....emulator.messages import directory, queue
from ....emulator.world.network import Sent
from ...base import SMALL_RUN_JOBS, Property
from .common import broken, config_of

# What the schedd sets, moves, rounds or protects in a new job's ad.
_SCHEDDS = re.compile(
    r"ClusterId|ProcId|GlobalJobId|Owner|User|JobStatus|EnteredCurrentStatus|Cmd|Iwd|In|Out|Err|UserLog"
    r"|Transfer(Input|Output)\w*|NumHolds\w*|(Image|ResidentSet|Executable)Size|DiskUsage"
)
_NOT_FOLLOWED = re.compile(
    r"random|time|userMap|/|Size|DiskUsage|GlobalJobId|ISCLUSTERAD|LATEMAT|JobStatus", re.I
)


def transformed(ad: Ad, config: Config, now: int) -> Ad | None:
    """Return the ad after the site's transforms, or None if that cannot be told from outside."""
    ad = ad.copy()
    macros = transforms.Macros(config, ad, now)
    for name in config.list("JOB_TRANSFORM_NAMES"):
        text = config.text(f"JOB_TRANSFORM_{name}").strip()
        if name.upper() == "NAMES" or text.startswith("[") or _NOT_FOLLOWED.search(text):
            return None
        try:
            if (rule := transforms.parse(text)).applies_to(ad, now):
                rule.apply(macros, set())
        except (ads.ExpressionError, transforms.TransformError):
            return None
    return ad


def difference(ad: Ad, due: Ad) -> str:
    """Describe the first attribute that a new job should have and has not, if there is one."""
    names = (name for name in due if ad.get(name) != due[name] and not _SCHEDDS.fullmatch(name))
    name = next(names, "")
    return name and f"was queued with {name} = {ad.get(name, 'undefined')}, and not {due[name]}"


def _unmet(ad: Ad, config: Config, now: int) -> list[str] | None:
    """Return the submit requirements that the job fails, or None if one reads more than the job."""
    unmet = []
    for knob in (f"SUBMIT_REQUIREMENT_{name}" for name in config.list("SUBMIT_REQUIREMENT_NAMES")):
        text, result = re.sub(r"\bJOB\.", "TARGET.", config.text(knob)), None
        with contextlib.suppress(ads.ExpressionError):
            plain = not re.search(
                r"\b(MY|SCHEDD)\.|Total|Name|Machine|Max", text, re.I
            ) and not _NOT_FOLLOWED.search(text)
            result = evaluate(ads.expr(text), {}, ad, now) if plain else None
        if result is None:
            return None
        # A requirement that is neither true nor false refuses the job, even if it is a warning.
        unmet += [knob if isinstance(result, int | float) else ""] * (not is_true(result))
    return unmet


class SubmitsAnswered(Property, name="submits-answered", small=True):
    """A submit gets the room, refusal or warning that is due, and its jobs are queued as transformed."""

    def __init__(self) -> None:
        self._users: dict[int, str] = {}  # by line
        self._clusters: dict[int, list[int]] = {}  # by line
        self._due: dict[str, Ad | None] = {}  # by job
        self._jobs: dict[int, list[Ad | None]] = {}  # by line
        self._left: Counter[tuple[str, str]] = Counter()  # by host and owner, since the last advert

    def on_left(self, event: journal.JobLeft) -> None:
        self._left[JobName.parse(event.job).host, event.ad["Owner"]] += 1

    def on_advert(self, sent: Sent[directory.UpdateScheddAd]) -> None:
        self._left = Counter({key: count for key, count in self._left.items() if key[0] != sent.source})

    def on_new(self, sent: Sent[queue.NewCluster]) -> None:
        self._users[sent.line] = sent.identity.partition("@")[0]

    def _room(self, name: str, user: str) -> int:
        host = self.pool.hosts[name]
        jobs, config = self.pool.queue(host) or {}, host.config("schedd")
        # A job that has left counts against its owner until the schedd's next update.
        own = sum(ad["Owner"] == user for ad in jobs.values()) + self._left[name, user]
        in_all = config.int("MAX_JOBS_SUBMITTED") - len(jobs)
        return max(
            0, min(in_all, config.int("MAX_JOBS_PER_OWNER") - own, config.int("MAX_JOBS_PER_SUBMISSION"))
        )

    def on_granted(self, sent: Sent[queue.ClusterGranted]) -> None:
        host, user, granted = sent.source, self._users.get(sent.line, ""), sent.message
        self._clusters.setdefault(sent.line, []).append(granted.cluster)
        jobs, config = self.pool.queue(self.pool.hosts[host]), config_of(self, host)
        if jobs is None or config is None or host in self.observer.troubles.configured_at:
            return
        self.checked()
        room, is_full = self._room(host, user), len(jobs) >= config.int("MAX_JOBS_SUBMITTED")
        if bool(granted.error) != is_full or (not granted.error and granted.room != room):
            broken(
                self,
                host,
                f"gave {user} room for {0 if granted.error else granted.room} jobs, and not {room}",
                sent.at,
                (),
            )

    def on_commit(self, sent: Sent[queue.CommitJobs]) -> None:
        host, user = self.pool.hosts[sent.destination], self._users.pop(sent.line, "")
        clusters, groups = self._clusters.pop(sent.line, []), sent.message.groups
        if len(clusters) != 1 or host.name in self.observer.troubles.configured_at or not groups:
            return
        if "JobMaterializeLimit" in groups[0][0] or sum(len(jobs) for _, jobs in groups) > SMALL_RUN_JOBS:
            return
        self._jobs[sent.line] = []
        for proc, written in enumerate(shared | own for shared, jobs in groups for own in jobs):
            written |= {
                "ClusterId": clusters[0],
                "ProcId": proc,
                "Owner": user,
                "User": f"{user}@{host.uid_domain}",
            }
            due = transformed(written, host.config("schedd"), host.time())
            self._due[str(JobName(host.name, f"{clusters[0]}.{proc}"))] = due
            self._jobs[sent.line].append(due)

    def on_queued(self, event: journal.JobQueued) -> None:
        if (due := self._due.pop(event.job, None)) is not None and "JobMaterializeDate" not in event.ad:
            self.checked()
            if what := difference(event.ad, due):
                broken(self, event.job, what, event.at, {"schedd"})

    def on_committed(self, sent: Sent[queue.Committed]) -> None:
        host, answer, jobs = self.pool.hosts[sent.source], sent.message, self._jobs.pop(sent.line, [None])
        config = host.config("schedd")
        found = [None if ad is None else _unmet(ad, config, host.time()) for ad in jobs]
        if None in found or host.name in self.observer.troubles.configured_at:
            return
        self.checked()
        unmet = [knob for knobs in found for knob in knobs or ()]
        refuses = any(not (knob and config.bool(f"{knob}_IS_WARNING")) for knob in unmet)
        if refuses and not answer.error:
            broken(self, host.name, "took a submit against its submit requirements", sent.at, ())
        elif answer.error:
            if not refuses and jobs and jobs[0] and len(jobs) <= self._room(host.name, jobs[0]["Owner"]):
                broken(self, host.name, "refused a submit that no limit or requirement forbids", sent.at, ())
        elif bool(unmet) != bool(answer.warning):
            broken(self, host.name, f"gave a submit {'no' if unmet else 'a'} warning, wrongly", sent.at, ())
