"""Features that the search draws whole: a policy, the jobs that meet it, and the event that trips it.

Drawn one by one, those three would hardly ever come together. Every module of this folder is imported, and
each function in it that is marked `@bundle` is one feature.
"""

import importlib
import pkgutil

from .bundle import BUNDLES, Reaction, dealt_hand, drawn_hand, with_features

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["BUNDLES", "Reaction", "dealt_hand", "drawn_hand", "with_features"]
