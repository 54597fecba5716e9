"""A service that stands in for a recorded one: any input and result sizes, and a known answer."""

import hashlib


def stand_in(task: tuple[bytes, int]) -> bytes:
    data, result_bytes = task
    return hashlib.shake_128(data).digest(result_bytes)
