"""Committee offloading (CVTOM): votes on assignments, a ledger, and checks on servers."""
