"""What a job asks of its GPUs: require_gpus, the gpus_* commands and cuda_version."""

import re

from ...classads import ads
from ...classads.ads import Ad
from ...classads.analysis import operands
from ...classads.evaluation import references
from ...config.settings import Config
from .commands import COMMANDS, Commands, SubmitError, expression, size_in

# Each command, the property that it bounds, and how.
BOUNDS = (
    ("gpus_minimum_capability", "Capability", ">="),
    ("gpus_maximum_capability", "Capability", "<="),
    ("gpus_minimum_memory", "GlobalMemoryMb", ">="),
    ("gpus_minimum_runtime", "MaxSupportedVersion", ">="),
)
GPU_COMMANDS = ("require_gpus", *(command for command, _, _ in BOUNDS))
_VERSION = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?")


def wishes(commands: Commands, config: Config) -> Ad:
    """Return the attributes that GPU_COMMANDS set. Only a job that requests GPUs gets them."""
    ad: Ad = {}
    for name in GPU_COMMANDS:
        if not (text := commands.text(name)):
            continue
        attribute, version = COMMANDS[name].attribute, _VERSION.fullmatch(text)
        if name == "gpus_minimum_memory" and (size := size_in(text, 1024 * 1024)) is not None:
            if text[-1].isdigit() and config.text("SUBMIT_REQUEST_MISSING_UNITS").lower() == "error":
                advice = "megabytes, but must contain a units suffix (i.e K, M, or B)"
                raise SubmitError(f"\nERROR: {name}={text} defaults to {advice}", name)
            ad[attribute] = size
        elif name == "gpus_minimum_runtime" and version and int(version[2] or 0) < 100:
            major, minor = int(version[1]), int(version[2] or 0)
            ad[attribute] = major if version[2] is None and major > 1000 else major * 1000 + minor * 10
        else:
            ad[attribute] = expression(attribute, text, name)
    return ad


def requirement(ad: Ad) -> Ad:
    """Return RequireGPUs, extended by a clause for each gpus_* bound whose property it does not mention."""
    own = ad.get("RequireGPUs")
    named = {found.name.lower() for found in references(own, {})} if own is not None else set()
    clauses = [
        f"{bounded} {operator} {COMMANDS[command].attribute}"
        for command, bounded, operator in BOUNDS
        if COMMANDS[command].attribute in ad and bounded.lower() not in named
    ]
    if not clauses or "RequestGPUs" not in ad:
        return {}
    if own is not None:
        text = ads.unparse(own)
        loose = operands(f"{text} && true")[0] != "&&"
        clauses.insert(0, f"({text})" if loose else text)
    return {"RequireGPUs": expression("RequireGPUs", " && ".join(clauses), "require_gpus")}


def cuda_version(commands: Commands) -> Ad:
    """Return CUDAVersion. HTCondor turns 11.2 into 11002 here, but into 11020 in gpus_minimum_runtime."""
    if "cuda_version" not in commands:
        return {}
    if not (version := _VERSION.fullmatch(commands.text("cuda_version"))):
        problem = "cuda_version must be of the form 'x' or 'x.y', where x and y are positive integers."
        raise SubmitError(problem, "cuda_version")
    major = int(version[1])
    whole = version[2] is None and major >= 1000
    return {"CUDAVersion": major if whole else major * 1000 + int(version[2] or 0) % 100}
