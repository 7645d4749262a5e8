"""What `poolemu diff` works out: what differs between two scenarios, what that does, and which line does it.

`changes` finds the differences and mixes the two sides. `spread` tells a real difference of figures from
chance. `comparison` plays the runs, and gives the result as plain data.
"""
