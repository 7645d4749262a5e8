"""The security handshake that opens each connection (condor_secman.cpp and condor_auth_fs.cpp).

It offers FS authentication alone, with no encryption and no session to resume. The client proves its Unix
account by making a folder that we name, inside a folder that only the pool's owner can enter. No expression
of the client's is parsed before that proof.
"""

import contextlib
import os
import re
import secrets
import stat
from pathlib import Path
from typing import NamedTuple

from ... import codes
from ...classads.ads import Ad
from .cedar import Refusal, Wire

DC_AUTHENTICATE = 60010
_DC_NOP = 60011  # no client sends it, so listing only this in ValidCommands keeps them from resuming
_FS = 4
_MAX_GREETING_BYTES = 1 << 16
_POLICY: Ad = {
    "Enact": "YES",
    "Authentication": "YES",
    "AuthMethodsList": "FS",
    "Encryption": "NO",
    "Integrity": "NO",
    "RemoteVersion": codes.CONDOR_VERSION,
    "SessionDuration": "60",
    "SessionLease": 0,
}


class Greeting(NamedTuple):
    command: int
    alias: str  # the host name in the address that the client dialled, or empty


async def authenticate(wire: Wire, proofs: Path, port: int) -> Greeting:
    """Raise Refusal unless the client runs as the owner of this process. `proofs` is a private folder."""
    message = await wire.receive(_MAX_GREETING_BYTES)
    if message.integer() != DC_AUTHENTICATE:
        raise Refusal("a client skipped authentication; SEC_CLIENT_NEGOTIATION must not be NEVER")
    asked = message.unparsed_ad()
    if not re.fullmatch("[0-9]{1,9}", asked.get("Command", "")):
        raise Refusal("a client's greeting names no command")
    await wire.send(_POLICY)
    if not await wire.receive_integer() & _FS:
        await wire.send(0)
        raise Refusal("poolemu has only FS authentication, which the client does not offer")
    await wire.send(_FS)
    proof = proofs / f"FS_127.0.0.1_{port}_{secrets.token_hex(8)}"
    try:
        await wire.send(str(proof))
        proven = await wire.receive_integer() == 0 and _is_ours(proof)
    finally:
        with contextlib.suppress(OSError):
            proof.rmdir()
    if not proven:
        await wire.send(-1)
        await wire.receive_integer()  # the other methods that the client could try
        await wire.send(0)
        raise Refusal("a client failed FS authentication: only the account that started the pool may use it")
    await wire.send(0)
    await wire.send(0)  # no key follows
    alias = re.search(r"[?&]alias=([\w.-]+)", asked.get("ConnectSinful", ""))
    return Greeting(int(asked["Command"]), alias[1] if alias else "")


def _is_ours(proof: Path) -> bool:
    try:
        status = proof.lstat()
    except OSError:
        return False
    private = stat.S_ISDIR(status.st_mode) and status.st_mode & 0o777 == 0o700
    return private and status.st_uid == os.geteuid()


async def conclude(wire: Wire, identity: str, refusal: str = "") -> None:
    """End the handshake. A client quotes `refusal` in its error message."""
    await wire.send(
        {
            "ReturnCode": refusal or "AUTHORIZED",
            "User": identity,
            "Sid": f"poolemu:{secrets.token_hex(8)}",
            "ValidCommands": str(_DC_NOP),
        }
    )
