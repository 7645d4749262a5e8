"""Config and submit files become resolved values here, once, with one sandbox for all of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from ....emulator.config.languages import jobs_of
from ....emulator.config.languages.config import HostConfig, Inline, Machine, Source
from ....emulator.config.languages.config_reader import ConfigReader
from ....emulator.config.languages.sandbox import Sandbox
from ....emulator.config.languages.submit import SubmitDocument, SubmitFile, SubmitRequest
from ....emulator.spec import HostSpec, Submission
from ....emulator.world.names import address_of, full_name
from ..scenario import Configure
from .admission import with_identities
from .review import Reviewer

USER = "alice"  # who submits, where no scenario says


class Resolver:
    """Reads files and hands them to the reviewer. Messages give their paths from the `base` folder."""

    def __init__(self, sandbox: Sandbox, base: Path, reviewer: Reviewer) -> None:
        self._sandbox, self._base = sandbox, base
        self._reader = ConfigReader(sandbox, base)
        self.reviewer = reviewer
        self._hosts: dict[str, tuple[list[Source], Machine, HostConfig]] = {}
        self._specs: dict[str, HostSpec | None] = {}

    def hosts(
        self, hosts: Sequence[tuple[HostSpec, Sequence[Source]]], made_up: bool = False
    ) -> tuple[HostSpec, ...]:
        """Read each host's config, and return the hosts with their settings.

        If the hosts are `made_up`, the reviewer is not told their sizes.
        """
        manager = next(full_name(host.name) for host, _ in hosts if "manager" in host.roles)
        first_submit_host = next(host for host, _ in hosts if "submit" in host.roles)
        resolved = []
        for number, (host, sources) in enumerate(hosts):
            address = address_of(host, number)
            machine = Machine(full_name(host.name), address, host.cpus, host.memory, manager)
            config = self._read(host.name, list(sources), machine)
            self._specs[host.name] = None if made_up else host
            self.reviewer.add_config(config, host is first_submit_host, self._specs[host.name])
            self.reviewer.add_attributes(host.attributes)
            if any(address in value for value in config.settings.values()):
                host = attrs.evolve(host, address=address)
            resolved.append(attrs.evolve(host, settings=config.settings, origins=config.origins))
        return with_identities(resolved)

    def _read(self, host: str, sources: list[Source], machine: Machine) -> HostConfig:
        config = self._reader.read(sources, machine)
        self._hosts[host] = sources, machine, config
        return config

    def configure(self, step: Configure, file: str, line: int) -> Configure:
        """Return the step with the knobs that it changes.

        Call this for a host's steps in the order in which they are played.
        """
        sources, machine, old = self._hosts[step.host]
        new = self._read(step.host, [*sources, Inline(step.configure, file, line)], machine)
        self.reviewer.add_config(new, host=self._specs[step.host])
        settings = {
            name: value
            for name, value in new.settings.items()
            if (value, new.origins.get(name)) != (old.settings.get(name), old.origins.get(name))
        }
        for name in old.settings:
            if name not in new.settings:
                plain = name.rpartition(".")[2]
                settings[name] = new.settings.get(plain, self._reader.defaults(machine).get(plain, ""))
        origins = {name: new.origins.get(name, f"{file}:{line}") for name in settings}
        return attrs.evolve(step, settings=settings, origins=origins)

    def submit(self, request: SubmitRequest, user: str = USER) -> Submission:
        return jobs_of(self.read_submit(request, user))

    def read_submit(self, request: SubmitRequest, user: str = USER) -> SubmitFile:
        home = f"/home/{user}"
        request = attrs.evolve(
            request, environment={"HOME": home, "PWD": home, "USER": user, "LOGNAME": user}
        )
        file = SubmitDocument(self._sandbox, self._base, request).read()
        self.reviewer.add_submit(file)
        return file

    def defaults(self) -> Mapping[str, str]:
        """Return HTCondor's default value of every knob."""
        return self._reader.defaults(Machine())

    def warnings(self) -> tuple[str, ...]:
        return self.reviewer.warnings(self.defaults)
