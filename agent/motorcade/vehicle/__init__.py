"""GNSS and CAN decoding, and the fused state of the vehicle."""
