"""The on-vehicle agent and its Python API."""
