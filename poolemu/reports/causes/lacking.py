"""A job that never matched because the made-up pool lacks something that the real site has.

That may be an attribute, a GPU, a user or an identity. The advice names the options that supply it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from ...emulator import codes, journal
from ...emulator.classads import ads
from ...emulator.classads.ads import Ad
from ...emulator.classads.analysis import when_empty, whole_slots
from ...emulator.classads.supplying import Condition, Supplied, Supplier
from ...emulator.config import gpus
from ...emulator.spec import HostSpec
from ...emulator.world.host import Host
from ...lint import catalog
from ...properties.scenarios.loading.admission import admitting_options, with_identities
from ...properties.scenarios.loading.attributes import as_option, merged
from ...properties.scenarios.loading.sites import with_job_attributes
from ...properties.scenarios.scenario import Scenario
from ..record import Line, Record
from ..trials import Explanation, Quote, Remedy
from ..wording import listing
from .equipment import equip, gpu_command, may_differ, nodes_option

_CONSTRAINT = "NEGOTIATOR_SLOT_CONSTRAINT"
_MOST_HOSTS = 4  # kinds of host that are tried
# The model has a value for these, but a site's hardware may have another.
_HARDWARE = re.compile(r"Arch|OpSys\w*|Microarch|Mips|KFlops|HasFileTransferPluginMethods", re.I)
# HTCondor knows these, and sets them only where the site has the software or the credentials.
_OF_THE_SITE = re.compile(r"(Has|Acct|Accounting|x509|AuthToken|Batch|Cloud|Docker|Singularity)\w+", re.I)
_OF_A_JOB = re.compile(
    r"(Want|Need|Project|Acct|Accounting|Job|x509|AuthToken|Batch|Desired)\w*|\w+Job", re.I
)
_RESOURCE = re.compile(r"(Request|Available|Assigned)\w+|\w*GPUs\w*", re.I)


class _Admitted(NamedTuple):
    """The scenario with the user and the identities that its ALLOW lists name, and the options that give
    them.
    """

    cause: str
    options: list[str]
    scenario: Scenario


def findings(record: Record, job: str) -> Iterator[Explanation]:
    """Yield nothing for a job that was ever matched, or for a pool that a scenario file describes."""
    if not record.scenario.from_options or (job and record.of(journal.Matched, job)):
        return
    admitted = _admitted(record.scenario)
    idle = job and record.jobs[job]["JobStatus"] == codes.IDLE
    supplied = next(_supplied(record, job, admitted), None) if idle else None
    if admitted.options:
        # The other finding's remedy has these options too, since neither helps alone.
        remedy = Remedy(f"If your pool is like that, add {' '.join(admitted.options)}.", admitted.scenario)
        yield Explanation(admitted.cause, () if supplied else (remedy,))
    if supplied:
        yield supplied


def _supplied(record: Record, job: str, admitted: _Admitted) -> Iterator[Explanation]:
    kinds: dict[str, tuple[Host, Ad]] = {}
    for slot in whole_slots(list(record.pool.advertised_slots())):
        host = record.slot_host(slot["Name"])
        kind = host.spec.cpus, host.spec.memory, host.spec.gpus, slot.get("SlotTypeID"), *host.spec.attributes
        kinds.setdefault(repr(kind), (host, when_empty(dict(slot))))
    ways = []
    for host, slot in list(kinds.values())[:_MOST_HOSTS]:
        end = record.outcome.seconds
        config = record.config(host, end, "startd")
        slot, larger, card = equip(record.jobs[job], host.spec, config, slot, record.scenario.epoch + end)
        if (given := _solve(record, job, host, slot)) is not None:
            ways.append((host, list({one.name: one for one in (*card, *given)}.values()), larger))
    if ways:
        host, given, larger = min(ways, key=lambda way: (way[2] is not None, len(way[1])))
        if given or larger:
            yield _finding(record, job, host, given, larger, admitted)


def _solve(record: Record, job: str, host: Host, slot: Ad) -> list[Supplied] | None:
    ad, end = record.jobs[job], record.outcome.seconds
    known = catalog.listed("expressions", "modelled")
    names = [
        *ad,
        *slot,
        *known.values(),
        *catalog.listed("expressions", "not-modelled").values(),
        "True",
        "False",
    ]
    # An attribute whose whole value is one unknown word is a string that lacks its quotes.
    unquoted = {ads.unparse(value).lower() for value in (*ad.values(), *slot.values()) if ads.is_expr(value)}
    unquoted -= {ads.unparse(value).lower() for value in (ad.get("Requirements", ""), slot.get("Start", ""))}

    def choose(clause: Condition, name: str, in_job: bool) -> bool | None:
        lower = name.lower()
        if lower == "owner":
            return None if clause.of_job else True
        if ads.find(slot, name) and may_differ(host.spec, name):
            return False
        if ads.find(ad, name) or ads.find(slot, name):
            return False if _HARDWARE.fullmatch(name) and not ads.find(host.spec.attributes, name) else None
        is_known = lower in map(str.lower, names)
        mistake = (
            lower in unquoted
            or name.upper() in host.spec.settings
            or (not is_known and catalog.nearest(name, names))
        )
        if mistake or _RESOURCE.fullmatch(name) or ads.find(ad, f"Request{name}"):
            return None
        if lower in known and not _OF_THE_SITE.fullmatch(name):
            return None
        if clause.alone or re.search(rf"\b(my|target)\s*\.\s*{name}\b", clause.text, re.I):
            return in_job
        return not clause.of_job and (in_job or bool(_OF_A_JOB.fullmatch(name)))

    conditions = [Condition("MY.Requirements", of_job=True), Condition("MY.Requirements")]
    constraint = record.config(record.pool.manager, end, "negotiator").text(_CONSTRAINT)
    conditions += [Condition(constraint, alone=True)] if constraint else []
    given = Supplier(ad, slot, record.scenario.epoch + end, choose).solve(conditions)
    users = [one.value for one in given or () if one.name.lower() == "owner"]
    sound = all(isinstance(user, str) and re.fullmatch(r"(?!root$|nobody$)\w[\w.-]*", user) for user in users)
    return given if sound else None


def _reader(record: Record, job: str, host: Host, one: Supplied) -> Line | None:
    end = record.outcome.seconds
    if one.reader.alone:
        return record.knob(record.pool.manager, _CONSTRAINT, end, "negotiator")
    if gpus.is_property(one.name) and (asking := gpu_command(record, job, one.reader.text)):
        return asking
    if not one.reader.of_job:
        return record.knob(host, "START", end, "startd")
    written = record.command(job, "Requirements")
    if written and one.name.lower() in written.value.lower():
        return written
    added = record.knob(record.submit_host(job), "APPEND_REQUIREMENTS", end, "submit")
    if one.name.lower() in added.value.lower():
        return added
    implying = (record.command(job, name) for name in ("DockerImage", "ContainerImage", "Universe"))
    return next(filter(None, implying), None)


def _finding(
    record: Record, job: str, host: Host, given: list[Supplied], larger: HostSpec | None, admitted: _Admitted
) -> Explanation:
    user = next((str(one.value) for one in given if one.name.lower() == "owner"), "")
    of_jobs = {one.name: one.value for one in given if one.of_job and one.name.lower() != "owner"}
    of_hosts = {one.name: one.value for one in given if not one.of_job}
    lines = {one.name: _reader(record, job, host, one) for one in given}

    def read(names: Ad) -> str:
        places = [line.place if (line := lines[name]) else "the job's Requirements" for name in names]
        return f"{listing(names, len(names))}, read by {listing(places)}"

    causes = []
    if larger:
        short = [
            name
            for name in ("GPUs", "Cpus", "Memory", "Disk")
            if getattr(larger, name.lower()) > getattr(host.spec, name.lower())
        ]
        causes.append(f"The job requests more {listing(short, len(short))} than the nodes have.")
    made_up = [name for name in of_hosts if _HARDWARE.fullmatch(name) or gpus.is_property(name)]
    if absent := {name: value for name, value in of_hosts.items() if name not in made_up}:
        causes.append(f"No machine has {read(absent)}. Only your own scripts or hardware can give that.")
    if other := {name: value for name, value in of_hosts.items() if name not in absent}:
        causes.append(f"The made-up machines have the wrong {read(other)}.")
    if of_jobs:
        causes.append(f"The job does not have {read(of_jobs)}.")
    if user:
        causes.append(f"START does not take the jobs of {record.jobs[job]['Owner']}, who submits here.")
    options = [
        *admitted.options,
        *([nodes_option(larger)] if larger else []),
        *(as_option("--attribute", *item) for item in of_hosts.items()),
        *(as_option("--job-attribute", *item) for item in of_jobs.items()),
        *[f"--user {user}"] * bool(user),
    ]
    saved = "; or give --machines with a saved `condor_status -long`" * bool(
        not (of_jobs or user or admitted.options)
    )
    scenario = _as_user(admitted.scenario, user) if user else admitted.scenario
    if larger:
        sized = {name: getattr(larger, name) for name in ("cpus", "memory", "disk", "gpus")}
        hosts = (attrs.evolve(spec, **sized) if spec.name == host.name else spec for spec in scenario.hosts)
        scenario = attrs.evolve(scenario, hosts=tuple(hosts))
    variant = attrs.evolve(
        scenario,
        hosts=tuple(
            attrs.evolve(spec, attributes=merged(spec.attributes, of_hosts))
            if "execute" in spec.roles
            else spec
            for spec in scenario.hosts
        ),
        submits={key: with_job_attributes(jobs, of_jobs) for key, jobs in scenario.submits.items()},
    )
    remedy = Remedy(f"If your pool is like that, add {' '.join(options)}{saved}.", variant)
    return Explanation(" ".join(causes), (remedy,), tuple(Quote(line) for line in lines.values() if line))


def _user(scenario: Scenario) -> str:
    return next(iter(next(host for host in scenario.hosts if "submit" in host.roles).users), "")


def _as_user(scenario: Scenario, user: str) -> Scenario:
    old = _user(scenario)
    hosts = (
        attrs.evolve(host, users={user if name == old else name: uid for name, uid in host.users.items()})
        for host in scenario.hosts
    )
    return attrs.evolve(scenario, hosts=tuple(hosts))


def _admitted(scenario: Scenario) -> _Admitted:
    causes, options = [], []
    for origin, refusal, option, value in admitting_options(scenario.hosts, _user(scenario)):
        if option == "--user":
            scenario = _as_user(scenario, value)
        elif option:
            scenario = attrs.evolve(scenario, hosts=with_identities(scenario.hosts, [value]))
        else:
            continue
        who = "user" if option == "--user" else "identity: yours may hold a token for a listed one"
        causes.append(f"At {origin}, {refusal}. That is a made-up {who}.")
        options.append(f"{option} {value}")
    return _Admitted(" ".join(causes), list(dict.fromkeys(options)), scenario)
