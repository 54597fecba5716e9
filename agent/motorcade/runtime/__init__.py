"""The asyncio shell around a node: MQTT, devices, workers, storage and the local API."""
