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


def test_set_replaces_a_key_whatever_its_case(config):
    assert not load_config(config, ["Offload.Local-First=false"]).offload.local_first


def test_a_tilde_that_names_no_user_is_part_of_the_name(config):
    assert load_config(config, ["identity=~no-user"]).identity == Path.cwd() / "~no-user"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs the key `identity`"),
        ('[compute]\nidentity = "car"', r"\[compute\]: .* it goes above the first \[table\]"),
        ('policy = "local"', r"'policy' here; it goes .*under \[offload\]"),
        ("identity = car", r"line 1, column 12\); text needs quotes"),
        ('gnss.fixed_position = "48, 11"', r"Expected a list in \[ \], got text in quotes"),
        ('identity = "a\\u0000"', "identity: Expected a path"),
        ("identity = " + "9" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_slip_is_named_in_the_words_of_toml(config, text, words):
    config.write_text(text)
    with pytest.raises(InputError, match=words):
        load_config(config)


def test_an_endless_file_is_refused():
    with pytest.raises(InputError, match="larger than"):
        load_config(Path("/dev/zero"))
