"""Real time: one agent process a vehicle, on a real broker."""

import asyncio
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import can
from msgspec import structs

from motorcade.errors import InputError, MotorcadeError
from motorcade.jobs import Outcome, Submission
from motorcade.runtime.identity_files import save_identity
from motorcade.runtime.mqtt import BrokerSettings
from motorcade.status import Status
from motorcade.vehicle.readings import Fix, Motion
from motorcade_broker.authority import Authority
from motorcade_hil.runtimes.agent_process import AgentProcess
from motorcade_hil.runtimes.emulator import Emulator
from motorcade_hil.runtimes.run_broker import RunBroker
from motorcade_hil.runtimes.runtime import Stage

MAX_AGENTS = 200
START_S = 120.0
WATCH_S = 0.2

T = TypeVar("T")


class ProcessRuntime:
    """Its event loop turns only inside the calls that block, so a test needs no loop of its own."""

    boot_s = 3.0

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(self._on_error)
        self._failure: asyncio.Future[None] = self._loop.create_future()
        self._scratch = Path(tempfile.mkdtemp(prefix="motorcade-"))
        self._logs = stage.logs = stage.logs or self._scratch
        self._authority = Authority.create()
        self._broker = RunBroker(stage)
        self._emulator: Emulator | None = None
        self._enrolled: dict[int, BrokerSettings] = {}
        self._lives: dict[int, asyncio.Task[None]] = {}  # the newest boot or halt of each
        self._tasks: set[asyncio.Task[Any]] = set()
        self._unclosed: set[AgentProcess] = set()
        self._counters: Counter[str] = Counter()
        self._overrun_s = 0.0
        self.agents: dict[int, AgentProcess] = {}

    def open(self, stations: list[int]) -> None:
        self._check_size(len(stations))
        try:
            self._wait(asyncio.wait_for(self._open(stations), START_S))
        except asyncio.TimeoutError:
            raise MotorcadeError(f"the agents were not up after {START_S:g} s") from None

    def run_until(self, end_s: float) -> None:
        assert self._emulator is not None
        reached = asyncio.Event()
        self._emulator.at(end_s, reached.set)
        self._wait(reached.wait())

    def boot(self, station: int) -> None:
        assert self._emulator is not None
        self._check_size(len(self.agents) + 1)
        plan, home = self._stage.stations[station], self._scratch / str(station)
        if station not in self._enrolled:
            identity = self._authority.enroll(plan.name)
            save_identity(home / "identity", identity)
            heard = self._emulator.admit(station, identity.id)
            self._enrolled[station] = structs.replace(self._broker.settings, listen_prefix=heard)
        log = self._logs / f"{station}-{quote(plan.name, safe='')[:100]}.log"
        agent = self.agents[station] = AgentProcess(plan, home, self._enrolled[station], log)
        self._unclosed.add(agent)
        self._lives[station] = self._spawn(self._start(agent, self._lives.get(station)))

    def halt(self, station: int, *, crash: bool) -> None:
        if agent := self.agents.pop(station, None):
            if crash and agent.child is not None:
                agent.child.kill()
            self._lives[station].cancel()
            self._lives[station] = self._spawn(self._stop(agent))

    def sense(self, station: int, fix: Fix | None, motion: Motion | None) -> None:
        if (agent := self.agents.get(station)) and agent.feed is not None:
            if fix is not None:
                agent.feed.send_fix(fix)
            if motion is not None:
                agent.feed.send_motion(motion)

    def replay(self, station: int, recorded: bytes | can.Message) -> None:
        if (agent := self.agents.get(station)) and agent.feed is not None:
            if isinstance(recorded, bytes):
                agent.feed.send_nmea(recorded)
            else:
                agent.feed.send_frame(recorded)

    def submit(
        self, station: int, submission: Submission, then: Callable[[Outcome | None], None]
    ) -> None:
        async def run(agent: AgentProcess | None) -> None:
            outcome = None if agent is None else await agent.submit(submission)
            assert self._emulator is not None
            self._emulator.at_once(then, outcome)

        self._spawn(run(self.agents.get(station)))

    def status(self, station: int) -> Status | None:
        agent = self.agents.get(station)
        return None if agent is None else self._wait(agent.status())

    def set_broker(self, *, up: bool) -> None:
        if not self._broker.is_ours:
            raise InputError("a broker-restart needs fleet.broker to be embedded or mosquitto")
        (self._broker.start if up else self._broker.kill)()

    def close(self) -> None:
        if self._loop.is_closed():
            return
        try:
            if self._emulator is not None:
                self._emulator.close()
            self._loop.run_until_complete(self._close())
        finally:
            self._broker.close()
            self._loop.close()
            shutil.rmtree(self._scratch, ignore_errors=True)

    def facts(self) -> dict[str, Any]:
        assert self._emulator is not None
        lag = self._emulator.lag
        return {
            "modelled": ["radio", "cpu", "sensors"],
            "lag": {
                "p50_s": lag.quantile_s(0.5),
                "p99_s": lag.quantile_s(0.99),
                "max_s": lag.quantile_s(1.0),
                "work_overrun_s": round(self._overrun_s, 4),
                "unsent_to_broker": sum(self._emulator.connection.status()["dropped"].values()),
            },
            "counters": dict(sorted(self._counters.items())),
        }

    async def _open(self, stations: list[int]) -> None:
        await self._broker.open()
        emulator = self._emulator = Emulator(self._stage, self._broker.settings)
        await emulator.connection.check()
        self._spawn(emulator.connection.run())
        await emulator.connected.wait()
        for station in stations:
            self.boot(station)
        for agent in self.agents.values():
            await agent.connected()
            if agent.child is not None and agent.has_ended():
                raise InputError(f"vehicle {agent.station.name}: {agent.child.last_words()}")
        emulator.start()
        self._watch()

    async def _start(self, agent: AgentProcess, before: "asyncio.Task[None] | None") -> None:
        if before is not None:
            await asyncio.shield(before)
        await agent.start()

    async def _stop(self, agent: AgentProcess) -> None:
        if agent.child is not None and (status := await agent.status()):
            self._counters.update(status.counters)
            self._overrun_s = max(self._overrun_s, status.shell["workers"]["overrun_s"])
        await agent.close()
        self._unclosed.discard(agent)

    async def _close(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await asyncio.gather(*map(self._stop, list(self._unclosed)))
        await self._loop.shutdown_default_executor()
        if self._failure.done():
            self._failure.exception()  # it has been raised already

    def _watch(self) -> None:
        timers = self._stage.timers
        self._broker.mend()
        for station, agent in list(self.agents.items()):
            if agent.child is not None and agent.has_ended():
                self._stage.incidents.append(
                    f"the agent of {agent.station.name} ended unplanned at {timers.now_s:.1f} s "
                    f"({agent.child.last_words()})"
                )
                self.halt(station, crash=True)
        timers.after(WATCH_S, self._watch)

    def _check_size(self, agents: int) -> None:
        if agents > MAX_AGENTS:
            raise InputError(
                f"{agents} vehicles at once are more than the {MAX_AGENTS} that run as processes; "
                'choose fewer with trace.vehicles, or use fleet.runtime = "sim"'
            )

    def _spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        def on_done(task: "asyncio.Task[None]") -> None:
            self._tasks.discard(task)
            if not task.cancelled():
                self._on_error(self._loop, {"exception": task.exception()})

        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(on_done)
        return task

    def _on_error(self, _loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """An error in a callback ends the run, instead of being logged and forgotten."""
        if isinstance(context.get("exception"), Exception) and not self._failure.done():
            self._failure.set_exception(context["exception"])

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        task = self._loop.create_task(work)
        either: list[asyncio.Future[Any]] = [task, self._failure]
        self._loop.run_until_complete(asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED))
        if self._failure.done():
            self._failure.result()
        return task.result()
