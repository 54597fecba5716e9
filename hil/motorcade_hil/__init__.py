"""The harness: replays trajectories and emulates the radio around real agents."""
