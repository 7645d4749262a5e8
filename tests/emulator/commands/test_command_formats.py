"""The query commands print given ads as the real ones do: 25.14 in data/samples, and 25.7 in data/tools."""

import json
import re
from collections import Counter
from typing import ClassVar

import attrs
import pytest
from commanding import open_shell, small_pool
from record_tools import DATA, query_cases

from poolemu.emulator.classads import ads
from poolemu.emulator.classads.evaluation import evaluate, is_true
from poolemu.emulator.daemons.core.daemon import Daemon, command
from poolemu.emulator.jobs import queue_log
from poolemu.emulator.messages import directory, queue

SAMPLES = DATA.parent / "samples"
RECORDED = json.loads((DATA / "queries.json").read_text())["cases"]
NOW = 1798217342


def read_ads(path):
    pairs = ([line.split(" = ", 1) for line in text.splitlines()] for text in path.read_text().split("\n\n"))
    return [{name: literal(text) for name, text in ad} for ad in pairs if ad]


def literal(text):
    return evaluate(ads.expr(text), {}) if text.startswith('"') else ads.expr(text)


def is_named(ad, selection):
    names = {str(ad["ClusterId"]), queue_log.job_id(ad), ad["Owner"]}
    return not (selection.ids or selection.owners) or names & {*selection.ids, *selection.owners}


def serving(**stock):
    """Daemons that answer queries with these ads, and do nothing else."""

    class Stocked(Daemon):
        kind: ClassVar[str]

        @command(queue.QueryJobs, "READ")
        def jobs(self, connection, message):
            wanted, totals = message.selection, {}
            for ad in stock["jobs"]:
                totals.setdefault(f"{ad['Owner']}@example.org", Counter())[ad["JobStatus"]] += 1
            found = [
                ad
                for ad in stock["jobs"]
                if is_named(ad, wanted) and is_true(evaluate(wanted.constraint, ad))
            ]
            connection.send(queue.JobAds(found, totals))

        @command(directory.QueryAds, "READ")
        def others(self, connection, message):
            found = [ad for ad in stock[message.kind] if is_true(evaluate(message.constraint, ad))]
            connection.send(directory.Ads(found))

        @command(directory.GetPriorities, "READ")
        def accounts(self, connection, message):
            connection.send(directory.Ads(stock["accounts"]))

    class Master(Daemon):
        kind = "master"

        def start(self):
            for daemon in served:
                self.host.spawn(daemon.kind, self)

    served = [type(kind, (Stocked,), {"kind": kind}) for kind in ("schedd", "collector", "negotiator")]
    return [Master, *served]


async def printed(line, history=(), **stock):
    async with open_shell(attrs.evolve(small_pool(), epoch=NOW), serving(**stock)) as shell:
        for ad in history:
            shell.pool.host("submit").records(queue_log.HISTORY).append(ad)
        return await shell.out(line)


def as_from_a_file(text):
    """With -jobads the real tool names no schedd, and knows no totals but the query's."""
    text = re.sub(r"-- (Schedd|Jobads): .*", "--", text)
    return re.sub(r"suspended *\n(Total for all users.*\n)?", "suspended\n", text)


def same_widths(text):
    """25.14 widened the column of memory."""
    return re.sub(r"(?<=LoadAv Mem )  |(?<=\.\d{3} )  (?=[ \d]{4} )", "", text)


@pytest.mark.parametrize("line", query_cases())
async def test_output_is_the_real_tools_on_the_same_ads(line):
    files = {"jobs": "queue", "submitter": "submitters"}
    kinds = ("jobs", "history", "slot", "schedd", "submitter", "master")
    text = await printed(line, **{kind: read_ads(DATA / f"{files.get(kind, kind)}.ads") for kind in kinds})
    assert same_widths(as_from_a_file(text)) == as_from_a_file(RECORDED[line])


def sample(name):
    return read_ads(SAMPLES / f"{name}.ad")[0]


@pytest.mark.parametrize("options", ["", "-nobatch", "-hold"])
async def test_condor_q_prints_the_sample_queue(options):
    running, idle = sample("job-running"), sample("job-idle")
    jobs = [running | {"ClusterId": 2}, running, idle, idle | {"ProcId": 1}, sample("job-held")]
    real = (SAMPLES / f"condor_q{options}.txt").read_text()
    assert await printed(f"condor_q {options}", jobs=jobs) == real.replace(":42993", ":9618")


async def test_condor_history_prints_the_sample_job():
    text = await printed("condor_history", [sample("job-completed")])
    assert text == (SAMPLES / "condor_history.txt").read_text()


@pytest.mark.parametrize("options", ["", "-compact"])
async def test_condor_status_prints_the_sample_slots(options):
    slots = [sample(path.stem) for path in sorted(SAMPLES.glob("slot-*.ad"))]
    # The static slots' ads were saved one update before the table was.
    fresher = {"MyCurrentTime": NOW, "TotalLoadAvg": 0.22}
    text = await printed(f"condor_status {options}", slot=[ad | fresher for ad in slots])
    assert text == (SAMPLES / f"condor_status{options}.txt").read_text()


async def test_condor_userprio_prints_the_sample_account():
    account = {
        "Name": "alice@example.org", "Priority": 500.58, "PriorityFactor": 1000.0, "IsAccountingGroup": False,
        "WeightedResourcesUsed": 3.0, "WeightedAccumulatedUsage": 100.0,
        "LastUpdate": NOW, "LastUsageTime": NOW,
    }  # fmt: skip
    text = await printed("condor_userprio", accounts=[account])
    assert text == (SAMPLES / "condor_userprio.txt").read_text()
