"""Services that every vehicle can run, and whose results anyone can check."""

from motorcade.services.registry import service


@service
def echo(value: object) -> object:
    """Gives back its input: a task that is all link and no work."""
    return value


@service
def fingerprint(data: bytes) -> bytes:
    """The SHAKE-128 digest of some bytes, a tenth as long as they are, and at least 32."""
    import hashlib  # 3 MiB, which a worker need not spend until it is asked

    return hashlib.shake_128(data).digest(max(len(data) // 10, 32))
