"""Sealed, reliable messages between two vehicles."""
