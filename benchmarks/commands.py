"""How long `--help` takes for each command, beside an interpreter that does nothing."""

import subprocess
import sys

from benchmarks.side_by_side import latencies
from motorcade import cli
from motorcade_broker import cli as broker_cli
from motorcade_hil import cli as hil_cli
from tests.support.processes import BIN

PROGRAMS = {"motorcade": cli, "motorcade-broker": broker_cli, "motorcade-hil": hil_cli}


def median_ms(*line):
    return latencies(lambda: subprocess.run(line, stdout=subprocess.DEVNULL, check=True), 5)["p50"]


def main():
    print(f"{'python -c pass':<28}{median_ms(sys.executable, '-c', 'pass'):5.0f} ms")
    for program, module in PROGRAMS.items():
        for name in module.COMMANDS:
            print(f"{program + ' ' + name:<28}{median_ms(BIN / program, name, '--help'):5.0f} ms")


if __name__ == "__main__":
    main()
