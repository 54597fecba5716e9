import random

from motorcade.committee.clerk import KEEP_AFTER_S, Clerk
from motorcade.context import Context
from motorcade.wire.committee import Standing
from motorcade.wire.committee_ledger import Transfer
from tests.support.chamber import MEMBERS, Chamber


class Postbox:
    def __init__(self):
        self.filed = []

    def on(self, _kind, handler):
        self.hear = handler

    def post(self, _member, filing):
        self.filed += filing.entries


def test_a_payment_stored_unsigned_is_not_filed_until_its_signature_is_stored():
    """Or a reboot would sign it again, in an era that may have forgotten the first."""
    roster, postbox, rng = Chamber(members=4).roster, Postbox(), random.Random(0)
    context = Context(MEMBERS[0], 0.0, rng, rng.randbytes)
    clerk = Clerk(context, roster, postbox)

    def run(seconds, *, disk_works, committee_answers):
        for _ in range(int(seconds * 10)):
            for member in roster.ids if committee_answers else ():
                postbox.hear(member, Standing(1, 0, 10, (), (), None))
            context.timers.run_until(context.timers.now_s + 0.1)
            while context.effects:
                context.on_storage(context.effects.pop(0).request, None, succeeded=disk_works)

    clerk.file(Transfer(MEMBERS[0].key.public_key, MEMBERS[1].id, b"reference", 1))
    run(KEEP_AFTER_S + 2, disk_works=True, committee_answers=False)
    run(5, disk_works=False, committee_answers=True)
    assert postbox.filed == []
    run(2, disk_works=True, committee_answers=True)
    assert len(set(postbox.filed)) == 1
