import gzip
import json

import pytest

from motorcade.vehicle.gpsd import GpsdDecoder


def report(second, **fields):
    fields = {"mode": 3, "lat": 48.0, "lon": 11.0, **fields}
    line = json.dumps({"class": "TPV", "time": f"2023-11-15T12:00:0{second}.000Z", **fields})
    return line.encode() + b"\r\n"


def test_an_epoch_reported_twice_gives_one_fix_with_its_speed():
    decoder = GpsdDecoder()
    for second in range(3):
        given = [decoder.feed(report(second)), decoder.feed(report(second, speed=7.0))]
    assert [[fix.speed_mps for fix in fixes] for fixes in given] == [[], [7.0]]


def test_reports_without_a_fix_and_broken_ones_give_nothing():
    decoder = GpsdDecoder()
    data = report(0, mode=1) + report(1, lat=95) + b'{"class":"TPV",\xff\n{"class":"SKY"}\n'
    assert decoder.feed(data) + decoder.flush() == []
    assert decoder.bad == 2


def test_gpsds_own_output_gives_a_fix_for_each_time(shared):
    expected = json.loads((shared / "data/expected.json").read_text())
    paths = sorted((shared / "data/gnss").glob("*.chk*"))
    assert paths
    for path in paths:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        wanted = expected[f"gnss/{path.name.partition('.chk')[0]}"]["expected"]["gpsd_chk"]
        decoder = GpsdDecoder()
        fixes = decoder.feed(data) + decoder.flush()
        dated = [fix for fix in fixes if fix.utc_s is not None]
        assert len(dated) == wanted["distinct_fix_times"], path.name
        if fixes:
            assert max(fix.lat for fix in fixes) == pytest.approx(wanted["bbox"]["lat"][1])
