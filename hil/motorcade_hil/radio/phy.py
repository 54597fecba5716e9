"""802.11p at 10 MHz: timing, and the chance that a frame survives."""

BANDWIDTH_HZ = 10e6
