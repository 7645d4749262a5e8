"""What must hold, and the search for runs where it does not. Internal."""
