"""Job transforms: rules that rewrite a job's ad when it is submitted, or when it is evicted."""

from .macros import Macros, TransformError
from .rules import Transform, on_evict, parse

__all__ = ["Macros", "Transform", "TransformError", "on_evict", "parse"]
