"""`motorcade-broker revoke`: put vehicles out of the fleet, for good."""

import argparse

from motorcade.runtime.identity_files import BULLETIN
from motorcade_broker.fleet import Fleet
from motorcade_broker.mosquitto_config import REVOKED
from motorcade_broker.options import add_fleet


def arguments(parser: argparse.ArgumentParser) -> None:
    add_fleet(parser)
    parser.add_argument("vehicles", nargs="+", metavar="VEHICLE", help="a name or an id")


def run(args: argparse.Namespace) -> None:
    with Fleet.opened(args.fleet) as fleet:
        ids = [found for vehicle in args.vehicles for found in fleet.find(vehicle)]
        fleet.revoke(*ids)
    for vehicle_id in map(bytes.hex, ids):
        print(f"revoked {fleet.members[vehicle_id].name} {vehicle_id}")
    print(
        f"Bulletin {fleet.authority.listed.number} takes effect once you hand it out:\n"
        f"  copy {args.fleet / REVOKED} into the broker's directory, and restart the broker\n"
        f"  copy {args.fleet / BULLETIN} into any unit's identity directory, and restart its agent"
    )
