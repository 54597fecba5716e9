"""The harness's own error."""

from motorcade.errors import MotorcadeError


class InvalidRunError(MotorcadeError):
    """The run says nothing about the code, for better or worse. A command exits 3."""

    exit_status = 3
