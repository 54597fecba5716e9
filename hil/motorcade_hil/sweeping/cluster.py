"""Runs a sweep's cells on a Dask cluster."""

import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from motorcade.errors import InputError, MotorcadeError
from motorcade_hil.sweeping.grid import Cell
from motorcade_hil.sweeping.measuring import Measured, measure

CONNECT_S = 10


def as_they_end(cells: Sequence[Cell], scheduler: str) -> Iterator[tuple[int, Measured]]:
    """Each cell's place, and its result. Dask repeats a run whose worker has gone."""
    try:
        import distributed
    except ModuleNotFoundError:
        raise InputError("--scheduler needs the [dask] extra: pip install '.[hil,dask]'") from None
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {scheduler}: {error}") from None
    ours = version("motorcade")
    with client:
        if not client.nthreads():
            sys.stderr.write(f"waiting for {scheduler} to have a worker\n")
        try:
            client.wait_for_workers(1)
            _check_workers(client.run(version, "motorcade", on_error="return"), ours)
            futures = client.map(measure, cells, pure=False)
            places = {future.key: place for place, future in enumerate(futures)}
            for future in distributed.as_completed(futures, loop=client.loop):
                result = future.result()
                _check_workers({"that joined later": result.version}, ours)
                yield places[future.key], result
        except MotorcadeError:
            raise
        except Exception as error:  # noqa: BLE001  (whatever a worker or a lost cluster raises)
            cause = f"{type(error).__name__}: {error}"
            raise MotorcadeError(f"--scheduler {scheduler}: {cause}; run again to resume") from None


def _check_workers(versions: dict[str, object], ours: str) -> None:
    for worker, theirs in versions.items():
        if theirs != ours:
            found = f"Motorcade {theirs}" if isinstance(theirs, str) else "no Motorcade"
            raise InputError(f"--scheduler: the worker {worker} has {found}, and this is {ours}")
