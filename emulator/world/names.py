"""The pool's name service: what any process can look up about another host without asking it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..classads.ads import Ad
from ..errors import BadInput
from ..journal import JobName
from ..spec import DOMAIN, HostSpec, Role

_PORT = 9618


class HostName(NamedTuple):
    """A host as others know it. It leads to none of that host's processes or files."""

    name: str  # as in the scenario
    fqdn: str
    address: str
    roles: tuple[Role, ...]

    @property
    def sinful(self) -> str:
        """The host's address as HTCondor writes it."""
        return f"<{self.address}:{_PORT}?addrs={self.address}-{_PORT}&alias={self.fqdn}>"


def full_name(name: str) -> str:
    return name if "." in name else f"{name}.{DOMAIN}"


def address_of(host: HostSpec, number: int) -> str:
    """The host's own address, or one that is made up from its place in the pool."""
    return host.address or f"127.1.{number // 250}.{number % 250 + 1}"


class NameService:
    def __init__(self, hosts: Sequence[HostSpec]) -> None:
        self._by_name = {
            host.name: HostName(host.name, full_name(host.name), address_of(host, number), host.roles)
            for number, host in enumerate(hosts)
        }
        self._by_fqdn = {host.fqdn: host for host in self._by_name.values()}
        managers = [host for host in self._by_name.values() if "manager" in host.roles]
        if len(managers) != 1 or not any("submit" in host.roles for host in hosts):
            raise BadInput("a pool needs exactly one host with the role manager, and one or more with submit")
        self.manager = managers[0]

    def find(self, name: str) -> HostName:
        """Look a host up by its name in the scenario, or by its full name. Raises BadInput."""
        host = self._by_name.get(name) or self._by_fqdn.get(name)
        if host is None:
            raise BadInput(f"the pool has no host {name!r}; it has {', '.join(list(self._by_name)[:10])}")
        return host

    def job_name(self, ad: Ad) -> str:
        """Return the name by which the journal knows the job."""
        schedd, job, _ = ad["GlobalJobId"].split("#")
        return JobName.text(self._by_fqdn[schedd].name, job)
