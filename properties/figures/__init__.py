"""How well a run served its users: the `table` of figures, and `rules` over it."""
