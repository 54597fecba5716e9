"""The errors that Motorcade raises on purpose."""


class MotorcadeError(Exception):
    """Something failed for a reason that the message names. A command exits 1."""

    exit_status = 1


class InputError(MotorcadeError):
    """Bad usage or input; the message names the file, the place and the cause. Exits 2."""

    exit_status = 2
