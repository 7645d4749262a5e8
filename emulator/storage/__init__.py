"""How do bytes reach this machine's disk? Outputs, and what a long run has left behind."""
