"""A pool in real time, for real clients: what `poolemu exec` and the `live_pool` fixture are made of."""

from .handle import LivePool

__all__ = ["LivePool"]
