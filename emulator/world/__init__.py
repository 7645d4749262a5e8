"""What do a clock, a network, a host and a process do? Nothing here knows any daemon."""
