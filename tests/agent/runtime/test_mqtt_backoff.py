import asyncio
import contextlib

from motorcade.runtime.mqtt import FIRST_RETRY_S, LAST_RETRY_S
from tests.support.brokers import Listener
from tests.support.processes import free_port


async def test_the_wait_between_attempts_grows_to_a_limit_and_is_never_the_same(monkeypatch):
    waits_s = []

    async def note(wait_s):
        waits_s.append(wait_s)
        if len(waits_s) == 30:
            raise asyncio.CancelledError

    with monkeypatch.context() as patch, contextlib.suppress(asyncio.CancelledError):
        patch.setattr(asyncio, "sleep", note)
        await Listener(f"mqtt://127.0.0.1:{free_port()}").run()
    assert 0 < waits_s[0] <= FIRST_RETRY_S < waits_s[2]
    assert all(LAST_RETRY_S / 2 <= wait_s <= LAST_RETRY_S for wait_s in waits_s[10:])
    assert len(set(waits_s)) == 30, "a fleet would come back to its broker in step"
