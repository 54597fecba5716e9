"""One boot of one real agent: its config, its process, its sensors and its local API."""

import asyncio
import contextlib
from pathlib import Path

import msgspec
import tomli_w

from motorcade import settings
from motorcade.client import Client
from motorcade.config import Config
from motorcade.errors import AgentUnavailableError
from motorcade.jobs import Outcome, Submission
from motorcade.runtime.mqtt import BrokerSettings
from motorcade.status import Status
from motorcade_hil.feeds import Feed
from motorcade_hil.runtimes.child import Child
from motorcade_hil.stations import Station

ANSWER_S = 10.0
POLL_S = 0.05


class AgentProcess:
    """`home` holds the vehicle's identity, and keeps its state from one boot to the next."""

    def __init__(self, station: Station, home: Path, broker: BrokerSettings, log: Path) -> None:
        self.station = station
        self._home = home
        self._broker = broker
        self._log = log
        self._client = Client(home / "agent.sock")
        self._answered = asyncio.Event()  # or never will
        self.feed: Feed | None = None
        self.child: Child | None = None

    async def start(self) -> None:
        """Return once the agent answers, or has ended."""
        try:
            self.feed = await Feed.open()
            config, board = self._home / "agent.toml", self._home / "board.json"
            config.write_text(tomli_w.dumps(settings.plain(self._config(self.feed))), "utf-8")
            board.write_bytes(msgspec.json.encode(self.station.board))
            self.child = Child(self._log, "agent", config, board)
            while not self.has_ended() and await self._ask() is None:  # noqa: ASYNC110
                await asyncio.sleep(POLL_S)
        finally:
            self._answered.set()

    async def connected(self) -> None:
        """Return once it has its broker and its sensors, or has ended."""
        while not self.has_ended():
            status, feed = await self.status(), self.feed
            sensing = feed is not None and feed.gnss_connected and feed.can_connected
            if status is not None and status.shell["broker"]["connected"] and sensing:
                return
            await asyncio.sleep(POLL_S)

    def has_ended(self) -> bool:
        return self.child is not None and self.child.poll() is not None

    async def submit(self, submission: Submission) -> Outcome | None:
        await self._answered.wait()
        _, give_up_s = submission.limits_s(self.station.settings.offload.give_up_s)
        with contextlib.suppress(AgentUnavailableError, asyncio.TimeoutError):
            return await asyncio.wait_for(self._client.submit(submission), give_up_s + ANSWER_S)
        return None

    async def status(self) -> Status | None:
        await self._answered.wait()
        return await self._ask()

    async def close(self) -> None:
        self._answered.set()
        if self.child is not None:
            self.child.ask_to_stop()
            await asyncio.to_thread(self.child.wait)
        await self._client.close()
        if self.feed is not None:
            await self.feed.close()

    async def _ask(self) -> Status | None:
        with contextlib.suppress(AgentUnavailableError, asyncio.TimeoutError):
            return await asyncio.wait_for(self._client.status(), ANSWER_S)
        return None

    def _config(self, feed: Feed) -> Config:
        station, can = self.station, feed.can_settings
        if station.group.can is not None:
            can = msgspec.structs.replace(station.group.can, source=can.source, log_channel=None)
        return Config(
            **msgspec.structs.asdict(station.settings),
            identity=self._home / "identity",
            socket=self._home / "agent.sock",
            state_dir=self._home / "state",
            broker=self._broker,
            gnss=feed.gnss_settings,
            can=can,
            compute=station.compute,
        )
