"""`poolemu check -- COMMAND`: a search that runs the user's own client against a live pool, under faults."""
