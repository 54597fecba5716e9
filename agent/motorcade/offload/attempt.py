"""One try at having one task run in one place. It ends once, unless it is called off first."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from motorcade.context import Context
from motorcade.jobs import JobReport
from motorcade.link.link import Link
from motorcade.link.peers import Peer
from motorcade.link.sending import SILENCE_S, Transfer, patience_s
from motorcade.offload.compute import Compute
from motorcade.offload.policy import Candidate, Task
from motorcade.timers import Timer
from motorcade.wire import tasks
from motorcade.wire.tasks import Accept, Cancel, Decline, Input, Offer, Query, Result

QUERY_S = 0.2  # how long a server that holds our task may be quiet before we ask
RIDE_S = 0.005  # a payload that takes no longer than this, or a round trip, rides with its offer


class Ending(Struct, frozen=True, gc=False):
    """How an attempt ended. `failed` means that the service itself did."""

    end: Literal["done", "declined", "lost", "cancelled", "failed"]
    error: str | None = None
    output: bytes = b""
    queue_s: float = 0.0
    run_s: float = 0.0


class Attempt:
    """What the client needs of either kind."""

    def __init__(
        self, server: Candidate, task: Task, now_s: float, then: Callable[["Attempt", Ending], None]
    ) -> None:
        self.server = server
        self.task = task
        self.started_s = now_s
        self._then = then

    def call_off(self) -> None:
        raise NotImplementedError

    def _ran(self, answer: JobReport | Result) -> None:
        end: Literal["done", "failed"] = "done" if answer.error is None else "failed"
        self._then(self, Ending(end, answer.error, answer.output, answer.queue_s, answer.run_s))


class LocalAttempt(Attempt):
    """A run on this vehicle."""

    def start(self, compute: Compute, payload: bytes, limit_s: float) -> None:
        self._compute = compute
        self._job = compute.start(self.server.service, payload, limit_s, self._ran, own=True)

    def call_off(self) -> None:
        self._compute.abort(self._job)


class Request(Struct, frozen=True, gc=False):
    """What is offered to a server."""

    id: bytes
    payload: bytes
    input_hash: bytes
    limit_s: float
    max_queue: int | None


class RemoteAttempt(Attempt):
    """Offers the task, sends its input once accepted, and keeps asking until the result comes."""

    def start(self, context: Context, link: Link, peer: Peer, request: Request) -> None:
        self._context, self._link, self._peer, self._request = context, link, peer, request
        self._timer: Timer | None = None
        self._transfer: Transfer | None = None
        self._answered_s = context.timers.now_s
        self._signed = tasks.request_bytes(
            request.id, context.identity.id, peer.id, self.server.service, request.input_hash
        )
        ride_bytes = (peer.rate_bps or 0.0) / 8 * max(peer.round_trip_s or 0.0, RIDE_S)
        self._input_sent = len(request.payload) <= max(ride_bytes, link.settings.fragment_bytes)
        offer = Offer(
            request.id,
            self.server.service,
            len(request.payload),
            request.input_hash,
            request.limit_s,
            request.max_queue,
            context.identity.key.sign(self._signed),
            request.payload if self._input_sent else None,
        )
        self._transfer = link.send(peer, offer, self._on_sent)

    def call_off(self) -> None:
        self._stop()
        self._link.tell(self._peer.id, Cancel(self._request.id))

    def on_accept(self, _accept: Accept) -> None:
        self._answered_s = self._context.timers.now_s
        if not self._input_sent:
            self._input_sent = True
            self._stop()
            message = Input(self._request.id, self._request.payload)
            self._transfer = self._link.send(self._peer, message, self._on_sent)

    def on_decline(self, _decline: Decline) -> None:
        self._stop()
        self._then(self, Ending("declined"))

    def on_result(self, result: Result) -> None:
        receipt = tasks.receipt_bytes(self._signed, result.error, result.output)
        if self._context.verify(self._peer.certificate.public_key, receipt, result.signature):
            self._stop()
            self._ran(result)
        else:
            self._context.counters["dropped.forged"] += 1
            self._lost()

    def _on_sent(self, delivered: bool) -> None:  # noqa: FBT001
        if not delivered:
            self._lost()
            return
        self._answered_s = self._context.timers.now_s
        delay_s = QUERY_S if self._input_sent else patience_s(self._peer)
        self._timer = self._context.timers.after(delay_s, self._ask)

    def _ask(self) -> None:
        timers, peer = self._context.timers, self._peer
        wait_s = patience_s(peer)
        # Any word from the server shows that it lives: a long result may be ahead of its answer.
        if timers.now_s - max(self._answered_s, peer.heard_s) > SILENCE_S + wait_s:
            self._lost()
            return
        if timers.now_s - self._answered_s >= QUERY_S * 0.99 or not self._input_sent:
            self._link.tell(peer.id, Query(self._request.id))
        self._timer = timers.after(max(QUERY_S / 2, wait_s), self._ask)

    def _lost(self) -> None:
        self.call_off()
        self._then(self, Ending("lost"))

    def _stop(self) -> None:
        self._link.stop(self._transfer)
        self._context.timers.cancel(self._timer)
