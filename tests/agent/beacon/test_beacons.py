import itertools

import pytest
from msgspec import structs

from motorcade.beacon import table
from motorcade.beacon.sender import crowded_interval_s
from motorcade.wire import beacon, frames
from tests.support.desk import Desk, pair


def test_ten_beacons_a_second_carry_the_state_in_j2735_units():
    desk = Desk()
    car = desk.add("car", speed_mps=20.0, heading_deg=359.999, beacon={"width_m": 1.8})
    desk.advance(5)
    sent = desk.frames_of(car, frames.BEACON)
    assert 49 <= len(sent) <= 51
    assert all(a.counter < b.counter for a, b in itertools.pairwise(sent))
    last = beacon.decode(sent[-1].body)
    assert (last.lat, last.lon) == (480_000_000, 110_000_000)
    assert (last.speed, last.heading, last.width_cm, last.accuracy) == (1000, 0, 180, None)
    assert (last.role, last.capacity_mhz, last.services[0]) == (beacon.SERVER, 2000, "echo@1")


def test_a_unit_without_a_position_is_silent_and_says_why():
    desk = Desk()
    car = desk.add("car", at=None)
    desk.advance(1)
    assert desk.sent == []
    assert car.node.status(desk.timers.now_s).why_silent


def test_a_stall_is_not_followed_by_a_burst():
    desk, client, _ = pair()
    client.up = False
    desk.advance(5)
    desk.sent.clear()
    client.up = True
    desk.advance(0.25)
    assert len(desk.frames_of(client, frames.BEACON)) == 3


@pytest.mark.parametrize(("crowd", "interval_s"), [(0, 0.1), (25, 0.1), (75, 0.3), (400, 0.6)])
def test_the_interval_follows_j2945(crowd, interval_s):
    assert crowded_interval_s(0.1, crowd) == pytest.approx(interval_s)


def test_hearing_beacons_checks_no_signature():
    desk, client, _ = pair()
    desk.advance(2)
    assert client.counters["beacons.heard"] > 10
    assert client.counters["beacons.checked"] == 0


def test_a_neighbour_expires():
    desk, client, server = pair()
    server.up = False
    desk.advance(table.LEASE_S + 0.1)
    assert client.node.status(desk.timers.now_s).neighbours == []


def test_a_forged_beacon_neither_counts_nor_hides_the_real_one():
    desk, client, server = pair()
    client.run()
    desk.advance(3)
    real = desk.frames_of(server, frames.BEACON)[-1]
    boast = structs.replace(beacon.decode(real.body), capacity_mhz=9000)
    client.hear(structs.replace(real, counter=real.counter + 10**6, body=beacon.encode(boast)))

    checked = client.node.table.check(client.node.link.peers.open[server.id])

    assert checked.beacon.capacity_mhz == 2000
    assert client.counters["dropped.forged"] == 1
    desk.advance(3)
    assert client.run().offloaded


def test_a_beacon_held_back_does_not_revive_its_sender():
    desk, client, server = pair()
    client.run()
    desk.advance(1)
    server.up = False
    desk.advance(10)
    client.hear(desk.frames_of(server, frames.BEACON)[-1])
    assert client.run().candidates == 0
    assert client.counters["dropped.stale"] > 0


def test_a_flood_of_strangers_is_bounded_and_displaces_no_peer():
    desk, client, server = pair()
    client.run()
    sample = desk.frames_of(server, frames.BEACON)[-1]
    for number in range(3 * table.MAX_STRANGERS):
        client.hear(structs.replace(sample, sender=number.to_bytes(8, "big")))
    assert len(client.node.table.newest()) == table.MAX_STRANGERS + 1
    assert client.run().server == "server"
