import asyncio
import socket
from urllib.parse import urlsplit

import can
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict, astuple

from motorcade.runtime.inputs import CanInput, GnssInput, decoder_for
from motorcade.vehicle.nmea import NmeaDecoder
from motorcade.vehicle.readings import Fix, Motion
from motorcade.vehicle.settings import CanSettings
from motorcade_hil.feeds import Feed, encoding
from tests.support.inputs import NOON_S, epoch, running
from tests.support.processes import eventually

DECODER = decoder_for(CanSettings(dbc=encoding.DBC, signals=encoding.signal_map()))


@pytest.fixture
async def feed(request, tmp_path):
    (folder := tmp_path / "a b%20#?").mkdir()
    place = getattr(request, "param", "127.0.0.1")
    opened = await Feed.open(folder if place == "a folder" else place)
    yield opened
    await opened.close()


def maybe(low, high):
    return st.none() | st.floats(low, high)


@given(
    st.builds(
        Fix,
        st.floats(-90, 90),
        st.floats(0.001, 180) | st.floats(-180, -0.001),
        maybe(0, 100),
        maybe(0, 359.99),
        maybe(NOON_S, NOON_S + 1e8),
        maybe(-400, 5000),
        maybe(0, 50),
    )
)
def test_a_fix_survives_nmea(fix):
    (read,) = NmeaDecoder().feed(encoding.sentences(fix))
    assert astuple(read) == pytest.approx(astuple(fix), abs=0.006)
    assert (read.lat, read.lon) == pytest.approx((fix.lat, fix.lon), abs=1e-8)


@given(
    st.builds(
        Motion,
        maybe(0, 125),
        maybe(-300, 300),
        maybe(-20, 20),
        maybe(-20, 20),
        maybe(-1500, 1500),
        st.none() | st.booleans(),
        st.sampled_from([None, "park", "neutral", "forward", "reverse"]),
    )
)
def test_a_motion_survives_can(motion):
    read = asdict(Motion())
    for frame in encoding.frames(motion):
        values = asdict(DECODER.decode(frame))
        read |= {key: value for key, value in values.items() if value is not None}
    assert read == pytest.approx(asdict(motion), abs=0.051)


def test_a_jump_in_a_trace_is_cut_to_the_signals_range():
    (frame,) = encoding.frames(Motion(speed_mps=900.0, acceleration_mps2=-500.0))
    assert DECODER.decode(frame) == Motion(speed_mps=125.0, acceleration_mps2=-20.0)


@pytest.mark.parametrize("feed", ["127.0.0.1", "a folder"], indirect=True)
async def test_an_agent_reads_the_feed_and_so_does_its_successor(feed):
    for speed_mps in (3.0, 4.0):
        read = []
        inputs = (
            GnssInput(feed.gnss_settings, read.append),
            CanInput(feed.can_settings, read.append),
        )
        async with running(*inputs):
            await eventually(lambda: feed.gnss_connected and feed.can_connected)
            feed.send_fix(Fix(44.5, 11.25))
            feed.send_motion(Motion(speed_mps=speed_mps))
            await eventually(lambda read=read: len(read) == 2)
        assert set(read) == {Fix(44.5, 11.25), Motion(speed_mps=speed_mps)}
        await eventually(lambda: not feed.gnss_connected and not feed.can_connected)
    assert feed.transmitted == 0


async def test_python_cans_own_client_connects_and_reconnects(feed):
    url = urlsplit(feed.can_settings.source)
    frames = [
        can.Message(1.5, 0x0B4, False, data=b"\x01\xff"),
        can.Message(2.5, 0x123, True, data=b""),
    ]
    for frame in frames:
        options = {"host": url.hostname, "port": url.port}
        with await asyncio.to_thread(can.Bus, "can0", "socketcand", **options) as bus:
            await eventually(lambda: feed.can_connected)
            feed.send_frame(frame)
            assert (await asyncio.to_thread(bus.recv, 30)).equals(frame, check_channel=False)
        await eventually(lambda: not feed.can_connected)


async def test_a_stalled_agent_costs_dropped_data_not_memory(feed):
    url = urlsplit(feed.gnss_settings.source)
    with socket.create_connection((url.hostname, url.port)):
        await eventually(lambda: feed.gnss_connected)
        for _ in range(1000):
            feed.send_nmea(epoch(0) * 100)
        assert feed.dropped > 900
