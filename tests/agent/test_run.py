"""`motorcade run`, with no harness."""

import asyncio
import signal
import subprocess

import psutil
import pytest

import motorcade
from motorcade.services.basic import fingerprint
from tests.support import pages
from tests.support.agents import Yard, hears
from tests.support.brokers import serving
from tests.support.processes import command, eventually, free_port, wait_for


def test_two_agents_on_recorded_nmea_offload_through_mosquitto(tmp_path, shared, mosquitto):
    tables = {
        "gnss": {"source": str(shared / "data/gnss/drive_midnight.nmea")},
        "offload": {"policy": "lto-ata"},
    }
    with serving("--backend", "mosquitto") as broker, Yard(tmp_path, broker.url) as yard:
        one, _ = yard.start("one", **tables), yard.start("other", **tables)
        wait_for(lambda: one.client.run("fingerprint", b"x").server == "other")
        assert one.client.run("fingerprint", bytes(99_000)).value == fingerprint(bytes(99_000))


def test_the_protocol_pages_few_lines_decode_what_mosquitto_sub_sees(tmp_path, program, mosquitto):
    (script,) = pages.blocks("protocol.md", "python")
    with serving("--backend", "mosquitto") as broker, Yard(tmp_path, broker.url) as yard:
        yard.start("car")
        options = [
            "-h",
            "127.0.0.1",
            "-p",
            str(broker.port),
            "-t",
            "motorcade/b/#",
            "-C",
            "1",
            "-N",
        ]
        payload = subprocess.check_output([program("mosquitto_sub"), *options], timeout=60)
    (tmp_path / "beacon.bin").write_bytes(payload)
    done = command("python", "-c", script, cwd=tmp_path)
    assert done.stdout.split()[1:4] == ["48.0", "11.0", "0.0"], done.stderr


def test_it_waits_for_its_broker_with_one_message_and_outlasts_a_restart(tmp_path):
    port, offload = free_port(), {"policy": "lto-ata"}
    with Yard(tmp_path, f"mqtt://127.0.0.1:{port}") as yard:
        one, _ = yard.start("one", offload=offload), yard.start("other")
        assert one.client.run("echo", 1).server == "one"
        wait_for(lambda: "connection refused" in one.log.read_text())
        assert one.log.read_text().count("WARNING") == 1
        for _ in range(2):
            with serving(port=port):
                wait_for(lambda: hears(one, "echo@1") and one.client.run("echo", 1).offloaded)
            assert one.client.run("echo", 1).server == "one"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
async def test_no_worker_outlives_its_agent(tmp_path, number):
    (tmp_path / "spin.py").write_text(
        "import motorcade\n@motorcade.service\ndef spin(_):\n    while True: pass\n"
    )
    with Yard(tmp_path, f"mqtt://127.0.0.1:{free_port()}") as yard:
        agent = yard.start("car", compute={"services": ["spin.py"], "workers": 1})
        (worker,) = psutil.Process(agent.pid).children()
        call = asyncio.ensure_future(motorcade.Client(agent.socket).run("spin", 1))
        await eventually(lambda: agent.client.status().queue)
        agent.send_signal(number)
        clean = number == signal.SIGTERM
        with pytest.raises(motorcade.TaskError if clean else motorcade.AgentUnavailableError):
            await call
        assert agent.wait() == (0 if clean else -number)
        assert agent.socket.exists() != clean
        await eventually(lambda: not worker.is_running() or worker.status() == "zombie")
        assert "Traceback" not in agent.log.read_text()
        assert yard.start("car").client.run("echo", 1).value == 1


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("identity=nowhere", "nowhere"),
        ("offload.polcy=local", "did you mean 'policy'"),
        ("offload.policy=lokal", "did you mean 'local'"),
        ("compute.services=['no_such_module']", "no_such_module"),
        ("gnss.fixed_position=[91, 0]", "fixed_position"),
        ("broker.url=http://127.0.0.1", "mqtt://"),
    ],
)
def test_a_bad_config_gets_one_message(tmp_path, override, words):
    config = Yard(tmp_path, f"mqtt://127.0.0.1:{free_port()}").configure("car")
    done = command("motorcade", "run", "--config", config, "--set", override, timeout=60)
    assert done.returncode == 2
    (message,) = [line for line in done.stderr.splitlines() if "connection refused" not in line]
    assert words in message


def test_a_second_agent_on_one_config_leaves_the_first_its_session(tmp_path):
    with serving() as broker, Yard(tmp_path, broker.url) as yard:
        first = yard.start("car")
        wait_for(lambda: first.client.status().why_silent is None)
        done = command("motorcade", "run", "--config", tmp_path / "car.toml")
        (message,) = done.stderr.splitlines()
        assert "another agent is listening" in message
        assert first.client.status().shell["broker"]["connections"] == 1
