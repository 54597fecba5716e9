"""The default: go where the task will end soonest, counting the delay that it causes others.

Each place, this vehicle included, is scored in seconds: the link as measured, the run at the speed
that the server has shown, and the tasks that it would share a worker with. The offer names the
longest queue at which the winner still wins, so a stale beacon costs a round trip and no more.
Exploring is done by trials, which run beside the best choice and so delay nothing.
"""

import math
import random

from motorcade.bounds import put_newest
from motorcade.offload.policies.speeds import Speeds
from motorcade.offload.policy import Candidate, Choice, Observation, Policy, Situation, Task
from motorcade.settings import NonNegative, Settings, Share

MAX_SERVICES = 16
TINY_S = 0.01  # no link is worth a task that ends here sooner
ASSUMED_ROUND_TRIP_S = 0.002
ASSUMED_BYTE_S = 8 / 12e6
FULL_AIR_PER_S = 2000  # beacons that would leave half of the air for tasks
WINDOW_BYTES = 32 << 10  # what a link that was never measured carries in a round trip
MEASURED_BYTES = 4 << 10
LEFT = 0.6  # of a typical task, when we find it running
MISSED_S = 0.02  # a beacon this late was lost, or its sender is gone
GONE_S = 0.1  # what an offer to a server that has gone costs
RETEST_TASKS = 40


class Adaptive(Policy):
    """Believes what it has timed, and a claim only until then."""

    class Options(Settings, frozen=True):
        """docs/policies.md explains each."""

        courtesy: NonNegative = 1.5  # the weight of delay caused to others
        airtime: NonNegative = 1.5  # the weight of time on the link
        spread: NonNegative = 0.15  # the share of delay given up to avoid the most used server
        patience: NonNegative = 1.5  # times the expected delay, before a hedge
        trials: Share = 0.1  # of tasks, at most
        delay_per_cost_s: NonNegative = 0.0

    Memory = dict[str, Speeds]
    memory: dict[str, Speeds]
    meets = 6
    reconsiders = True

    def __init__(self, options: Options, rng: random.Random) -> None:
        super().__init__(options, rng)
        self.memory = {}
        # The link is not stored: it will be another after a restart.
        self._byte_s: float | None = None
        self._lost_s = 0.0  # the mean time that an attempt wastes by being lost
        self._trials = 1.0

    def keeps(self, task: Task, local: Candidate) -> bool:
        run_s = task.cycles / self._speeds(task).speed_hz(local)
        return not task.guessed and run_s * (1 + local.queue // local.workers) < TINY_S

    def choose(self, situation: Situation) -> Choice | None:
        task, local, speeds = situation.task, situation.local, self._speeds(situation.task)
        (score_s, server, own_s, step_s, ahead), rival_s = self._best(situation, speeds)
        if local is not None:
            own_here_s, here_s = self._here(task, local, speeds)
            if here_s <= score_s:
                score_s, server, own_s = here_s, local, own_here_s
            rival_s = min(rival_s, here_s)
        if situation.late_s is not None:
            # What is late tends to stay so, for about as long again.
            return Choice(server) if score_s < situation.late_s else None
        trial = self._trial(situation, speeds, server, own_s) if self._trials >= 1 else None
        if server.local:
            return Choice(server, trial=trial)
        spare = max(min((rival_s - score_s) / step_s, 64.0), 0.0)
        max_queue = min(server.workers - 1 + ahead + int(spare), 64 + server.queue)
        hedge_s = self.options.patience * (own_s + min(int(spare), 1) * step_s / 4) + 0.02
        return Choice(server, min(max_queue, 4096), hedge_s, trial)

    def learn(self, observation: Observation) -> None:
        server, task, end = observation.server, observation.task, observation.end
        if end in {"declined", "cancelled", "failed"}:
            return
        speeds = self._speeds(task)
        if not server.local:
            self._learn_link(observation)
        if end == "done":
            speeds.tasks += 1
            speeds.cycles += (task.cycles - speeds.cycles) / min(speeds.tasks, 20)
            self._trials = min(self._trials + self.options.trials, 2.0)
        taken_s = observation.elapsed_s - observation.transfer_s
        if task.guessed or end == "lost" or taken_s <= 0:
            return
        promised_s = task.cycles / (server.capacity_hz * (1 - server.load))
        ahead = max(server.queue + 1 - server.workers, 0) / server.workers
        waited = taken_s / max(observation.run_s, taken_s / 100) if end == "done" else 1.0
        # Waiting that the server had announced is no fault of its speed.
        excused = min(max(waited, 1.0), 1 + ahead) if end == "done" else 1 + ahead
        slowness = math.log(taken_s / promised_s / excused)
        shared = max(math.log(waited / excused), 0.0)
        speeds.observe(server, slowness, shared, finished=end == "done")

    def _speeds(self, task: Task) -> Speeds:
        speeds = self.memory.get(task.service)
        if speeds is None:
            put_newest(self.memory, task.service, speeds := Speeds(), MAX_SERVICES)
        return speeds

    def _here(self, task: Task, local: Candidate, speeds: Speeds) -> tuple[float, float]:
        """The task's own delay on this vehicle, and its score."""
        speed_hz = speeds.speed_hz(local)
        ahead = max(local.queue + 1 - local.workers, 0) / local.workers
        wait_s = ahead * min(task.cycles, LEFT * speeds.cycles or task.cycles) / speed_hz
        own_s = task.cycles / speed_hz + wait_s
        return own_s, own_s + self.options.courtesy * wait_s

    def _best(
        self, situation: Situation, speeds: Speeds
    ) -> tuple[tuple[float, Candidate, float, float, int], float]:
        """The winner, and the score of its nearest rival.

        The winner comes as its score, itself, the task's own delay, the score of one more task
        ahead, and how many are assumed to be.
        """
        task, options, find = situation.task, self.options, speeds.beliefs.get
        cycles, size_bytes = task.cycles, task.size_bytes
        other = min(1.0, LEFT * speeds.cycles / cycles or 1.0)
        crowding, airtime = 1 + options.courtesy, options.airtime
        air_byte_s = ASSUMED_BYTE_S * (1 + situation.beacons_per_s / FULL_AIR_PER_S)
        price_s = options.delay_per_cost_s * size_bytes / 1e6
        best = second = (math.inf, situation.candidates[0], math.inf, 1.0, 0)
        favourite, most = None, 0
        for server in situation.candidates:
            claimed_hz = server.capacity_hz * (1.0 - server.load)
            if (belief := find(server.id)) is None:
                run_s = cycles / speeds.newcomer_hz(claimed_hz)
            else:  # `Speeds.speed_hz`, spelled out, since a call for each would double the cost
                ceiling_hz = belief.ceiling_hz
                run_s = cycles * belief.factor / (min(claimed_hz, ceiling_hz))
                if belief.picks > most:
                    favourite, most = server, belief.picks
            if run_s >= second[0]:
                continue
            trip_s = server.round_trip_s or ASSUMED_ROUND_TRIP_S
            sending_s = size_bytes * self._link_byte_s(server, trip_s, air_byte_s)
            queue = server.queue
            if queue and not server.declined and 20 * trip_s < run_s * other:
                queue -= 1  # its beacon is old, and asking is cheap
            ahead = max(max(queue, server.ours) + 1 - server.workers, 0)
            step_s = run_s * other / server.workers
            own_s = 2 * trip_s + sending_s + run_s + ahead * step_s
            score_s = own_s + (airtime - 1) * sending_s + (crowding - 1) * ahead * step_s
            score_s += self._lost_s + price_s * server.price_per_mb
            if server.overdue_s > MISSED_S:
                score_s += GONE_S + server.overdue_s
            if own_s > server.link_s:
                score_s += own_s + GONE_S
            if score_s < best[0]:
                best, second = (score_s, server, own_s, crowding * step_s, ahead), best
            elif score_s < second[0]:
                second = score_s, server, own_s, crowding * step_s, ahead
        spreads = best[1] is favourite and second[2] < 0.6 * task.deadline_s
        if spreads and second[0] < best[0] * (1 + options.spread):
            return second, best[0]
        return best, second[0]

    def _link_byte_s(self, server: Candidate, trip_s: float, air_byte_s: float) -> float:
        """A server's own rate may be old, and the air is shared, so the last transfers count too."""
        lately_s = self._byte_s
        if server.rate_bps is None:
            return max(air_byte_s, trip_s / WINDOW_BYTES) if lately_s is None else lately_s
        return 8 / server.rate_bps if lately_s is None else 4 / server.rate_bps + lately_s / 2

    def _learn_link(self, observation: Observation) -> None:
        server, size_bytes, end = observation.server, observation.task.size_bytes, observation.end
        unsent = observation.transfer_s >= observation.elapsed_s
        wasted_s = min(observation.elapsed_s, 1.0) if end == "lost" else 0.0
        self._lost_s += 0.15 * (wasted_s - self._lost_s)
        if size_bytes >= MEASURED_BYTES and end != "lost":
            trips_s = 2 * (server.round_trip_s or 0.0)
            byte_s = max(observation.transfer_s - trips_s, observation.transfer_s / 4) / size_bytes
            if self._byte_s is None:
                self._byte_s = byte_s
            elif not unsent or byte_s > self._byte_s:
                self._byte_s += 0.3 * (byte_s - self._byte_s)

    def _trial(
        self, situation: Situation, speeds: Speeds, chosen: Candidate, own_s: float
    ) -> Candidate | None:
        """An idle place not tested lately, if its link leaves it a chance to win."""
        task, local = situation.task, situation.local
        if task.guessed or task.declines or not self.options.trials:
            return None
        # While tasks stay here, nothing else would show that a bad link has recovered.
        sending_s = 0.0 if chosen.local else 4 * task.size_bytes * (self._byte_s or ASSUMED_BYTE_S)
        retest = RETEST_TASKS / 4 if chosen.local else RETEST_TASKS
        untested = [
            server
            for server in (*situation.candidates, *([local] if local else []))
            if server is not chosen
            and server.queue < server.workers
            and (server.local or sending_s + 2 * (server.round_trip_s or 0.0) < own_s)
            and (
                (belief := speeds.beliefs.get(server.id)) is None
                or speeds.tasks - belief.tested > retest
            )
        ]
        self._trials -= 1
        return self.rng.choice(untested) if untested else None
