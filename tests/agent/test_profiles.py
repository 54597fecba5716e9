import pytest

from motorcade import profiles
from motorcade.config import load_config
from motorcade.errors import InputError


def configured(folder, text, *overrides):
    (folder / "agent.toml").write_text(f'identity = "unit"\n{text}')
    return load_config(folder / "agent.toml", list(overrides))


def test_every_board_has_a_profile_that_a_config_can_name(tmp_path):
    boards = ["generic", "jetson-orin-nano", "pi-zero-2w", "pi4", "pi5", "roadside"]
    assert profiles.names() == boards
    for name in boards:
        config, profile = configured(tmp_path, f'profile = "{name}"'), profiles.load_profile(name)
        assert (config.compute, config.offload) == (profile.compute, profile.offload)


def test_the_file_overrides_its_profile_key_by_key_in_any_case(tmp_path):
    config = configured(tmp_path, 'Profile = "PI4"\n[Compute]\nWorkers = 1', "gnss.baud=4800")
    assert (config.compute.workers, config.compute.memory_mb) == (1, 448)
    assert (config.gnss.source, config.gnss.baud) == ("/dev/ttyACM0", 4800)
    assert configured(tmp_path, 'profile = "pi4"', "profile=roadside").offload.roadside


def test_paths_in_ones_own_profile_are_relative_to_it(tmp_path):
    (tmp_path / "boards").mkdir()
    (tmp_path / "boards/van.toml").write_text('[can]\ndbc = "van.dbc"')
    config = configured(tmp_path, 'profile = "boards/van.toml"\n[can.signals]\nspeed = "A.B"')
    assert config.can.dbc == tmp_path / "boards/van.dbc"


@pytest.mark.parametrize(
    ("text", "own", "words"),
    [
        ('profile = "pi-4"', "", r"agent.toml: unknown profile 'pi-4'; did you mean 'pi4'"),
        ("profile = 4", "", r"agent.toml: profile: Expected a path"),
        ('profile = "pi4"\ncompute = 3', "", r"agent.toml: compute: Expected a table"),
        ('profile = "pi4"\ncompute.warm_c = 90', "", r"warm_c \(90\) must be below hot_c"),
        ('profile = "own.toml"', "compute.worker = 1", r"own.toml: \[compute\]: unknown key"),
        ('profile = "own.toml"', "format = 2", r"own.toml: format: "),
        ('profile = "gone.toml"', "", r"gone.toml: No such file"),
    ],
)
def test_a_bad_profile_is_named(tmp_path, text, own, words):
    (tmp_path / "own.toml").write_text(own)
    with pytest.raises(InputError, match=words):
        configured(tmp_path, text)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("Raspberry Pi 4 Model B Rev 1.4", "pi4"),
        ("Raspberry Pi 5 Model B Rev 1.0", "pi5"),
        ("Raspberry Pi Zero 2 W Rev 1.0", "pi-zero-2w"),
        ("NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super", "jetson-orin-nano"),
        ("Raspberry Pi 3 Model B Plus Rev 1.3", None),
    ],
)
def test_a_board_is_known_by_its_device_tree(tmp_path, monkeypatch, model, name):
    (tmp_path / "model").write_text(f"{model}\0")
    monkeypatch.setattr(profiles, "MODEL_FILE", tmp_path / "model")
    assert profiles.detect() == name
