"""A target has `seeds()`, and `run(data)`, which raises only on a finding."""

NAMES = ("frames", "local_api", "sensors", "traces")
