"""The tree of accounting groups that GROUP_NAMES and the GROUP_* knobs define."""

from collections.abc import Iterator

import attrs

from .settings import Config

ROOT = "<none>"
_MOST_STATIC = 2**31 - 1


@attrs.define(eq=False)
class Group:
    name: str
    parent: "Group | None" = None
    quota: float = 0  # slot weight if it is static, and otherwise a fraction of the parent's quota
    static: bool = False
    accepts_surplus: bool = True
    autoregroup: bool = False  # in the root: whether any group has it
    children: dict[str, "Group"] = attrs.Factory(dict)  # by the last part of the name, in lower case

    @property
    def knob(self) -> str:
        """The knob that sets the group's quota, or would."""
        return f"GROUP_QUOTA_{'' if self.static or not self.quota else 'DYNAMIC_'}{self.name}"

    def lineage(self) -> Iterator["Group"]:
        """The group, its parent, and so on up to the root."""
        yield self
        if self.parent is not None:
            yield from self.parent.lineage()


class Groups:
    """Use `config.derived(Groups)`. Raises BadInput for a quota at which the real negotiator exits."""

    def __init__(self, config: Config) -> None:
        self.root = Group(ROOT, autoregroup=config.bool("GROUP_AUTOREGROUP"))
        self._of_submitter: dict[str, Group] = {}
        for name in sorted(config.list("GROUP_NAMES"), key=str.lower):
            *above, last = name.lower().split(".")
            parent = self._deepest(above)
            # HTCondor ignores a group whose parent is not listed, and the second of two with one name.
            if name != ROOT and len([*parent.lineage()]) == len(above) + 1 and last not in parent.children:
                parent.children[last] = _read(config, name, parent)
        self.all = [self.root]  # breadth first
        for group in self.all:
            self.all += group.children.values()
        self.root.autoregroup = any(group.autoregroup for group in self.all)
        self.any_accepts_surplus = config.bool("GROUP_ACCEPT_SURPLUS") or any(
            group.accepts_surplus for group in self.all[1:]
        )

    @property
    def defined(self) -> bool:
        return bool(self.root.children)

    def _deepest(self, path: list[str]) -> Group:
        group = self.root
        for part in path:
            if part not in group.children:
                break
            group = group.children[part]
        return group

    def of(self, submitter: str) -> Group:
        """The group of "physics.cms.alice@example.org": physics.cms, or else physics, or else the root."""
        if submitter not in self._of_submitter:
            path = submitter.rpartition("@")[0].lower().split(".")[:-1]
            self._of_submitter[submitter] = self._deepest(path)
        return self._of_submitter[submitter]


def _read(config: Config, name: str, parent: Group) -> Group:
    static = bool(config.text(f"GROUP_QUOTA_{name}"))
    knob, most = (f"GROUP_QUOTA_{name}", _MOST_STATIC) if static else (f"GROUP_QUOTA_DYNAMIC_{name}", 1)
    if not 0 <= (quota := config.float(knob)) <= most:
        raise config.refuse(knob, f"{quota:g} is not between 0 and {most}, so the negotiator would exit")
    return Group(
        name,
        parent,
        quota,
        static,
        config.bool(f"GROUP_ACCEPT_SURPLUS_{name}", config.bool("GROUP_ACCEPT_SURPLUS")),
        config.bool(f"GROUP_AUTOREGROUP_{name}", config.bool("GROUP_AUTOREGROUP")),
    )
