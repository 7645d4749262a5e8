"""Queries of the collector, the job queue and the history (condor_query.cpp, dc_schedd.cpp, history.cpp)."""

import itertools
import typing
from collections import Counter
from typing import NamedTuple

from ... import codes
from ...classads import ads
from ...classads.ads import Ad, Value
from ...classads.evaluation import evaluate, is_true
from ...commands.job_tables import counted
from ...messages import Address, directory, queue
from . import requests
from .cedar import Item, Refusal, encode, packets
from .relay import Client, address_for

_COLLECTOR_TIMEOUT_S = 60
_QUERY_ANY, _QUERY_MULTIPLE = 48, 53


class _AdType(NamedTuple):
    kind: str  # as the pool's collector calls it
    option: str  # of condor_status
    names: tuple[str, ...]  # as a query's TargetType


_AD_TYPES = {
    5: _AdType("slot", "-slots", ("machine", "slot")),
    6: _AdType("schedd", "-schedd", ("scheduler",)),
    7: _AdType("master", "-master", ("daemonmaster",)),
    12: _AdType("submitter", "-submitters", ("submitter",)),
    20: _AdType("collector", "-collector", ("collector",)),
    50: _AdType("negotiator", "-negotiator", ("negotiator",)),
    78: _AdType("accounting", "-accounting", ("accounting",)),
}
_KEPT = {number: kept for number, kept in _AD_TYPES.items() if kept.kind in typing.get_args(directory.AdKind)}
COLLECTOR_COMMANDS = (*_KEPT, _QUERY_ANY, _QUERY_MULTIPLE)


def _types_asked(command: int, request: Ad) -> list[tuple[str, _AdType]]:
    """Return each type of ad that a query asks for, with the prefix of the attributes that are for it."""
    names = requests.text(request, "TargetType").replace(",", " ").split()
    if command in _KEPT:
        return [("", _KEPT[command])]
    if command == _QUERY_ANY and [name.lower() for name in names] in ([], ["any"]):
        return [("", kept) for kept in _KEPT.values()]
    by_name = {name: kept for kept in _KEPT.values() for name in kept.names}
    for name in names:
        if name.lower() not in by_name:
            raise Refusal(f"poolemu's collector has no ads of the type {name[:40]}")
    return [(name, by_name[name.lower()]) for name in names]


def _reachable(ad: Ad, port: int) -> Ad:
    """Point the ad's addresses at the gateway. The pool's own are labels, which no client must dial."""
    address = address_for(requests.text(ad, "Machine"), port)
    ad |= {name: address for name in ("MyAddress", "StartdIpAddr", "MasterIpAddr") if name in ad}
    if ad.get("MyType") in ("Scheduler", "Submitter"):
        ad["ScheddIpAddr"] = address
    return {"CondorVersion": codes.CONDOR_VERSION, "CondorPlatform": codes.CONDOR_PLATFORM} | ad


async def query_collector(client: Client) -> None:
    request = await client.wire.receive_ad()
    collector = Address(client.backend.host.names.manager.name, "collector")
    found: list[Ad] = []
    for prefix, wanted in _types_asked(client.command, request):
        constraint_name, projection_name, limit_name = (
            prefix + name if ads.find(request, prefix + name) else name
            for name in ("Requirements", "Projection", "LimitResults")
        )
        constraint = requests.expression(request, constraint_name, True)
        argv = ["condor_status", wanted.option, *requests.constraint_option(constraint)]
        with client.exchange(argv, collector, _COLLECTOR_TIMEOUT_S) as exchange:
            kind = typing.cast(directory.AdKind, wanted.kind)
            answer = await exchange.ask(directory.QueryAds(kind, constraint), directory.Ads)
        some = [
            _reachable(ad, client.port) for ad in answer.ads[: requests.limit(request, limit_name) or None]
        ]
        found += requests.projected(some, request, projection_name)
    items: list[Item] = []
    for ad in found[: requests.limit(request, "LimitResults") or None]:
        items += 1, ad
    await client.wire.send(*items, 0)


async def _refuse_query(client: Client, why: str) -> typing.NoReturn:
    """End a query with the last ad in which a schedd reports an error."""
    await client.wire.send({"Owner": 0, "ErrorCode": 1, "ErrorString": why})
    raise Refusal(why)


async def fetch_jobs(client: Client, selection: queue.Selection, timeout_s: float | None) -> queue.JobAds:
    """Ask the client's schedd for the jobs in its queue."""
    named = [*selection.ids, *selection.owners] or ["-allusers"]
    argv = ["condor_q", *named, *requests.constraint_option(selection.constraint), "-totals"]
    with client.with_schedd(argv, timeout_s) as exchange:
        return await exchange.ask(queue.QueryJobs(selection), queue.JobAds)


async def query_jobs(client: Client) -> None:
    request = await client.wire.receive_ad()
    for name, what in (
        ("QueryDefaultAutocluster", "autoclusters"),
        ("ProjectionIsGroupBy", "grouping"),
        ("NoProcAds", "cluster and jobset ads"),
    ):
        if requests.flag(request, name):
            await _refuse_query(client, f"poolemu's job queries do not have {what}")
    mine = requests.text(request, "MyJobs").lower() not in ("", "true")
    constraint = requests.expression(request, "Requirements", True)
    selection = queue.Selection(owners=(client.backend.user,) if mine else (), constraint=constraint)
    answer = await fetch_jobs(client, selection, client.timeout_s)
    jobs = answer.ads[: requests.limit(request, "LimitResults")]
    now = client.backend.host.time()
    tallies = {
        "": Counter(ad["JobStatus"] for ad in jobs),
        "Allusers": sum(map(Counter, answer.totals.values()), Counter[int]()),
        **({"My": Counter(answer.totals.get(client.identity, {}))} if mine else {}),
    }
    summary: Ad = {"Owner": 0, "MyType": "Summary", "ServerTime": now}
    for prefix, states in tallies.items():
        summary |= {prefix + name: count for name, count in counted(states).items()}
    if mine:
        summary["MyName"] = client.identity
    stamp = {"ServerTime": now} if requests.flag(request, "SendServerTime") else {}
    shown = [] if requests.flag(request, "SummaryOnly") else requests.projected(jobs, request)
    await client.wire.send_raw(b"".join(packets(encode(ad | stamp)) for ad in (*shown, summary)))


async def query_history(client: Client) -> None:
    request = await client.wire.receive_ad()
    source = requests.text(request, "HistoryRecordSource")
    if source.upper() not in ("", "SCHEDD", "JOB"):
        await _refuse_query(client, f"poolemu keeps the history of jobs only, not of {source[:40]}")
    constraint = requests.expression(request, "Requirements", True)
    since = requests.expression(request, "Since", False)
    scan_limit = requests.limit(request, "ScanLimit")
    # Where the scan stops depends on jobs that the constraint rejects, so the schedd must then send them all.
    sent = constraint if since is False and scan_limit is None else True
    argv = [
        "condor_history",
        "-name",
        client.schedd.fqdn,
        *requests.constraint_option(constraint),
        "-limit",
        "1",
    ]
    with client.exchange(argv, Address(client.schedd.name, "schedd"), None) as exchange:
        past = (await exchange.ask(queue.QueryJobs(queue.Selection(constraint=sent), True), queue.JobAds)).ads

    def holds(value: Value, ad: Ad) -> bool:
        return is_true(evaluate(value, ad, now=client.backend.host.time()))

    in_order = past[::-1] if requests.flag(request, "HistoryReadForwards") else past
    scanned = itertools.takewhile(lambda ad: not holds(since, ad), in_order[:scan_limit])
    found = [ad for ad in scanned if holds(constraint, ad)][: requests.limit(request, "NumJobMatches")]
    last = {"Owner": 0, "NumJobMatches": len(found), "MalformedAds": False, "AdCount": len(past)}
    await client.wire.send(*requests.projected(found, request), last)
