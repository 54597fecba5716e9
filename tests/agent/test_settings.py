from pathlib import Path

import msgspec
import pytest

from motorcade.config import load_config
from motorcade.errors import InputError


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "agent.toml"
    path.write_text('\ufeffIdentity = "car"\r\n[Offload]\r\nLocal-First = true\r\n', "utf-8")
    return path


def test_case_hyphens_and_a_windows_editor_change_nothing(config):
    loaded = load_config(config)
    assert (loaded.identity, loaded.offload.local_first) == (config.parent / "car", True)


def test_paths_given_by_set_are_relative_to_the_working_directory(config):
    loaded = load_config(config, ["identity=van", "compute.services=['echo', 'mine.py:f']"])
    assert loaded.identity == Path.cwd() / "van"
    assert loaded.compute.services == ("echo", f"{Path.cwd()}/mine.py:f")


def test_text_given_by_set_is_plain_text(config):
    loaded = load_config(config, ["broker.prefix=fleet", "offload.options={a=['b']}"])
    assert (
        msgspec.json.encode([loaded.broker.prefix, loaded.offload.options])
        == b'["fleet",{"a":["b"]}]'
    )


def test_a_key_given_twice_is_refused(config):
    config.write_text('identity = "a"\nIDENTITY = "b"')
    with pytest.raises(InputError, match="twice"):
        load_config(config)
