"""How well a run served its users: the `table` of figures, the `meter` that fills it, and `rules` over it."""
