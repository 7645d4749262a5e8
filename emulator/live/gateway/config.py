"""The config file that points HTCondor's own clients at the gateway, and at nothing else.

Of the pool's settings it passes on only those that shape a job's ad, a tool's output or DAGMan. Any other
could name a real host, or ask for security that the gateway lacks.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from ... import codes
from ...config.knobs import tools
from ...errors import BadInput
from ...world.host import Host
from ..server import COMMANDS
from .relay import address_for

# Environment variables that override the config, and could send a client to a real pool or make it fail.
_OVERRIDE = re.compile(
    r"_CONDOR_(\w+\.)?(\w+_(HOST|ADDRESS|ADDRESS_FILE|AD_FILE)|SCHEDD_NAME|NETWORK_\w+|SEC_\w+|\w*_CONFIG_\w+)"
    r"|CONDOR_(PRIVATE_)?INHERIT",
    re.I,
)


def overrides_in(environment: Mapping[str, str]) -> list[str]:
    """Return the names of the variables that a client of the gateway must not have."""
    return [name for name in environment if _OVERRIDE.fullmatch(name)]


def for_client(environment: Mapping[str, str], config: Path) -> dict[str, str]:
    """Return the variables with which HTCondor's programs reach the gateway that wrote this config."""
    overrides = overrides_in(environment)
    kept = {name: value for name, value in environment.items() if name not in overrides}
    # Run by root, DAGMan looks for the ids before it reads its config.
    return kept | {"CONDOR_CONFIG": str(config)} | ({} if os.getuid() else {"CONDOR_IDS": "0.0"})


def _site_settings(host: Host) -> dict[str, str]:
    config = host.config("tool")
    attributes = config.list("SUBMIT_ATTRS") + config.list("SUBMIT_EXPRS")
    names = [*tools.KNOBS, *(re.sub(r"^(\+|my\.)", "", name, flags=re.I) for name in attributes)]
    names += [name for name in config.settings if name.startswith(("DAGMAN_", "DAGMAN."))]
    found = {name: config.raw(name) for name in names if not _OVERRIDE.fullmatch(f"_CONDOR_{name}")}
    return {name: " ".join(text.splitlines()) for name, text in found.items() if text is not None}


def write_client_config(host: Host, folder: Path, port: int) -> Path:
    """Write the config of a client on this host into a private folder, and return the file."""
    if re.search(r"\n|\$\w*\(", str(folder)):
        raise BadInput(f"HTCondor's config cannot name {folder.parent}; set TMPDIR to another folder")
    local, address_file, path = folder / "local", folder / "schedd_address", folder / "condor_config"
    (local / "log").mkdir(parents=True)
    address_file.write_text(
        f"{address_for(host.fqdn, port)}\n{codes.CONDOR_VERSION}\n{codes.CONDOR_PLATFORM}\n"
    )
    # DAGMan's timers run in real time. By default it would look at its nodes' log every five seconds.
    settings = {"DAGMAN_USER_LOG_SCAN_INTERVAL": "1"} | _site_settings(host)
    settings |= {
        "DAGMAN_DISABLE_PORT": "True",
        "DAGMAN.DAGMAN_DISABLE_PORT": "True",
        "BIN": str(folder / COMMANDS),  # DAGMan runs $(BIN)/condor_rm
        "USER_CONFIG_FILE": "",
        "LOCAL_CONFIG_FILE": "",
        "LOCAL_CONFIG_DIR": "",
        "LOCAL_DIR": str(local),
        "CONDOR_IDS": f"{os.getuid()}.{os.getgid()}",
        "NETWORK_INTERFACE": "127.0.0.1",
        "BIND_ALL_INTERFACES": "False",
        "NETWORK_HOSTNAME": host.fqdn,
        "NO_DNS": "True",
        "DEFAULT_DOMAIN_NAME": host.fqdn.partition(".")[2],
        "CONDOR_HOST": "127.0.0.1",
        "COLLECTOR_HOST": f"127.0.0.1:{port}",
        "SCHEDD_ADDRESS_FILE": str(address_file),
        "SCHEDD_SUPER_ADDRESS_FILE": str(address_file),
        "UID_DOMAIN": host.uid_domain,
        "FILESYSTEM_DOMAIN": host.filesystem_domain,
        "ARCH": str(host.spec.attributes.get("Arch", "X86_64")),
        "OPSYS": str(host.spec.attributes.get("OpSys", "LINUX")),
    }
    path.write_bytes(os.fsencode("".join(f"{name} = {value}\n" for name, value in settings.items())))
    return path
