"""`motorcade-hil demo`."""

import argparse
from pathlib import Path

from motorcade_hil.commands.run import options, run

__all__ = ["arguments", "run"]


def arguments(parser: argparse.ArgumentParser) -> None:
    options(parser)
    parser.set_defaults(scenario=Path(__file__).parents[1] / "demo.toml")
