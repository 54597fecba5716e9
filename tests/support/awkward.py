"""Vehicles whose names would do harm if anything took them for more than text."""

NAMES = ["<script>", "=1+1", "a/#", "</script><b id=in>", "%{x}&amp;"]
AWKWARD = {"client": (0, 0, 100), **{name: (12 * n, 0, 100) for n, name in enumerate(NAMES, 1)}}
