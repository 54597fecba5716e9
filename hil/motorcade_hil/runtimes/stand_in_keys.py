"""Hashes in place of signatures, for runs that study delay. Time is not modelled on either."""

import hashlib

from motorcade.wire.identity import SigningKey, Verifier


def _mark(public_key: bytes, message: bytes) -> bytes:
    return hashlib.blake2b(public_key + message).digest()  # as long as a signature


class StandInKey(SigningKey):
    """Anyone could make its marks, but they still bind a message to one sender."""

    def sign(self, message: bytes) -> bytes:
        return _mark(self.public_key, message)


def accepting_stand_ins(verify: Verifier) -> Verifier:
    return lambda key, message, mark: mark == _mark(key, message) or verify(key, message, mark)
