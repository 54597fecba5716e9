"""Runs a SUMO scenario for just the time that is needed, and reads its floating car data."""

import math
import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree as ET

import msgspec

from motorcade.errors import InputError
from motorcade_hil.traces.points import Points
from motorcade_hil.traces.readers import fcd
from motorcade_hil.traces.settings import TraceSettings


class SumoScenario:
    """A .sumocfg file, and the times between which it runs."""

    def __init__(self, config: Path) -> None:
        self._config = config
        try:
            root = ET.parse(config).getroot()  # noqa: S314 (expat limits the growth of entities)
            self._options = {item.tag: item.get("value", "") for item in root.iter()}
            self.begin_s = fcd.seconds(self._options.get("begin", "0"))
            end_s = fcd.seconds(self._options.get("end", "-1"))
        except (ET.ParseError, ValueError, LookupError) as error:
            raise InputError(f"{config}: not a SUMO configuration: {error}") from None
        except OSError as error:
            raise InputError(f"{config}: {error.strerror}") from None
        self.end_s = end_s if end_s >= 0 else math.inf

    def simulate(self, settings: TraceSettings, start_s: float, end_s: float, seed: int) -> Points:
        """Traffic builds up from the scenario's beginning, but is recorded from `start_s` only."""
        in_degrees = settings.coordinates in ("latlon", "lonlat")
        with tempfile.TemporaryDirectory(prefix="motorcade-sumo-") as scratch:
            self._run(
                {
                    # SUMO puts this between the folder and the name of every file that it writes,
                    # detectors' included. Climbing to the root first moves them all to `scratch`.
                    "output-prefix": "../" * 64 + f"{scratch}/",
                    "fcd-output": f"{scratch}/motorcade-fcd.xml",
                    "fcd-output.geo": str(in_degrees).lower(),
                    "fcd-output.attributes": "x,y,angle,speed",
                    "device.fcd.begin": str(math.floor(start_s)),
                    "end": str(min(math.ceil(end_s) + 1, self.end_s)),
                    "seed": self._options.get("seed", str(seed % 2**31)),
                    "remote-port": "0",  # or it would wait for a TraCI client
                    # Validation may fetch schemas from the web.
                    **{f"xml-validation{part}": "never" for part in ("", ".net", ".routes")},
                    "no-warnings": "true",
                    "no-step-log": "true",
                }
            )
            written = next(Path(scratch).glob("motorcade-fcd*"))
            points = fcd.read(written, "", msgspec.structs.replace(settings, coordinates=None))
        if not len(points):
            raise InputError(
                f"{self._config}: SUMO has no vehicle on the road from {start_s:g} to {end_s:g} s; "
                "change trace.start"
            )
        return replace(
            points,
            extent_s=(start_s, min(end_s, float(points.time_s.max()))),
            notes=[
                f"simulated by SUMO, from {start_s:g} s; trace.start and trace.end set the times"
            ],
        )

    def _run(self, options: dict[str, str]) -> None:
        try:
            import sumo
        except ModuleNotFoundError:
            raise InputError(
                f"{self._config}: running SUMO needs the [sumo] extra: in the checkout, run "
                "pip install '.[sumo]'"
            ) from None
        program = Path(sumo.SUMO_HOME, "bin", "sumo")
        done = subprocess.run(
            [program, "-c", self._config, *(f"--{key}={value}" for key, value in options.items())],
            env={**os.environ, "SUMO_HOME": sumo.SUMO_HOME},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())[:400]
            raise InputError(f"{self._config}: SUMO stopped: {said or done.returncode}")
