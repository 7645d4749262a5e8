"""The properties of execute hosts that need a close record of each slot, claim and job.

`tracker` keeps that record, from the journal and the network alone. `policy` works out from it what
a machine's config asks for, and `obligations` what each command does. The other modules have the properties.
"""

from . import adverts, claims, configured, defrag, masters, moves, starters, transfers  # noqa: F401
