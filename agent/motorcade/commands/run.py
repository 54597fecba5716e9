"""`motorcade run`."""

import argparse
from pathlib import Path


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")
    parser.add_argument("--set", action="append", metavar="table.key=VALUE", help="override a key")
    parser.add_argument(
        "--hide-keys",
        action="store_true",
        help="keep workers from reading the keys and this config, as the installed service does",
    )


def run(args: argparse.Namespace) -> None:
    from motorcade.config import load_config
    from motorcade.runtime.agent import Agent, run_until_signalled
    from motorcade.runtime.pool import WorkerPool

    config = load_config(args.config, args.set)
    secrets = filter(None, [config.identity, config.broker.key_file, args.config])
    pool = WorkerPool(config.compute, secrets=secrets if args.hide_keys else ())
    run_until_signalled(lambda: Agent(config, pool))
