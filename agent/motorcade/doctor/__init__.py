"""Finds what keeps a unit from working, and says how to mend it."""
