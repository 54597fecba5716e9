"""Files a vehicle's entries and reports with the members, and keeps what they say in return."""

import contextlib
import math
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from motorcade.committee import entries
from motorcade.committee.books import decode
from motorcade.committee.postbox import Postbox
from motorcade.committee.roster import LedgerError, Roster
from motorcade.context import Context
from motorcade.timers import Timer
from motorcade.wire.committee import MAX_REPORTS, Filing, Report, Standing
from motorcade.wire.committee_ledger import Entry, Evidence, Payment, Transfer, encode

STORAGE_KEY = "unfiled/1"
GATHER_S = 0.5
AGAIN_S = 1.5  # by then it is usually in a block
BACKLOG_S = 0.1
FRESH_S = 5.0  # how long a member's word on the era holds
KEEP_AFTER_S = 5.0  # an entry that has waited this long is worth a write to the disk
MAX_WRITE_BYTES_PER_S = 10_000  # each write holds every debt, so a long list is written seldom
MAX_UNSETTLED = 4096
MAX_FILED = 64  # entries in one filing

Settled = Callable[[str | None], None]  # told why an entry was refused, or None once it is final
_UNSIGNED = bytes(64)


@dataclass(slots=True)
class _Unsettled:
    entry: Entry
    since_s: float
    listeners: list[Settled]
    due_s: float = -math.inf
    filings: int = 0
    verdicts: dict[bytes, str | None] = field(default_factory=dict)


class Clerk:
    """Believes nothing until so many members say it that one of them must be honest."""

    def __init__(self, context: Context, roster: Roster, postbox: Postbox) -> None:
        self._context, self._timers, self._postbox = context, context.timers, postbox
        self.roster = roster
        self.barred: set[bytes] = set()
        self._unsettled: dict[bytes, _Unsettled] = {}
        self._owed_micro = 0
        self._reports: deque[Report] = deque(maxlen=MAX_REPORTS)
        self._standings: dict[bytes, tuple[float, Standing]] = {}
        self._balance_micro: int | None = None
        self._timer: Timer | None = None
        self._due_s, self._called_s = math.inf, -math.inf
        self._stored: tuple[Entry, ...] | None = ()  # None after a write has failed
        self._store_after_s = -math.inf
        # The disk may hold these unsigned. After a reboot each would be signed again, perhaps in
        # a later era, so its first signature must not leave until that is stored too.
        self._withheld: set[bytes] = set()
        postbox.on(Standing, self._on_standing)
        context.load(STORAGE_KEY, self._on_loaded)

    def __len__(self) -> int:
        return len(self._unsettled)

    def spendable_micro(self) -> int | None:
        """None until the members have said."""
        return None if self._balance_micro is None else self._balance_micro - self._owed_micro

    def file(self, entry: Entry, then: Settled | None = None) -> None:
        """A payment is signed once, when the members have named the era."""
        key = entries.key_of(entry)
        if key not in self._unsettled:
            if len(self._unsettled) >= MAX_UNSETTLED:
                self._settle(next(iter(self._unsettled)), "unfiled")
            self._unsettled[key] = _Unsettled(entry, self._timers.now_s, [])
            self._owed_micro += _amount_micro(entry)
        if then is not None:
            self._unsettled[key].listeners.append(then)
        if isinstance(entry, Evidence):
            self.barred.add(entry.accused.server)
        self.call_within(0.0 if isinstance(entry, Evidence) else GATHER_S)

    def report(self, report: Report) -> None:
        self._reports.append(report)
        self.call_within(GATHER_S)

    def call_within(self, delay_s: float) -> None:
        """Be in touch with the members by then, even with nothing to file."""
        if self._timers.now_s + delay_s < self._due_s:
            self._timers.cancel(self._timer)
            self._due_s = self._timers.now_s + delay_s
            self._timer = self._timers.at(self._due_s, self._call)

    def refresh(self, age_s: float) -> None:
        """Ask for news at once, unless the members were called within so long."""
        if self._timers.now_s - self._called_s > age_s:
            self.call_within(0.0)

    def store(self, waited_s: float = 0.0) -> None:
        """Keep what has waited so long, so that a reboot does not cancel a debt."""
        before_s = self._timers.now_s - waited_s
        kept = tuple(one.entry for one in self._unsettled.values() if one.since_s <= before_s)
        if kept != self._stored:
            self._stored = kept
            self._withheld |= (unsigned := _unsigned_keys(kept))
            data = encode((self.roster.charter.ledger, kept))
            self._store_after_s = self._timers.now_s + len(data) / MAX_WRITE_BYTES_PER_S
            self._context.store(STORAGE_KEY, data, partial(self._on_stored, kept, unsigned))

    def _on_stored(
        self,
        kept: tuple[Entry, ...],
        unsigned: set[bytes],
        succeeded: bool,  # noqa: FBT001
        _value: bytes | None,
    ) -> None:
        if kept is not self._stored:  # a later write will answer
            return
        if not succeeded:
            self._stored = None
            return
        released = self._withheld - unsigned
        self._withheld -= released
        for key in released & self._unsettled.keys():
            self._unsettled[key].due_s, self._unsettled[key].filings = -math.inf, 0
            self.call_within(0.0)

    def _call(self) -> None:
        self._due_s, self._called_s = math.inf, self._timers.now_s
        due = self._due()
        free = tuple(entry for entry in due if entries.key_of(entry) not in self._withheld)
        filing = Filing(self.roster.charter.number, free, tuple(self._reports))
        self._reports.clear()
        if len(free) < len(due) or self._timers.now_s >= self._store_after_s:
            self.store(KEEP_AFTER_S)
        for member in self.roster.ids:
            self._postbox.post(member, filing)
        if self._unsettled:
            self.call_within(BACKLOG_S if len(filing.entries) == MAX_FILED else AGAIN_S)

    def _due(self) -> tuple[Entry, ...]:
        now_s, era = self._timers.now_s, self._era()
        if era is None:
            return ()
        waiting = (one for one in self._unsettled.values() if one.due_s <= now_s)
        due = list(islice(waiting, MAX_FILED))
        for one in due:
            # Once to hand it over, once to hear the verdict, and after that ever less often.
            one.due_s = now_s + 0.99 * AGAIN_S * 2 ** min(max(one.filings - 1, 0), 3)
            one.filings += 1
            if isinstance(one.entry, Payment | Transfer) and one.entry.signature == _UNSIGNED:
                one.entry = entries.signed(one.entry, era, self.roster, self._context.identity.key)
        return tuple(one.entry for one in due)

    def _era(self) -> int | None:
        recent_s = self._timers.now_s - FRESH_S
        named = Counter(said.era for at_s, said in self._standings.values() if at_s >= recent_s)
        return max((era for era in named if named[era] >= self.roster.one_honest), default=None)

    def _on_standing(self, member: bytes, standing: Standing) -> None:
        if standing.charter is not None:
            with contextlib.suppress(LedgerError):
                self.roster = self.roster.successor(standing.charter)
                seats = self.roster.seats
                self._standings = {by: said for by, said in self._standings.items() if by in seats}
        if member not in self.roster.seats:
            return
        enough, had_era = self.roster.one_honest, self._era() is not None
        self._standings[member] = self._timers.now_s, standing
        said = [one for _, one in self._standings.values()]
        if len(said) >= enough:
            self._balance_micro = sorted(one.balance_micro for one in said)[-enough]
        if not self.barred.issuperset(standing.barred):
            named = Counter(server for one in said for server in set(one.barred))
            self.barred.update(server for server in named if named[server] >= enough)
        for key, verdict in standing.verdicts:
            if unsettled := self._unsettled.get(key):
                unsettled.verdicts[member] = verdict
                if list(unsettled.verdicts.values()).count(verdict) >= enough:
                    self._settle(key, verdict)
        if self._unsettled and not had_era and self._era() is not None:
            self.call_within(0.0)

    def _settle(self, key: bytes, refusal: str | None) -> None:
        settled = self._unsettled.pop(key)
        self._owed_micro -= _amount_micro(settled.entry)
        outcome = "recorded" if refusal is None else f"refused.{refusal}"
        self._context.counters[f"committee.{outcome}"] += 1
        for listener in settled.listeners:
            listener(refusal)

    def _on_loaded(self, _succeeded: bool, value: bytes | None) -> None:  # noqa: FBT001
        if value is None:
            return
        try:
            ledger, stored = decode(tuple[bytes, tuple[Entry, ...]], value)
        except LedgerError:
            self._context.set_aside(STORAGE_KEY, value)
            return
        self._stored = stored
        self._withheld |= _unsigned_keys(stored)
        for entry in stored if ledger == self.roster.charter.ledger else ():
            self.file(entry)
            self._unsettled[entries.key_of(entry)].since_s = -math.inf


def _unsigned_keys(kept: tuple[Entry, ...]) -> set[bytes]:
    payments = (entry for entry in kept if isinstance(entry, Payment | Transfer))
    return {entries.key_of(entry) for entry in payments if entry.signature == _UNSIGNED}


def _amount_micro(entry: Entry) -> int:
    return entry.amount_micro if isinstance(entry, Payment | Transfer) else 0
