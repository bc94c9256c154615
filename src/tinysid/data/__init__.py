"""Records, log readers and simulated plants."""
