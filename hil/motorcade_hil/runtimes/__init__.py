"""Where the nodes of a run live: in this process on a simulated clock, or in real agents."""
