"""Which account a job runs under on an execute host."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..classads.ads import Ad
from ..classads.evaluation import NO_AD, evaluate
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
    is_local: bool = False  # it is the execute host itself


class Account(NamedTuple):
    user: str
    uid: int | None  # None if the execute host has no such account, so that the job cannot start
    why_not_owner: WhyNotOwner | None

    @property
    def is_owner(self) -> bool:
        return self.why_not_owner is None


def allows_owner(job: Ad, config: Config) -> bool | None:
    """Evaluate STARTER_ALLOW_RUNAS_OWNER, with the job as TARGET. None means that it gives no truth value."""
    rule = config.expr("STARTER_ALLOW_RUNAS_OWNER")
    result = True if rule is None else evaluate(rule, NO_AD, job)
    return bool(result) if isinstance(result, int | float) else None


def _is_trusted(submit: SubmitSide, config: Config) -> bool:
    if config.bool("TRUST_UID_DOMAIN") or (submit.is_local and config.bool("TRUST_LOCAL_UID_DOMAIN")):
        return True
    return f".{submit.fqdn}".lower().endswith("." + submit.uid_domain.lower().removeprefix("."))


def _why_not_owner(job: Ad, submit: SubmitSide, config: Config, uid_domain: str) -> WhyNotOwner | None:
    if submit.uid_domain.lower() != uid_domain.lower():
        return "other-domain"
    if not _is_trusted(submit, config):
        return "untrusted-domain"
    if not allows_owner(job, config):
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
        user = "nobody" if user == "root" else user
        fallback = NOBODY if user == "nobody" else None
    return Account(user, users.get(user, fallback), why)
