"""`motorcade-broker revoke`: put vehicles out of the fleet, for good, and tell the fleet."""

import argparse
import asyncio
import logging

from motorcade.errors import InputError, MotorcadeError
from motorcade.runtime.broker_settings import DEFAULT_PREFIX, BrokerSettings
from motorcade.runtime.identity_files import BULLETIN
from motorcade_broker import options
from motorcade_broker.fleet import Fleet
from motorcade_broker.herald import Herald
from motorcade_broker.mosquitto_config import REVOKED


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_fleet(parser)
    parser.add_argument("vehicles", nargs="+", metavar="VEHICLE", help="a name or an id")
    parser.add_argument(
        "--broker", metavar="URL", help="tell running units here (default: as given to `config`)"
    )
    parser.add_argument(
        "--prefix", type=options.prefix, help="the fleet's topic prefix (default: as in `config`)"
    )
    parser.add_argument("--offline", action="store_true", help="only write the files")


def run(args: argparse.Namespace) -> None:
    with Fleet.opened(args.fleet) as fleet:
        ids = [found for vehicle in args.vehicles for found in fleet.find(vehicle)]
        broker = _broker(fleet, args)
        fleet.revoke(*ids)
    for vehicle_id in map(bytes.hex, ids):
        print(f"revoked {fleet.members[vehicle_id].name} {vehicle_id}", flush=True)
    number = fleet.authority.listed.number
    by_hand = f"copy {args.fleet / BULLETIN} into any unit's identity directory, and restart it"
    if broker is None:
        print(f"No unit has bulletin {number} yet. Run this again with --broker URL, or {by_hand}")
    else:
        logging.getLogger("motorcade").setLevel(logging.ERROR)  # the broker's restart is no news
        try:
            informed = asyncio.run(Herald(fleet, broker).proclaim())
        except InputError as error:
            raise MotorcadeError(
                f"no unit has been told: {error}. Run this again, or {by_hand}"
            ) from None
        if not informed:
            raise MotorcadeError(
                f"no unit on {broker.endpoint} confirmed bulletin {number}. Run this again while "
                f"one is beaconing, or {by_hand}"
            )
        names = ", ".join(sorted(fleet.members[member].name for member in informed))
        print(f"Bulletin {number} has reached {names}. Any others get it from their neighbours.")
    print(f"A broker on another machine needs {args.fleet / REVOKED}, and a restart.")


def _broker(fleet: Fleet, args: argparse.Namespace) -> BrokerSettings | None:
    known = fleet.broker()
    url = args.broker or (known and known.url)
    if args.offline or not url:
        return None
    prefix = args.prefix or (known.prefix if known else DEFAULT_PREFIX)
    try:
        # A bulletin is public and signed, so it may travel in the clear.
        return BrokerSettings(url=url, prefix=prefix, allow_plain_remote=True)
    except ValueError as error:
        raise InputError(f"--broker: {error}") from None
