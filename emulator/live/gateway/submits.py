"""A cluster that a client is submitting, from the attributes that it sets to the ads that the schedd gets.

A client sets attributes on the cluster's ad, and on each job's ad those that differ. For late materialization
it sends no job, but a digest: the submit commands, and a queue statement over rows of items. The digest is
expanded here, so that the schedd's factory is given finished ads.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import attrs

from ...classads.ads import Ad
from ...commands.finished_ads import Cluster
from ...config.languages.limits import MAX_JOBS
from ...config.languages.submit import SubmitDocument, SubmitRequest
from ...errors import BadInput
from ...jobs import jobad
from ...jobs.jobad import finished
from . import requests
from .cedar import Refusal
from .relay import Backend

ITEMS_FILE = "poolemu-items"  # the name by which a digest refers to the items that were sent before it
_FACTORY_LINE = re.compile(r"^FACTORY\.(\w+) *=(.*)\n", re.M | re.I)
# A digest leaves out the commands that are the same for every job. These must be known to build the rest.
_CONTEXT = {
    "executable": "Cmd",
    "should_transfer_files": "ShouldTransferFiles",
    "when_to_transfer_output": "WhenToTransferOutput",
}


@attrs.define
class NewCluster:
    number: int
    shared: Ad = attrs.Factory(dict)
    jobs: list[Ad] = attrs.Factory(list)
    digest: str = ""
    items: list[str] = attrs.Factory(list)
    limit: int = 0  # the most jobs that the factory may have in the queue at once
    warnings: list[str] = attrs.Factory(list)

    def new_proc(self) -> int:
        if len(self.jobs) >= MAX_JOBS:
            raise Refusal(f"a cluster has more than the limit of {MAX_JOBS:,} jobs")
        self.jobs.append({})
        return len(self.jobs) - 1

    def own_ad(self, proc: int) -> Ad:
        """Return what was set on a job, or for proc -1, on the cluster."""
        if not -1 <= proc < len(self.jobs):
            raise Refusal(f"job {self.number}.{proc} is not one that this transaction made")
        return self.shared if proc < 0 else self.jobs[proc]

    def finished(self, backend: Backend) -> Cluster:
        """Return the ads for the schedd, and fill in `warnings`. Raises Refusal."""
        shared = self.shared
        try:
            differences = list(self._expanded(backend)) if self.digest else self.jobs
            shared = {"QDate": backend.host.time(), "JobMaterializeLimit": self.limit} | shared
            if not self.digest:
                del shared["JobMaterializeLimit"]
            shared["TotalSubmitProcs"] = len(differences)
            jobs = [finished.vetted(shared | own) for own in differences]
        except (BadInput, jobad.SubmitError, finished.UnusableAd) as error:
            raise Refusal(str(error).strip()) from error
        if not jobs:
            return {"ClusterId": self.number}, []
        self.warnings = finished.not_modelled(jobs[0])
        return finished.factored(self.number, jobs)

    def _expanded(self, backend: Backend) -> Iterator[Ad]:
        """Yield for each job of the digest what differs from the first, whose ad is the cluster's."""
        host, shared = backend.host, self.shared
        factory = {name.lower(): value.strip() for name, value in _FACTORY_LINE.findall(self.digest)}
        folder = factory.get("iwd") or requests.text(shared, "Iwd")
        rows = "".join(f"{row}\n" for row in self.items)
        text = re.sub(rf"{ITEMS_FILE}\s*\Z", lambda _: f"(\n{rows})\n", _FACTORY_LINE.sub("", self.digest))
        request = SubmitRequest(source=text, name="the submit digest", folder=Path(folder), now=host.time())
        site = jobad.Site(host.config("tool"), backend.user, folder, host.filesystem_domain)
        context = {key: value for key, name in _CONTEXT.items() if (value := requests.text(shared, name))}
        first: Ad = {}
        proc = 0
        for group in SubmitDocument(backend.sandbox, request.folder, request).read().groups:
            whole = attrs.evolve(group, commands=context | group.commands)
            common, jobs = jobad.build_group(whole, site, self.number, proc)
            for own in jobs:
                first = first or common | own
                yield jobad.difference(first, common | own)
            proc += len(jobs)
