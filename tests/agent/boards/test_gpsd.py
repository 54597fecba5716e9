import asyncio
import subprocess

import pytest

from motorcade_hil.feeds import Feed
from tests.support.agents import Yard
from tests.support.brokers import serving
from tests.support.inputs import epoch
from tests.support.processes import eventually, free_port


@pytest.mark.system
async def test_a_fix_from_real_gpsd_reaches_a_neighbour_and_its_loss_is_named(program, tmp_path):
    port, feed, numbers = free_port(), await Feed.open(), iter(range(10_000))
    line = [program("gpsd"), "-N", "-n", "-b", "-S", str(port), feed.gnss_settings.source]
    with serving() as broker, Yard(tmp_path, broker.url) as yard:
        gpsd = await asyncio.create_subprocess_exec(*line, stderr=subprocess.DEVNULL)
        try:
            post = yard.start("post", gnss={"fixed_position": [48.0, 11.0004]})
            gnss = {"source": f"gpsd://127.0.0.1:{port}"}
            car = yard.start("car", gnss=gnss, compute={"services": []})
            assert "no GNSS fix" in car.client.status().why_silent

            def heard():
                feed.send_nmea(epoch(next(numbers), period_s=0.01))
                return car.client.status().neighbours and post.client.status().neighbours

            (near,) = await eventually(heard)
            assert 29 < near.distance_m < 100
            assert car.client.run("echo", 5).server == "post"
        finally:
            gpsd.kill()
            await gpsd.wait()
            await feed.close()
        assert "Connection refused" in await eventually(lambda: car.client.status().why_silent)
