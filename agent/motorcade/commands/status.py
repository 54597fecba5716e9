"""`motorcade status`."""

import argparse

from motorcade.commands import agent_socket


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print everything, as one object")
    agent_socket.add_options(parser)


def run(args: argparse.Namespace) -> None:
    import msgspec

    from motorcade.client import BlockingClient

    with BlockingClient(agent_socket.find(args)) as client:
        status = client.status()
    if args.json:
        print(msgspec.json.encode(status).decode())
        return
    print(f"{status.name} ({status.id}): {status.why_silent or 'beaconing'}")
    for near in status.neighbours:
        print(f"  {near.name or near.id}: {near.objection or 'a candidate'}")
