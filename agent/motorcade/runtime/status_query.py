"""Asks a running agent for its status, without waiting for ever on one that is stuck."""

import asyncio
import os
from pathlib import Path

from motorcade import local_api
from motorcade.client import Client
from motorcade.errors import AgentUnavailableError
from motorcade.installation.layout import CLIENT_GROUP
from motorcade.status import Status

ANSWER_TIMEOUT_S = 5.0


class AgentStuckError(AgentUnavailableError):
    """Something holds the socket, but does not answer."""


async def ask_status(socket: Path | None) -> Status:
    path = socket or local_api.default_socket()
    if path == local_api.SYSTEM_SOCKET and path.exists() and not os.access(path, os.W_OK):
        raise AgentUnavailableError(
            f"{path} is for the group {CLIENT_GROUP}: run `sudo usermod -aG {CLIENT_GROUP} $USER` "
            "and log in again"
        )
    async with Client(path) as client:
        try:
            return await asyncio.wait_for(client.status(), ANSWER_TIMEOUT_S)
        except asyncio.TimeoutError:
            message = f"the agent on {path} has not answered in {ANSWER_TIMEOUT_S:g} s"
            raise AgentStuckError(message) from None
