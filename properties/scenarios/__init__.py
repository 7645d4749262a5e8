"""What is to be played? Scenarios, traces and incidents, and how they are loaded."""
