from functools import reduce
from operator import xor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pynmeagps import NMEAReader

from motorcade.vehicle.nmea import KNOT_MPS, NmeaDecoder, checksum
from motorcade.vehicle.readings import Fix
from motorcade_hil.feeds.encoding import sentence, sentences
from tests.support.inputs import NOON_S, epoch

PLACE = "4807.038,N,01131.000,E"


def rmc(clock, day="151123", place=PLACE, status="A", rest="10.0,84.4"):
    return sentence(f"GPRMC,{clock},{status},{place},{rest},{day},,")


def gga(clock, quality=1):
    return sentence(f"GPGGA,{clock},{PLACE},{quality},08,0.9,545.4,M,46.9,M,,")


def decoded(*chunks):
    decoder = NmeaDecoder()
    return [fix for chunk in chunks for fix in decoder.feed(chunk)] + decoder.flush()


@given(st.binary(max_size=256))
def test_the_checksum_is_the_xor_of_every_byte(body):
    assert checksum(body) == reduce(xor, body, 0)


@given(st.floats(-90, 90), st.floats(-180, 180), st.floats(0, 100), st.floats(0, 359.9))
def test_a_fix_reads_as_it_does_in_pynmeagps(lat, lon, speed_mps, heading_deg):
    data = sentences(Fix(lat, lon, speed_mps, heading_deg, NOON_S))
    peer = NMEAReader.parse(data.splitlines(keepends=True)[0])
    ours = [(f.lat, f.lon, f.speed_mps / KNOT_MPS, f.heading_deg) for f in decoded(data)]
    theirs = pytest.approx((peer.lat, peer.lon, peer.spd, peer.cog), abs=1e-7)
    assert ours == ([theirs] if peer.lat or peer.lon else [])


@given(st.lists(st.binary(max_size=300), min_size=6, max_size=6), st.integers(1, 200))
def test_noise_between_sentences_and_any_chunking_lose_nothing(noises, size):
    lines = b"".join(map(epoch, range(3))).splitlines(keepends=True)
    data = b"".join(b"\xb5b" + noise + line for noise, line in zip(noises, lines, strict=True))
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    assert decoded(*chunks) == decoded(*lines)
    assert len(decoded(*lines)) == 3


@given(
    st.integers(1, 11),
    st.sampled_from(["", "nan", "inf", "-1", "1e99", "x", "99999999", ",", "."]),
    st.sampled_from([rmc("120000"), gga("120000")]),
)
def test_nonsense_under_a_right_checksum_gives_no_impossible_fix(place, junk, line):
    fields = line[1:-5].decode().split(",")
    fields[place] = junk
    for fix in decoded(sentence(",".join(fields))):
        assert (fix.lat, fix.lon) == pytest.approx((48.1173, 11.5166667))
        assert 0 <= (fix.speed_mps or 0) < 600
        assert 0 <= (fix.heading_deg or 0) < 360


@pytest.mark.parametrize(
    "data",
    [
        rmc("120000", status="V"),
        rmc("120000", place=",,,"),
        rmc("120000", place="0000.000,N,00000.000,E"),
        rmc("120000").replace(b"4807", b"4907"),
        rmc("120000").partition(b"*")[0] + b"\r\n",
        sentence(f"PGRMC,120000,A,{PLACE},10.0,84.4,151123,,"),
        gga("120000", quality=0),
    ],
    ids=["void", "empty", "zero", "corrupt", "no checksum", "proprietary", "no quality"],
)
def test_what_is_no_fix_gives_none(data):
    assert decoded(data) == []


def test_an_empty_field_is_unknown_not_zero():
    (fix,) = decoded(rmc("120000", day="", rest=","))
    assert (fix.speed_mps, fix.heading_deg, fix.utc_s, fix.accuracy_m) == (None,) * 4


@pytest.mark.parametrize(
    "kinds",
    [
        [rmc, gga],
        [gga, rmc],
        [rmc],
        [gga],
        [gga, lambda _: sentence("GPVTG,84.4,T,,M,10.0,N,18.5,K,A")],
        [lambda clock: sentence(f"GNGLL,{PLACE},{clock},A,A")],
    ],
)
def test_a_live_fix_is_given_on_the_last_sentence_of_its_epoch(kinds):
    decoder = NmeaDecoder()
    for second in range(5):
        given = [decoder.feed(kind(f"12000{second}")) for kind in kinds]
    assert given[:-1] == [[]] * (len(kinds) - 1)
    assert given[-1] == [decoded(*(kind("120004") for kind in kinds))[0]]


def test_a_receiver_with_gga_at_5_hz_and_rmc_at_1_hz_is_not_waited_for():
    decoder = NmeaDecoder()
    for second in range(3):
        given = [decoder.feed(gga(f"12000{second}.0")), decoder.feed(rmc(f"12000{second}.0"))]
        given += [decoder.feed(gga(f"12000{second}.{tenth}")) for tenth in (2, 4, 6, 8)]
    assert [len(fixes) for fixes in given] == [0, 1, 1, 1, 1, 1]


def test_the_date_moves_on_at_midnight_without_an_rmc():
    before, after = decoded(rmc("235959"), gga("000000"))
    assert after.utc_s - before.utc_s == 1


def test_a_date_from_before_a_week_rollover_does_not_cost_the_position():
    old, new = decoded(rmc("120000", day="220899"), rmc("120001", day="070419"))
    assert (old.lat, old.lon) == (new.lat, new.lon)
    assert new.utc_s - old.utc_s == 1024 * 7 * 86_400 + 1


def test_elevation_is_above_the_ellipsoid_and_accuracy_comes_from_gst():
    first, second, later = decoded(
        gga("120000"), sentence("GPGST,120000,1,,,,3.0,4.0,9"), gga("120001"), gga("120009")
    )
    assert first.elevation_m == pytest.approx(592.3)
    assert (second.accuracy_m, later.accuracy_m) == (5, None)
