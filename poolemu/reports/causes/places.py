"""Explains file errors: which user a job runs as on a node, and where its files really are."""

import errno
import math
import posixpath
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import attrs

from ...emulator import codes, journal
from ...emulator.jobs.account import Account, SubmitSide, account_for
from ...emulator.pool import Pool
from ...emulator.text import count
from ...emulator.world.files import ModelFiles
from ...emulator.world.host import NOBODY, Host
from ...emulator.world.programs import NULL
from ...properties.scenarios.scenario import Run
from ..record import SETBACKS, Record
from ..trials import Explanation, Quote, Remedy, with_commands, with_knobs
from ..wording import listing

_ENTER, _WRITE, _READ = 1, 2, 4
_FILES = {"Iwd": _ENTER, "Out": _WRITE, "Err": _WRITE, "UserLog": _WRITE, "In": _READ, "Cmd": _READ}
_VERBS = {_ENTER: "enter", _WRITE: "write", _READ: "read"}
Needs = list[tuple[str, int]]  # paths, each with the permission that the job needs


class Barrier(NamedTuple):
    """The file or folder whose mode stops a user."""

    path: str
    owner: str
    mode: int
    verb: str


def findings(record: Record, job: str) -> Iterator[Explanation]:
    yield from _stranded_output(record, job)
    failures = record.logged(job, codes.REMOTE_ERROR, *SETBACKS)
    if not failures:
        return
    starts = [event.at for event in record.of(journal.ProgramStarted, job)]
    visits = record.visits(job)
    ends = [at for at, _ in visits[1:]] + [math.inf]
    false_starts = [
        (at, node)
        for (at, node), end in zip(visits, ends, strict=False)
        if any(at <= failure.at < end for failure in failures) and not any(at <= t < end for t in starts)
    ]
    on_node = list(_on_node(record, job, false_starts)) if false_starts else []
    yield from on_node
    denials = [event for event in record.of(journal.FileFailed, job) if event.errno == errno.EACCES]
    if denials and not on_node:
        submit, owner = record.submit_host(job), record.jobs[job]["Owner"]
        needs = _needs_for(record, job, denials[-1:])
        yield from _denied(record, job, submit, owner, submit.users.get(owner, NOBODY), denials[-1].at, needs)


def _needs_for(record: Record, job: str, failures: list[journal.FileFailed]) -> Needs:
    """Return the job's paths that failed, or that are folders above one that did, the deepest first."""
    paths = [(record.path(job, attribute), bits) for attribute, bits in _FILES.items()]
    failed = [PurePosixPath(posixpath.normpath(event.path)) for event in failures]
    needs = [need for need in paths if need[0] != NULL and any(p.is_relative_to(need[0]) for p in failed)]
    return sorted(needs, key=lambda need: -len(need[0]))


def _domain(record: Record, host: Host, knob: str, at: float) -> Quote:
    line = record.knob(host, knob, at)
    return Quote(line._replace(value=line.value or host.fqdn), where=host.name)


def _on_node(record: Record, job: str, false_starts: list[tuple[float, Host]]) -> Iterator[Explanation]:
    at, node = false_starts[-1]
    nodes = list(dict.fromkeys(host for _, host in false_starts))
    submit, owner = record.submit_host(job), record.jobs[job]["Owner"]
    ours, theirs = (_domain(record, host, "UID_DOMAIN", at) for host in (submit, node))
    uid = submit.users.get(owner, NOBODY)
    peers = _nodes(record)
    names = listing(host.name for host in nodes)
    account = _account(record, job, node, at, SubmitSide(submit.fqdn, ours.line.value, uid))
    if account.uid is None and account.is_owner:
        lacking = [host for host in peers if owner not in host.spec.users]
        yield _missing_account(record, owner, uid, names, lacking, theirs)
        return
    if account.uid is None:
        yield _missing_slot_user(record, account.user, names, nodes)
        return
    failed = [event for event in record.of(journal.FileFailed, job) if event.at >= at]
    needs = [*_needs_for(record, job, failed), (node.execute_dir, _ENTER)]
    runs_as = f"so the job runs as the user {account.user}, not as {owner}."
    for denial in _denied(record, job, node, account.user, account.uid, at, needs):
        if account.is_owner:
            yield denial
            continue
        if account.why_not_owner in ("forbidden", "declined"):
            cause, remedy, quotes = _refused_owner(record, job, node, at, account)
            yield Explanation(f"{cause}, {runs_as} {denial.cause}", (remedy, *denial.remedies), quotes)
            continue
        star = " (a * there is no wildcard)" if "*" in ours.line.value + theirs.line.value else ""
        equal = account.why_not_owner == "untrusted-domain"
        mismatch = f"is not the end of the name {submit.fqdn}" if equal else "is not the submit host's"
        cause = f"UID_DOMAIN on {names} {mismatch}{star}, {runs_as}"
        same = with_knobs(record, [*peers, submit], {"UID_DOMAIN": _common_domain(ours.line.value, submit)})
        strangers = [host.name for host in peers if owner not in host.spec.users]
        hosts = [
            attrs.evolve(host, users={owner: uid} | host.users) if host.name in strangers else host
            for host in same.hosts
        ]
        text = f"Set UID_DOMAIN = {_common_domain(ours.line.value, submit)} on the submit host and the nodes"
        text += f", and give {owner} an account on {listing(strangers)}." if strangers else "."
        remedies = [Remedy(text, attrs.evolve(same, hosts=tuple(hosts))), *denial.remedies]
        if node.execute_dir not in denial.cause:
            remedies.append(_transfer(record, job))
        yield Explanation(f"{cause} {denial.cause}", tuple(remedies), (ours, theirs))


def _account(record: Record, job: str, node: Host, at: float, submit: SubmitSide) -> Account:
    """Return the account that the starter chose when the job came to the node at that time."""
    slot = next(event.slot for event in record.of(journal.SlotChanged, job) if event.at == at)
    (users,) = record.revisit([at], lambda pool: dict(pool.host(node.name).users))
    config, domain = record.config(node, at, "starter"), _domain(record, node, "UID_DOMAIN", at).line.value
    return account_for(record.jobs[job], submit, config, domain, users, slot.partition("@")[0])


def _refused_owner(
    record: Record, job: str, node: Host, at: float, account: Account
) -> tuple[str, Remedy, tuple[Quote, ...]]:
    """Explain a job that may not run as its owner although the node trusts its UID_DOMAIN."""
    if account.why_not_owner == "declined":
        line = record.command(job, "RunAsOwner")
        remedy = Remedy("Set run_as_owner = True.", with_commands(record, job, {"run_as_owner": "True"}))
        return "The job has run_as_owner = False", remedy, (Quote(line),) if line else ()
    knob = "STARTER_ALLOW_RUNAS_OWNER"
    remedy = Remedy(f"Set {knob} = True on the nodes.", with_knobs(record, _nodes(record), {knob: "True"}))
    return f"{knob} is false on {node.name}", remedy, (Quote(record.knob(node, knob, at), where=node.name),)


def _nodes(record: Record) -> list[Host]:
    return [host for host in record.pool.hosts.values() if "execute" in host.spec.roles]


def _missing_slot_user(record: Record, user: str, names: str, nodes: list[Host]) -> Explanation:
    cause = (
        f"The job is to run as the slot's user {user}, who has no account on {names}, and so cannot start. "
        "HTCondor does not hold such a job, but sends it out again."
    )
    uid = 1 + max(uid for host in record.pool.hosts.values() for uid in (999, *host.spec.users.values()))
    hosts = tuple(
        attrs.evolve(host.spec, users={user: uid} | host.spec.users) if host in nodes else host.spec
        for host in record.pool.hosts.values()
    )
    add = Remedy(f"Add the account on {names}: useradd {user}.", attrs.evolve(record.scenario, hosts=hosts))
    return Explanation(cause, (add,))


def _common_domain(domain: str, submit: Host) -> str:
    """A node trusts a UID_DOMAIN only if the submit host's name ends with it."""
    fits = submit.fqdn.lower().endswith(domain.lower()) and domain != submit.fqdn
    return domain if fits else submit.fqdn.partition(".")[2]


def _missing_account(
    record: Record, owner: str, uid: int, names: str, lacking: list[Host], domain: Quote
) -> Explanation:
    cause = (
        f"{owner} has no account on {names}. The UID_DOMAIN there is the submit host's, so the job must run "
        f"as {owner}, and cannot start. HTCondor does not hold such a job, but sends it out again."
    )
    hosts = tuple(
        attrs.evolve(host.spec, users={owner: uid} | host.spec.users) if host in lacking else host.spec
        for host in record.pool.hosts.values()
    )
    where = listing(host.name for host in lacking)
    add = Remedy(
        f"Add the account on {where}: useradd -u {uid} {owner}.", attrs.evolve(record.scenario, hosts=hosts)
    )
    soft = Remedy(
        "Set SOFT_UID_DOMAIN = True on the nodes, to run jobs under their uid without an account.",
        with_knobs(record, record.pool.hosts.values(), {"SOFT_UID_DOMAIN": "True"}),
    )
    return Explanation(cause, (add, soft) if lacking else (soft,), (domain,))


def _barrier(pool: Pool, host: Host, uid: int, needs: Needs) -> Barrier | None:
    files = host.files
    assert isinstance(files, ModelFiles)
    for target, wanted in needs:
        if wanted == _WRITE and not files.exists(target):
            target = posixpath.dirname(target)
        parts = target.split("/")
        for depth in range(2, len(parts) + 1):
            path = "/".join(parts[:depth])
            if uid == 0 or (found := files.stat(path)) is None:
                break
            owner, mode = found
            bits = wanted if path == target else _ENTER
            shifted = bits << 6 if owner == uid else bits
            if not mode & shifted:
                users = {**pool.submit_hosts[0].users, **host.users}
                name = next((name for name in users if users[name] == owner), f"uid {owner}")
                verb = "write in" if bits == _WRITE and files.is_dir(path) else _VERBS[bits]
                return Barrier(path, name, mode, verb)
    return None


def _denied(
    record: Record, job: str, host: Host, user: str, uid: int, at: float, needs: Needs
) -> Iterator[Explanation]:
    names = [other.name for other in record.pool.hosts.values() if other.spec.roles == host.spec.roles]
    (barriers,) = record.revisit(
        [at],
        lambda pool: {
            n: _barrier(pool, pool.host(n), pool.host(n).users.get(user, uid), needs) for n in names
        },
    )
    if (barrier := barriers[host.name]) is None:
        return
    alike = [name for name in names if barriers[name] == barrier]
    who = "that user" if user == "nobody" else user
    role = {
        record.path(job, "Iwd"): ", the job's initial directory",
        record.path(job, "Out"): ", the job's output file",
        host.execute_dir: ", under which every job's program is started",
    }.get(barrier.path, "")
    cause = (
        f"On {listing(alike)}, {who} cannot {barrier.verb} {barrier.path}{role}: it belongs to "
        f"{barrier.owner} and has mode {barrier.mode:03o}."
    )
    steps = list(record.scenario.steps)
    touched = [
        number
        for number, step in enumerate(steps)
        if isinstance(step, Run) and step.at <= at and barrier.path in _paths(record, step)
    ]
    if touched and isinstance(last := steps[touched[-1]], Run) and last.run.startswith("chmod"):
        cause += f" `{last.run}` made it so."
    remedies, line = [], record.command(job, "Iwd")
    owner = record.jobs[job]["Owner"]
    in_the_way = line and f"{record.path(job, 'Iwd')}/".startswith(f"{barrier.path}/")
    if line and in_the_way and barrier.owner != owner:
        text = f"Keep the job in a folder of {owner}'s own{line.at}: {line.name} = {host.home(owner)}."
        remedies.append(Remedy(text, with_commands(record, job, {line.name: host.home(owner)})))
    if barrier.verb == "enter":
        command = shlex.join(["chmod", f"{barrier.mode | 0o755:03o}", barrier.path])
        place, when = (touched[-1] + 1, steps[touched[-1]].at) if touched else (0, 0)
        steps[place:place] = [Run(when, command, name, "root") for name in alike]
        text = f"Open the folder: `{command}` on {listing(alike)}"
        if record.jobs[job]["JobStatus"] == codes.HELD:
            text += f", and condor_release {record.label(job)}"
        remedies.append(Remedy(f"{text}.", attrs.evolve(record.scenario, steps=tuple(steps))))
    yield Explanation(cause, tuple(remedies), (Quote(line),) if line and in_the_way else ())


def _paths(record: Record, step: Run) -> list[str]:
    host = record.pool.host(step.host) if step.host else record.pool.submit_hosts[0]
    cwd = step.cwd or host.home(step.user or next(iter(host.spec.users), "root"))
    return [posixpath.normpath(posixpath.join(cwd, word)) for word in shlex.split(step.run)[1:]]


def _transfer(record: Record, job: str) -> Remedy:
    line = record.command(job, "ShouldTransferFiles")
    where = f"at {line.origin}" if line and line.origin else "in the submit file"
    return Remedy(
        f"Have HTCondor carry the files: should_transfer_files = YES {where}.",
        with_commands(record, job, {"should_transfer_files": "YES"}),
    )


def _stranded_output(record: Record, job: str) -> Iterator[Explanation]:
    submit = record.submit_host(job)
    assert isinstance(submit.files, ModelFiles)
    exits = record.of(journal.ProgramExited, job)
    if not exits or record.jobs[job]["JobStatus"] != codes.COMPLETED:
        return
    last, node = exits[-1], record.pool.host(exits[-1].host)
    for attribute, written in ("Out", last.stdout), ("Err", last.stderr):
        path, data = record.path(job, attribute), last.written.get(written)
        here = submit.files.peek(path)
        if not data or path == NULL or (here and here.data):
            continue
        size = count(len(data), "byte")
        if written != path:
            yield Explanation(
                f"The program wrote {size} on {node.name}, which never reached {path}. The job was recorded "
                "as completed all the same."
            )
            return
        assert isinstance(node.files, ModelFiles)
        if not ((there := node.files.peek(path)) and there.data):
            continue  # the path is shared, and something else emptied the file
        line = record.command(job, attribute)
        quotes = [
            _domain(record, node, "FILESYSTEM_DOMAIN", last.at)._replace(
                where=f"{node.name} as on {submit.name}"
            )
        ]
        quotes += [Quote(found) for found in (line, record.command(job, "ShouldTransferFiles")) if found]
        shared = listing(node.spec.mounts)
        cause = (
            f"{node.name} has the submit host's FILESYSTEM_DOMAIN, which promises that they share their "
            f"files, so nothing was transferred. But {posixpath.dirname(path)} is local to each"
            f"{f' (only {shared} is shared)' if shared else ''}: the {size} are in {path} on {node.name}."
        )
        remedies = [_transfer(record, job)]
        if line and shared:
            name = posixpath.basename(line.value)
            text = f"Write to a shared folder: {line.name} = {name} at {line.origin}."
            remedies.append(Remedy(text, with_commands(record, job, {line.name: name})))
        yield Explanation(cause, tuple(remedies), tuple(quotes))
        return
