#!/usr/bin/env python3
"""Install or upgrade the agent on this board: sudo python3 deploy/install.py [OPTIONS].

It puts the checkout into /opt/motorcade, and hands every other option to `motorcade install`:
--broker URL, --profile NAME, --gnss SOURCE, --position LAT LON, --can obd|j1939, --name NAME and
--allow USER. docs/operating.md explains them.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

PREFIX = Path("/opt/motorcade")
CHECKOUT = Path(__file__).resolve().parents[1]
EXTRAS = ("evm", "learn", "metrics", "onnx", "record")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--extras", metavar="NAME,...", help=f"any of {', '.join(EXTRAS)}")
    args, rest = parser.parse_known_args()
    for extra in re.findall(r"[^,\s]+", args.extras or ""):
        if extra.lower() not in (*EXTRAS, "hil", "dask", "sumo"):  # pip would only warn
            parser.exit(2, f"--extras: unknown extra {extra!r}; known: {', '.join(EXTRAS)}.\n")
    if os.geteuid() != 0:
        parser.exit(2, "This changes the system; run it with sudo.\n")
    if Path(sys.executable).resolve().parts[1] in ("home", "root"):
        parser.exit(2, f"The service could not reach {sys.executable}; use /usr/bin/python3.\n")
    os.umask(0o022)
    if not (PREFIX / "bin/pip").exists():
        step([sys.executable, "-m", "venv", PREFIX], "on Debian or Ubuntu, install python3-venv")
    package = f"{CHECKOUT}[{args.extras}]" if args.extras else str(CHECKOUT)
    pip = [PREFIX / "bin/pip", "install", "--quiet", "--disable-pip-version-check", package]
    step(pip, "it needs Python 3.10 or later, and the internet or PIP_FIND_LINKS")
    sys.exit(subprocess.call([PREFIX / "bin/motorcade", "install", *rest]))


def step(command: Sequence[object], advice: str) -> None:
    words = list(map(str, command))
    sys.stderr.write(f"{' '.join(words)}\n")
    if subprocess.call(words) != 0:
        sys.exit(f"That failed; {advice}.")


if __name__ == "__main__":
    main()
