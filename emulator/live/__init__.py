"""The parts of a live pool: a clock paced by real time, the real disk, real processes and real clients."""
