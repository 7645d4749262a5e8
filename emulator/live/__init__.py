"""What a live pool has in place of the models: a paced clock, the real disk, real processes, real clients."""
