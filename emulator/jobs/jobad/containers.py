"""Container and docker jobs: vanilla jobs that name an image, and need a machine that can run it."""

import posixpath
from collections.abc import Iterator

from ...classads import ads
from ...classads.ads import Ad
from ...config.settings import Config
from .commands import Commands, SubmitError, unquoted
from .transfer import transfer_disabled

_REFUSED = ("instance://", "library://", "shub://")
_PULLED = ("docker://", "oras://")  # by the machine's container runtime


def _kind(image: str) -> tuple[str, str]:
    """Return the job attribute that asks for this kind of image, and the machine attribute that offers it."""
    if image.startswith("docker:"):
        return "WantDockerImage", "HasDockerURL"
    return ("WantSIF", "HasSIF") if image.endswith(".sif") else ("WantSandboxImage", "HasSandboxImage")


def image(commands: Commands, universe: str) -> Ad:
    """Return the attributes that name the job's image. There are none for a job without a container."""
    docker, other = (unquoted(commands.text(name)).strip() for name in ("docker_image", "container_image"))
    if universe == "docker":
        if other:
            raise SubmitError("docker universe does not allow use of container_image.", "container_image")
        if not docker:
            raise SubmitError("docker jobs require a docker_image", "universe")
        return {"WantDocker": True, "DockerImage": ads.string(docker)}
    if universe not in ("vanilla", "5", "container"):
        return {}
    if docker and other:
        raise SubmitError("cannot declare both docker_image and container_image", "container_image")
    if docker:
        return {"WantContainer": True, "WantDockerImage": True, "DockerImage": ads.string(docker)}
    if other.startswith(_REFUSED):
        raise SubmitError(f"'{other}' is not a valid container image", "container_image")
    if other:
        return {"WantContainer": True, _kind(other)[0]: True, "ContainerImage": ads.string(other)}
    if universe == "container":
        raise SubmitError("container jobs require a container_image or docker_image", "universe")
    return {}


def delivery(ad: Ad, config: Config) -> Ad:
    """Return how the image reaches the machine: pulled, on a shared file system, or as an input file."""
    if "WantContainer" not in ad:
        return {}
    path = ad.get("ContainerImage", "")
    if ad.get("TransferContainer") is False or path.startswith(tuple(config.list("CONTAINER_SHARED_FS"))):
        return {"ContainerImageSource": "local"}
    if not path:
        return {}
    scheme, colon, _ = path.partition(":")
    if path.startswith(_PULLED):
        return {"ContainerImageSource": scheme}
    if ad["ShouldTransferFiles"] == "NO":
        raise transfer_disabled('"transfer_input_files"')
    return {
        "TransferInput": ",".join(filter(None, (ad.get("TransferInput"), path))),
        "ContainerImage": posixpath.basename(path.removesuffix("/")),
        "ContainerImageFullPath": path,
        "ContainerImageSource": scheme if colon else "cedar",
    }


def clauses(ad: Ad) -> Iterator[str]:
    """Yield the clauses that a container job's Requirements have in place of the one on OpSys."""
    if ad.get("WantDocker") is True and "DockerImage" in ad:
        yield "TARGET.HasDocker"
        if ad.get("DockerNetworkType", "host") not in ("host", "none", "nat"):
            yield "StringListMember(My.DockerNetworkType, TARGET.DockerNetworks)"
    elif ad.get("WantContainer") is True:
        yield "TARGET.HasContainer"
        yield "TARGET." + _kind("docker:" if "DockerImage" in ad else str(ad.get("ContainerImage")))[1]
