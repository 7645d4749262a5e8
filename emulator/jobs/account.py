"""Which account a job runs under on an execute host."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..classads.ads import Ad
from ..config.settings import Config
from ..world.host import NOBODY

# Why a job does not run as its owner: the two hosts have different values of UID_DOMAIN; the submit host's
# name does not end with it; STARTER_ALLOW_RUNAS_OWNER forbids it; or the job has run_as_owner = False.
WhyNotOwner = Literal["other-domain", "untrusted-domain", "forbidden", "declined"]


class SubmitSide(NamedTuple):
    """What the shadow tells the starter of its own host."""

    fqdn: str
    uid_domain: str
    uid: int  # of the job's owner


class Account(NamedTuple):
    user: str
    uid: int | None  # None if the execute host has no such account, so that the job cannot start
    why_not_owner: WhyNotOwner | None

    @property
    def is_owner(self) -> bool:
        return self.why_not_owner is None


def _why_not_owner(job: Ad, submit: SubmitSide, config: Config, uid_domain: str) -> WhyNotOwner | None:
    if submit.uid_domain.lower() != uid_domain.lower():
        return "other-domain"
    if not (config.bool("TRUST_UID_DOMAIN") or submit.fqdn.lower().endswith(uid_domain.lower())):
        return "untrusted-domain"
    if not config.bool("STARTER_ALLOW_RUNAS_OWNER"):
        return "forbidden"
    return "declined" if job.get("RunAsOwner") is False else None


def account_for(
    job: Ad, submit: SubmitSide, config: Config, uid_domain: str, users: Mapping[str, int], slot: str
) -> Account:
    """`config` is the starter's, `uid_domain` and `users` are its host's, and `slot` is as in "slot1_2"."""
    if (why := _why_not_owner(job, submit, config, uid_domain)) is None:
        user, fallback = job["Owner"], submit.uid if config.bool("SOFT_UID_DOMAIN") else None
    else:
        user = config.raw(f"{slot}_USER") or config.text("NOBODY_SLOT_USER") or "nobody"
        fallback = NOBODY if user == "nobody" else None
    return Account(user, users.get(user, fallback), why)
