"""Keeping many like ads in little memory: each as its difference from one that they share."""

from typing import NamedTuple

from .ads import Ad, compact


class Overlay(NamedTuple):
    base: Ad
    own: Ad

    def whole(self) -> Ad:
        """A new copy of the ad."""
        return self.base | self.own


class Overlays:
    def __init__(self) -> None:
        self._base: Ad = {}

    def of(self, ad: Ad) -> Overlay:
        base = self._base
        if not base or not base.keys() <= ad.keys():
            base = self._base = {name: ad[name] for name in base or ad if name in ad}
        # 1, 1.0 and True are equal in Python and not in ClassAds.
        own = {
            name: value
            for name, value in ad.items()
            if (shared := base.get(name)) != value or type(shared) is not type(value)
        }
        return Overlay(base, compact(own))
