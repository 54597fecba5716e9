"""Committees in the harness: their table, their traitors and cheats, and their figures."""
