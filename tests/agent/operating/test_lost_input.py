from motorcade import settings
from motorcade.vehicle.readings import Motion
from motorcade.wire import beacon, frames
from motorcade_hil.feeds import Feed
from tests.support.brokers import Listener, connected
from tests.support.processes import eventually


async def test_beacons_go_on_without_a_lost_buses_values_and_have_them_once_it_is_back(yard):
    feed = await Feed.open(yard.folder)
    yard.start("car", can=settings.plain(feed.can_settings))
    async with connected(Listener(yard.url), "motorcade/b/#") as tap:

        def beaconed():
            if feed.can_connected:
                feed.send_motion(Motion(yaw_rate_dps=5.0))
            heard = [frame for _, payload in tap.heard for frame in frames.unpack(payload)]
            tap.heard.clear()
            return [beacon.decode(frame.body).yaw_rate for frame in heard]

        await eventually(lambda: any(beaconed()))
        await feed.close()
        await eventually(lambda: None in beaconed())
        feed = await Feed.open(yard.folder)
        await eventually(lambda: any(beaconed()))
    await feed.close()
