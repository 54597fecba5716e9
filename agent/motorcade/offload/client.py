"""Sees each of this vehicle's tasks through to exactly one outcome.

A task is placed: the policy picks among the candidates not yet tried. An attempt that is declined
or lost has it placed again, and with nobody left it runs here. `_finish` alone gives the outcome,
at a result, at the service's own error, or when the task's time is up.
"""

from functools import partial

from motorcade.beacon.table import NeighbourTable
from motorcade.bounds import put_newest
from motorcade.context import Context
from motorcade.effects import Finish, Note
from motorcade.jobs import Outcome, Submission
from motorcade.link.link import Link
from motorcade.link.peers import Peer
from motorcade.offload.attempt import Attempt, Ending, LocalAttempt, RemoteAttempt, Request
from motorcade.offload.candidates import Finder, offered
from motorcade.offload.compute import Compute
from motorcade.offload.policy import Candidate, Choice, Observation, Policy, Situation, Task
from motorcade.offload.settings import OffloadSettings
from motorcade.offload.work import WorkEstimates
from motorcade.timers import Timer
from motorcade.wire import tasks
from motorcade.wire.tasks import Accept, Decline, Result

MAX_TASKS = 256
MAX_PENDING_BYTES = 64 << 20
MAX_LOST = 2  # attempts, after which a task that can run here does
GREETING_S = 0.05  # how long a task waits for strangers to answer, if they are most of its choice
LOOK_AGAIN_S = 0.1
SEARCH_S = 2.0  # how long a task that cannot run here waits for anyone who serves it
INTEREST_S = 30.0  # for so long after a task, servers of its service are met ahead of need


class _Pending:
    def __init__(
        self, ticket: int, task_id: bytes, submission: Submission, now_s: float, give_up_s: float
    ) -> None:
        self.ticket = ticket
        self.id = task_id
        self.submission = submission
        self.submitted_s = now_s
        self.deadline_s, self.give_up_s = submission.limits_s(give_up_s)
        self.input_hash: bytes | None = None
        self.running: dict[bytes, Attempt] = {}
        self.tried: set[bytes] = set()
        self.attempts = self.declines = self.lost = 0
        self.candidates: int | None = None
        self.sought_s = now_s
        self.greeted = False
        self.awaited: set[bytes] = set()
        self.retry: Timer | None = None
        self.expiry: Timer | None = None


class Client:
    """The asking half of the task protocol."""

    def __init__(  # noqa: PLR0913, PLR0917
        self,
        context: Context,
        settings: OffloadSettings,
        link: Link,
        table: NeighbourTable,
        finder: Finder,
        compute: Compute,
        policy: Policy,
    ) -> None:
        self._context = context
        self._timers = context.timers
        self._settings = settings
        self._link = link
        self._table = table
        self._finder = finder
        self._compute = compute
        self.policy = policy
        self._work = WorkEstimates()
        self._pending: dict[bytes, _Pending] = {}
        self._pending_bytes = 0
        self._wanted_s: dict[str, float] = {}
        link.on(Accept, self._on_answer)
        link.on(Decline, self._on_answer)
        link.on(Result, self._on_answer)
        link.open_listeners.append(self._on_met)

    def __len__(self) -> int:
        return len(self._pending)

    def is_offloading(self) -> bool:
        here = self._context.identity.id
        return any(server != here for task in self._pending.values() for server in task.running)

    def submit(self, ticket: int, submission: Submission) -> None:
        now_s, size_bytes = self._timers.now_s, len(submission.payload)
        task_id = self._context.entropy(tasks.TASK_ID_BYTES)
        task = _Pending(ticket, task_id, submission, now_s, self._settings.give_up_s)
        self._pending[task.id] = task
        self._pending_bytes += size_bytes
        if size_bytes > tasks.MAX_TASK_BYTES:
            self._fail(task, "too-large", f"the input is over {tasks.MAX_TASK_BYTES} bytes")
        elif len(self._pending) > MAX_TASKS or self._pending_bytes > MAX_PENDING_BYTES:
            limits = f"{MAX_TASKS} tasks or {MAX_PENDING_BYTES >> 20} MiB"
            self._fail(task, "busy", f"over {limits} are waiting already")
        else:
            detail = f"no result within {task.give_up_s:g} s"
            task.expiry = self._timers.after(task.give_up_s, self._fail, task, "gave-up", detail)
            put_newest(self._wanted_s, submission.service, now_s, 16)
            self._place(task)

    def cancel(self, ticket: int | None = None) -> None:
        """Cancel one task, or all."""
        for task in [task for task in self._pending.values() if ticket in {None, task.ticket}]:
            self._fail(task, "cancelled", "the task was cancelled")

    def sweep(self) -> None:
        for service, wanted_s in list(self._wanted_s.items()):
            if self._timers.now_s - wanted_s > INTEREST_S:
                del self._wanted_s[service]
            elif self.policy.offloads:
                self._finder.meet(service)

    def _place(self, task: _Pending) -> None:
        self._timers.cancel(task.retry)
        task.awaited = set()
        local = self._local(task.submission.service)
        # A service of our own fixes the version: the result must not depend on where it ran.
        view = self._view(task, local.service if local else task.submission.service)
        candidates: list[Candidate] = []
        if not self._stays_here(task, view, local):
            peers, awaited = self._finder.meet(view.service)
            untried = [peer for peer in peers if peer.id not in task.tried]
            candidates = self._finder.candidates(view.service, untried)
            if len(awaited) > len(candidates) and not task.greeted:
                task.greeted, task.awaited = True, awaited
                task.retry = self._timers.after(GREETING_S, self._place, task)
                return
            if task.candidates is None:
                task.candidates = len(candidates)
        if task.submission.budget is not None:
            most_per_mb = task.submission.budget * 1e6 / max(view.size_bytes, 1)
            candidates = [server for server in candidates if server.price_per_mb <= most_per_mb]
        if self._offload(task, view, candidates, local):
            return
        if local is not None:
            attempt = LocalAttempt(local, view, self._timers.now_s, partial(self._on_end, task))
            self._begin(task, attempt)
            attempt.start(self._compute, task.submission.payload, self._left_s(task))
        else:
            self._look_again(task)

    def _stays_here(self, task: _Pending, view: Task, local: Candidate | None) -> bool:
        if not self.policy.offloads:
            return True
        if local is None:
            return False
        # The role rule of LTO-ATA, counting the tasks that are ahead of this one.
        turns = 1 + local.queue // local.workers
        in_time = turns * view.cycles < view.deadline_s * local.capacity_hz * (1 - local.load)
        cut_off = task.lost >= MAX_LOST or not self._link.connected
        return cut_off or (self._settings.local_first and in_time)

    def _offload(
        self, task: _Pending, view: Task, candidates: list[Candidate], local: Candidate | None
    ) -> bool:
        now_s = self._timers.now_s
        while candidates:
            situation = Situation(now_s, view, candidates, local, self._table.beacons_per_s)
            choice = self.policy.choose(situation)
            if self._context.noting:
                chosen = local if choice is None else choice.server
                facts = {"ticket": task.ticket, "situation": situation, "chosen": chosen}
                self._context.effects.append(Note("decision", facts))
            if choice is None or choice.server.local:
                break
            if peer := self._finder.confirm(choice.server):
                self._offer(task, view, choice, peer, insist=local is None and task.declines > 0)
                return True
            candidates = [server for server in candidates if server.id != choice.server.id]
        return False

    def _offer(
        self, task: _Pending, view: Task, choice: Choice, peer: Peer, *, insist: bool
    ) -> None:
        """A task that cannot run here, and was declined, would rather wait in a queue."""
        payload, server = task.submission.payload, choice.server
        max_queue: int | None = server.workers - 1 if choice.max_queue is None else choice.max_queue
        if insist or not self._settings.admission:
            max_queue = None
        task.input_hash = task.input_hash or tasks.content_hash(payload)
        attempt = RemoteAttempt(server, view, self._timers.now_s, partial(self._on_end, task))
        self._begin(task, attempt)
        request = Request(task.id, payload, task.input_hash, self._left_s(task), max_queue)
        attempt.start(self._context, self._link, peer, request)

    def _look_again(self, task: _Pending) -> None:
        now_s = self._timers.now_s
        if task.tried:
            task.sought_s = now_s
            task.tried.clear()
        if now_s + LOOK_AGAIN_S < min(task.sought_s + SEARCH_S, task.submitted_s + task.give_up_s):
            task.retry = self._timers.after(LOOK_AGAIN_S, self._place, task)
        elif task.attempts == 0 or self._left_s(task) > LOOK_AGAIN_S:
            within = " within the budget" if task.submission.budget is not None else ""
            detail = f"neither this vehicle nor a candidate serves {task.submission.service!r}"
            self._fail(task, "no-server", detail + within)

    def _begin(self, task: _Pending, attempt: Attempt) -> None:
        task.attempts += 1
        task.tried.add(attempt.server.id)
        task.running[attempt.server.id] = attempt
        self.policy.dispatched(attempt.server, attempt.task)

    def _on_met(self, peer: Peer) -> None:
        for task in [task for task in self._pending.values() if peer.id in task.awaited]:
            task.awaited.remove(peer.id)
            if not task.awaited:
                self._place(task)

    def _on_answer(self, peer: Peer, message: Accept | Decline | Result) -> None:
        task = self._pending.get(message.task)
        attempt = None if task is None else task.running.get(peer.id)
        if not isinstance(attempt, RemoteAttempt):
            return
        if isinstance(message, Result):
            attempt.on_result(message)
        elif isinstance(message, Accept):
            attempt.on_accept(message)
        else:
            attempt.on_decline(message)

    def _on_end(self, task: _Pending, attempt: Attempt, ending: Ending) -> None:
        server = attempt.server
        del task.running[server.id]
        if ending.end == "done":
            cycles = ending.run_s * server.capacity_hz * (1 - server.load)
            self._work.observe(server.service, attempt.task.size_bytes, cycles)
        self._learn(attempt, ending)
        if ending.end in {"done", "failed"}:
            self._finish(task, ending, server)
            return
        if ending.end == "lost":
            task.lost += 1
            self._finder.fell_silent(server.id)
        else:
            task.declines += 1
        if not task.running:
            self._place(task)

    def _learn(self, attempt: Attempt, ending: Ending) -> None:
        now_s = self._timers.now_s
        self._context.counters[f"attempts.{ending.end}"] += 1
        elapsed_s = now_s - attempt.started_s
        self.policy.learn(
            Observation(
                now_s,
                attempt.server,
                attempt.task,
                ending.end,
                elapsed_s,
                ending.queue_s,
                ending.run_s,
            )
        )

    def _fail(self, task: _Pending, error: str, detail: str) -> None:
        self._finish(task, Ending("failed", error, detail.encode()), None)

    def _finish(self, task: _Pending, ending: Ending, server: Candidate | None) -> None:
        del self._pending[task.id]
        size_bytes = len(task.submission.payload)
        self._pending_bytes -= size_bytes
        self._timers.cancel(task.retry)
        self._timers.cancel(task.expiry)
        for attempt in task.running.values():
            attempt.call_off()
            self._learn(attempt, Ending("cancelled"))
        delay_s = self._timers.now_s - task.submitted_s
        late = delay_s > task.deadline_s
        verdict = "failed" if ending.error is not None else "late" if late else "on_time"
        self._context.counters[f"tasks.{verdict}"] += 1
        paid = server is not None and ending.error is None
        outcome = Outcome(
            ticket=task.ticket,
            error=ending.error,
            output=ending.output,
            delay_s=delay_s,
            late=late,
            server=None if server is None else server.name,
            offloaded=server is not None and not server.local,
            cost=server.price_per_mb * size_bytes / 1e6 if server and paid else 0.0,
            queue_s=ending.queue_s,
            run_s=ending.run_s,
            attempts=task.attempts,
            candidates=task.candidates,
        )
        self._context.effects.append(Finish(outcome))

    def _left_s(self, task: _Pending) -> float:
        return max(task.submitted_s + task.give_up_s - self._timers.now_s, 0.0)

    def _view(self, task: _Pending, service: str) -> Task:
        submission, size_bytes = task.submission, len(task.submission.payload)
        return Task(
            service=service,
            size_bytes=size_bytes,
            cycles=submission.cycles or self._work.cycles(service, size_bytes),
            deadline_s=task.submitted_s + task.deadline_s - self._timers.now_s,
            budget=submission.budget,
            declines=task.declines,
        )

    def _local(self, wanted: str) -> Candidate | None:
        identity, capacity = self._context.identity, self._compute.capacity
        service = offered(wanted, capacity.services)
        if service is None:
            return None
        return Candidate(
            id=identity.id,
            name=identity.name,
            service=service,
            capacity_hz=capacity.worker_hz,
            workers=capacity.workers,
            load=capacity.load,
            queue=self._compute.queue,
            price_per_mb=0.0,
            local=True,
        )
