"""When to send a beacon, and what the beacons of others say."""
